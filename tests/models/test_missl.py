"""MISSL against a transcription that reads one unpadded window, an event at a time."""

import math

import numpy as np
import torch
from torch.nn import functional
from torch.testing import assert_close

import spectrarec as sr

LOG = sr.simulate_shop(users=6, items=14, events_per_user=16, seed=3)
DIM, SHARED = 8, 3


def mapped(layer, row, group):
    return row @ layer.weight[group] + layer.bias[group, 0]


def updated(update, row, attended, group):
    row = update.first_norm(row + attended)
    wide = functional.gelu(mapped(update.widen, row, group))
    return update.last_norm(row + mapped(update.narrow, wide, group))


def gathered(interest, events):
    if not len(events):
        return 0
    kept = len(events) if len(events) <= 6 else 6 + int(5 * math.log(len(events) / 6, 50 / 6))
    best = (events @ interest / DIM**0.5).topk(kept)
    return best.values.softmax(0) @ events[best.indices]


def interest_block(block, events, behaviors):
    """The events, and the newest one's top interests."""
    interests, rounds = list(block.interests), []
    for _ in range(2):
        for g, group in enumerate(interests):
            seen = events if g == SHARED else events[behaviors == g]
            group = torch.stack([updated(block.gathered, i, gathered(i, seen), g) for i in group])
            for matrix in block.mixing[:, g]:
                group = group + (matrix @ group).relu()
            interests[g] = group
        rows = []
        for event, b in zip(events, behaviors, strict=True):
            both = torch.cat([interests[b], interests[SHARED]])
            attended = (both @ event / DIM**0.5).softmax(0) @ both
            rows.append(updated(block.returned, event, attended, b))
            tops = [interests[g][(interests[g] @ event).argmax()] for g in (b, SHARED)]
        rounds.append(events := torch.stack(rows))
    weights = torch.stack([block.pool(each) for each in rounds]).softmax(0)
    return weights[0] * rounds[0] + weights[1] * rounds[1], *tops


def crossed(layer, own, other, behaviors):
    told = torch.stack(
        [mapped(layer.key_value, *each) for each in zip(own, behaviors, strict=True)]
    )
    keys, values = told.view(len(own), 2, 2, -1).unbind(1)
    rows = []
    for t, b in enumerate(behaviors):
        query = mapped(layer.query, other[t], b).view(2, -1)
        heads = [(keys[: t + 1, h] @ query[h] / 2).softmax(0) @ values[: t + 1, h] for h in (0, 1)]
        rows.append(updated(layer.update, own[t], torch.cat(heads), b))
    return torch.stack(rows)


def test_missl():
    torch.manual_seed(0)
    model = sr.MISSL(
        dim=DIM, layers=2, interests=3, lookahead=1, dropout=0, interest_weight=0.3, contrast=0.2
    )
    model.network = net = model.build(LOG)
    for weight in net.parameters():
        torch.nn.init.normal_(weight, std=0.4)
    model.index(LOG)
    objective = model.objective()
    batch = objective.examples.batch(chosen := np.arange(0, len(objective.examples), 5))
    assert batch.windows.real.sum(1).max() > 10

    newest = []
    for *columns, real in zip(
        batch.windows.item, batch.windows.behavior, batch.windows.real, strict=True
    ):
        items, behaviors = (torch.tensor(column[real]).long() for column in columns)
        positions = net.positions[-len(items) :]
        tokens = net.norm(net.items[items] + net.behaviors[behaviors] + positions)
        events, own, shared = interest_block(net.block, tokens, behaviors)
        first = 0.7 * (net.items[items] + positions) + 0.3 * events
        second = net.behaviors[behaviors] + positions
        for of_items, of_behaviors in zip(net.of_items, net.of_behaviors, strict=True):
            first, second = (
                crossed(of_items, first, second, behaviors),
                crossed(of_behaviors, second, first, behaviors),
            )
        newest.append(torch.stack([first[-1], second[-1], events[-1], own, shared]))
    first, second, events, own, shared = torch.stack(newest, 1)

    def contrast(left, right):
        cosines = functional.normalize(left) @ functional.normalize(right).T
        return functional.cross_entropy(cosines, torch.arange(len(left)))

    item, behavior = (torch.tensor(label).long() for label in (batch.item, batch.behavior))
    queries = net.item_head(first)[batch.window] + net.wanted[behavior]
    next_behavior = net.behavior_head(second)[batch.window] @ net.behaviors.T
    loss = (
        functional.cross_entropy(queries @ net.items.T, item)
        + 0.5 * functional.cross_entropy(next_behavior, behavior)
        + 0.2 * (contrast(first, second) + contrast(events, own) + contrast(own, shared))
    )
    ours, weights = objective.loss(chosen, np.random.default_rng(0)), list(net.parameters())
    assert_close(ours, loss, rtol=1e-5, atol=1e-6)
    assert_close(
        *(torch.autograd.grad(each, weights) for each in (ours, loss)), rtol=1e-3, atol=1e-5
    )
