"""Every trained model on a CUDA GPU and on the same machine's CPU, on a simulated shop."""

import argparse
import time

import torch

import spectrarec as sr
from benchmarks.common import header, row
from spectrarec.models.registry import MODELS, model_class


def measured(name, split, device, **options):
    """Seconds to train and to list for all users, and NDCG@10."""
    started = time.perf_counter()
    model = sr.create(name, **options).fit(split.before_test, device=device)
    trained = time.perf_counter()
    model.recommend()
    seconds = trained - started, time.perf_counter() - trained
    return *seconds, sr.evaluate(model, split.test, 10)["ndcg@10"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=MODELS)
    names = parser.parse_args().model or [n for n in MODELS if model_class(n)().options.has_epochs]
    tiny, split = (sr.leave_last_out(sr.simulate_shop(n, n // 2)) for n in (400, 25_000))
    print(f"{torch.cuda.get_device_name()}, {torch.get_num_threads()} CPU threads")
    header(
        "Model",
        *(f"{what}, {on}" for what in ("Train s", "Lists s", "NDCG@10") for on in ("GPU", "CPU")),
    )
    for name in names:
        measured(name, tiny, "cuda", epochs=1)  # so that no loop is still to be compiled
        both = [measured(name, split, device, epochs=3) for device in ("cuda", "cpu")]
        row(
            f"`{name}`",
            *(f"{own[n]:.{digits}f}" for n, digits in enumerate((1, 1, 3)) for own in both),
        )


if __name__ == "__main__":
    main()
