"""Run the benchmarks that the manual names, and write their tables into it.

A command such as `python -m benchmarks.epochs DATA/beauty-next` owns the tables that follow it, up
to the next command or heading. `MODELS/name` stands for the default model of that task.
"""

import argparse
import re
import shlex
import sys
import tempfile
from pathlib import Path

from benchmarks.common import COMMAND, Task, run

MANUAL = Path(__file__).parents[1] / "docs"
_TABLE = re.compile(r"(?:^\|.*\n)+", re.M)
_SECTION = re.compile(
    r"`python -m\s+(benchmarks\.[^`]+)`(?:(?!^#|`python -m\s+benchmarks\.).)*", re.M | re.S
)


def commands_in(page):
    """Those that have tables, in order."""
    return [found[1] for found in _SECTION.finditer(page) if _TABLE.search(found[0])]


def rewritten(page, command, output):
    """The page, with the tables in a command's output in place of its old ones."""
    section = next(s for s in _SECTION.finditer(page) if s[1] == command and _TABLE.search(s[0]))
    old, new = _TABLE.findall(section[0]), _TABLE.findall(output)
    if len(old) != len(new):
        raise ValueError(f"{command} printed {len(new)} tables, and the manual has {len(old)}.")
    text = _TABLE.sub(lambda _: new.pop(0), section[0])
    return page[: section.start()] + text + page[section.end() :]


def resolved(word, data, models):
    root, _, name = word.partition("/")
    if root == "MODELS" and (data / name).is_dir() and not (models / name).exists():
        items = [part for path in (data / name).glob("items.csv") for part in ("--items", path)]
        run([*COMMAND, "train", *Task(data / name).known_files, *items, "--out", models / name])
    return {"DATA": data / name, "MODELS": models / name}.get(root, word)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of tasks")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="such as epochs")
    parser.add_argument("--keep", type=Path, help="a folder for the models")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        models = given.keep or Path(scratch)
        for path in sorted(MANUAL.glob("*.md")):
            for command in commands_in(path.read_text()):
                module, *words = shlex.split(command)
                name = module.removeprefix("benchmarks.")
                if name in given.only if given.only else name != "gpu":
                    arguments = [resolved(word, given.data, models) for word in words]
                    seconds, _, output = run([sys.executable, "-m", module, *arguments])
                    print(f"{module}: {seconds:.0f} s\n{output}", flush=True)
                    path.write_text(rewritten(path.read_text(), command, output))


if __name__ == "__main__":
    main()
