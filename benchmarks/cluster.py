"""What a second core buys as a Ray worker, and as a thread. Whole commands on a simulated shop."""

import tempfile
from pathlib import Path

import spectrarec as sr
from benchmarks.common import COMMAND, header, row, run

WAYS = {
    "One thread, s": ["--threads", 1],
    "Two threads, s": ["--threads", 2],
    "Two workers, s": ["--threads", 1, "--workers", 2],
}


def main():
    with tempfile.TemporaryDirectory() as scratch:
        events, model = Path(scratch) / "events.parquet", Path(scratch) / "model"
        sr.simulate_shop(25_000, 10_000).to_frame().write_parquet(events)
        short = ["--set", "epochs=4", "--set", "patience=4"]
        train = ["train", events, "--out", model, *short]
        lists = Path(scratch) / "lists.parquet"
        commands = {
            "`train`, `pdb4rec`": [*train, "--model", "pdb4rec", "--set", "most_steps=100"],
            "`train`, `spectramb`": [*train, "--model", "spectramb"],
            # A worker that held half of the columns could at best be as fast as this.
            "the same at half the width": [*train, "--model", "spectramb", "--set", "dim=64"],
            "`compare`, 4 runs": ["compare", events, "--model", "lightgcn", "--seeds", 4, *short],
            "`recommend`, `hybrid`": ["recommend", model, "--out", lists],
        }
        header("Command", *WAYS)
        for label, command in commands.items():
            if command[0] == "recommend":
                run([*COMMAND, "train", events, "--out", model, "--set", "preset=fast", *short])
            seconds = []
            for way in WAYS.values():
                with tempfile.TemporaryDirectory() as no_kept_runs:
                    seconds.append(run([*COMMAND, *command, *way], cwd=no_kept_runs)[0])
            row(label, *(f"{each:.0f}" for each in seconds))


if __name__ == "__main__":
    main()
