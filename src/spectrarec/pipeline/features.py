"""Named features of each candidate, from all sources. Training and answering both call this."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from spectrarec.arrays import Floats, Ints
from spectrarec.jit import compiled, prefetch
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import ItemLists


class FeatureSource(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def feature_names(self) -> Sequence[str]: ...

    def features(self, context: Context, candidates: ItemLists, out: Floats) -> None:
        """Fill `out`, [its features, candidates], which starts as zeros."""


def feature_names(sources: Sequence[FeatureSource]) -> tuple[str, ...]:
    """The names of the rows of `compute_features`, such as "recent.count.view"."""
    return tuple(f"{source.name}.{name}" for source in sources for name in source.feature_names)


def compute_features(
    sources: Sequence[FeatureSource], context: Context, candidates: ItemLists
) -> Floats:
    """[features, candidates]"""
    widths = [len(source.feature_names) for source in sources]
    table, start = np.zeros((sum(widths), len(candidates.item)), np.float32), 0
    for source, width in zip(sources, widths, strict=True):
        if width:
            source.features(context, candidates, table[start : start + width])
        start += width
    return table


@compiled
def copy_item_features(table: Floats, items: Ints, out: Floats) -> None:
    """From a table of [items, features] to `out`, [features, candidates]."""
    for item in items:
        prefetch(table, item * table.shape[1])
    for candidate, item in enumerate(items):
        for feature in range(table.shape[1]):
            out[feature, candidate] = table[item, feature]
