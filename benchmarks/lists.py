"""Top-10 lists for all users, filters included, beside implicit's at the same vector size."""

import argparse
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import spectrarec as sr
from benchmarks.common import Task, fastest, header, row
from benchmarks.peers import fit_peer
from spectrarec.data.matrices import interactions


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path)
    log = sr.read_events(Task(parser.parse_args().task).known_files)
    users, bought = np.arange(len(log.users)), csr_matrix(interactions(log, log.target_index))
    denied = np.arange(0, len(log.items), 10)
    header("Width", "Filters", "spectrarec s", "implicit s", "Ratio")
    for dim in (64, 128):
        ours = sr.SpectraMB(dim=dim, epochs=1).fit(log)
        theirs = fit_peer("implicit-als", log, dim=dim)
        for label, deny in (("bought", None), ("bought, and a tenth denied", denied)):
            ids = None if deny is None else log.items.take(deny)
            own = fastest(lambda: ours.recommend(deny=ids), 5)
            peer = []
            for blas_threads in (1, None):  # whichever suits implicit better
                with threadpool_limits(blas_threads, "blas"):
                    peer.append(fastest(lambda: theirs.recommend(users, bought, filter_items=deny)))
            row(dim, label, f"{own:.3f}", f"{min(peer):.3f}", f"{min(peer) / own:.2f}")


if __name__ == "__main__":
    main()
