"""What each source's evidence adds to the hybrid model, overall and for discovery.

The ranker is trained again with one source's features blanked; the candidates stay the same.
Figures are NDCG@10 on a cut of the training data. Discovery ranks untouched items only.
"""

import argparse
from dataclasses import replace

import numpy as np
import torch

import spectrarec as sr
from benchmarks.common import header, row, tasks_in
from spectrarec.evaluation.heldout import HeldOut
from spectrarec.models.hybrid.candidates import gather
from spectrarec.models.hybrid.ranker import Ranker
from spectrarec.models.hybrid.teacher import Teacher
from spectrarec.ranking.pairs import Pairs, Shortlist
from spectrarec.ranking.topk import best_of
from spectrarec.training.run import Run

_USERS = 6000


@torch.no_grad()
def ablate(log, later):
    model = sr.Hybrid(examples=8000)  # fewer than by default, since the ranker trains nine times
    sources = model.sources_for(log)
    teacher = Teacher(sources, model.options, log, Run())
    untrained = teacher.new_ranker(None)
    for source in sources:
        source.absorb(log, Run())
    held = HeldOut.of(log, later)
    held = held.take(held.users >= 0).sample(_USERS, np.random.default_rng(0))
    query, blocks = held.query(log, 10), []
    for rows in np.array_split(np.arange(len(held)), len(held) // 200 + 1):
        pairs, tables = gather(sources, query.take(rows), model.options.candidates)
        blocks.append((rows, pairs, np.concatenate(tables).T))
    ends = np.cumsum([0, *map(len, tables)])
    touched = Pairs.of(len(query), query.history.row, query.history.item)
    new = (touched.find(held.truth.row, held.truth.item) < 0).sum()
    discovery = query.asking(replace(query.filters, hidden=np.ones_like(query.filters.hidden)))

    def quality(blanked):
        ranker = Ranker(ends[-1], model.options.width)
        ranker.load_state_dict(untrained.state_dict())
        ranker.scale[blanked] = 0
        teacher.train_apart(ranker)
        scores = Shortlist.joined(
            [
                Shortlist(rows[p.row], p.item, ranker(table, p.row, p.rows).numpy())
                for rows, p, table in blocks
            ]
        )
        gains = []
        for asked, count in ((query, len(held.truth)), (discovery, new)):
            lists = best_of(scores, asked)
            gains.append(
                (1 / np.log2(lists.place[held.truth.find(lists.row, lists.item) >= 0] + 2)).sum()
                / max(count, 1)
            )
        return np.array(gains)

    whole = quality(slice(0))
    spans = {s.name: slice(a, b) for s, a, b in zip(sources, ends, ends[1:], strict=False) if b > a}
    return whole, {name: whole - quality(span) for name, span in spans.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--task", action="append")
    given, names = parser.parse_args(), sr.Hybrid().options.sources
    header("Task", "Lists", "All sources", *names)
    for task in tasks_in(given.data, given.task):
        whole, added = ablate(*task.parts("cut"))
        for index, kind in enumerate(("overall", "discovery")):
            cells = [f"{added[name][index]:+.4f}" if name in added else "" for name in names]
            row(task.name, kind, f"{whole[index]:.4f}", *cells)


if __name__ == "__main__":
    main()
