"""Measurements inside a trained SpectraMB. Each gives tables of series by category."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spectrarec.models.graph.spectramb import SpectraMB
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.request import Request
from spectrarec.pipeline.selection import top_k

type Probe = dict[str, Any]  # title, kind of chart, axis labels, x, series

_SAMPLED_USERS = 2000
_BINS = 16


def _views(model: SpectraMB) -> tuple[list[str], Tensor, Tensor]:
    raw = torch.stack(model.network.raw())
    return [*model.graph_log.behaviors, "all behaviours"], raw, model.network.filter(raw)


def _some_users(model: SpectraMB) -> np.ndarray:
    return np.sort(
        np.random.default_rng(0).permutation(len(model.graph_log.users))[:_SAMPLED_USERS]
    )


def _chart(title: str, kind: str, x: list[Any], x_label: str, y_label: str, series: Any) -> Probe:
    return {
        "title": title,
        "kind": kind,
        "x": x,
        "x_label": x_label,
        "y_label": y_label,
        "series": series,
    }


def popularity(model: SpectraMB) -> list[Probe]:
    """Top-20 lists from each view alone, and how many events their items have."""
    log, (names, raw, clean) = model.graph_log, _views(model)
    events = log.item_events

    def mean_events(view: Tensor) -> float:
        listed = []
        for users in np.array_split(_some_users(model), min(8, len(log.users))):
            scores = (view[users] @ view[len(log.users) :].T).cpu().numpy()
            listed.append(
                top_k(scores, Context.of(log, Request.of(log, users, 20)).constraints).item
            )
        return float(events[np.concatenate(listed)].mean())

    series = {"raw": [*map(mean_events, raw)], "filtered": [*map(mean_events, clean)]}
    title = "Popularity of each view's top 20, before and after the filter"
    return [_chart(title, "bars", names, "", "Mean events per listed item", series)]


def spectra(model: SpectraMB) -> list[Probe]:
    """The mean amplitude of users' vectors at each frequency of the features."""
    names, *stages = _views(model)
    raw, clean = (torch.fft.rfft(s[:, _some_users(model)]).abs().mean(1).tolist() for s in stages)
    bins = [*range(len(raw[0]))]
    return [
        _chart(
            f"Spectrum: {name}",
            "lines",
            bins,
            "Frequency bin",
            "Mean amplitude",
            {"raw": a, "filtered": b},
        )
        for name, a, b in zip(names, raw, clean, strict=True)
    ]


def attention(model: SpectraMB) -> list[Probe]:
    """Each behaviour's share of the length of the attended terms.

    The weights alone say nothing where the softmax runs across features: they always sum to 1.
    """
    names, _, clean = _views(model)
    behaviors, context = clean[:-1, _some_users(model)], clean[-1:, _some_users(model)]
    lengths = (model.network.attention(behaviors, context) * behaviors).norm(dim=2).mean(1)
    series = {"share": (lengths / lengths.sum().clamp(min=1e-30)).tolist()}
    return [
        _chart("Attention per behaviour", "bars", names[:-1], "", "Share of the fused term", series)
    ]


def mutual_information(model: SpectraMB) -> list[Probe]:
    """How much users' vectors in the global view tell of each behaviour, in bits.

    Each of a behaviour's pairs is matched by a pair with a random item. The estimate is the
    plug-in information between that label and the pair's dot product, in 16 quantile bins.
    """
    log, (_, raw, clean), rng = model.graph_log, _views(model), np.random.default_rng(0)
    series: dict[str, list[float]] = {"raw": [], "filtered": []}
    for behavior in range(len(log.behaviors)):
        events = rng.permutation(np.flatnonzero(log.history.behavior == behavior))[:20_000]
        user = np.tile(log.history.row[events], 2)
        item = np.append(log.history.item[events], rng.integers(len(log.items), size=len(events)))
        for name, view in (("raw", raw[-1]), ("filtered", clean[-1])):
            scores = (view[user] * view[len(log.users) + item]).sum(1).cpu().numpy()
            series[name].append(information_bits(scores, np.arange(len(user)) < len(events)))
    title = "Information about each behaviour in the global view"
    return [_chart(title, "bars", [*log.behaviors], "", "Bits, of at most 1", series)]


def information_bits(scores: np.ndarray, labels: np.ndarray) -> float:
    if not len(scores):
        return 0.0
    bins = np.searchsorted(np.quantile(scores, np.arange(1, _BINS) / _BINS), scores)
    joint = np.bincount(2 * bins + labels, minlength=2 * _BINS).reshape(_BINS, 2) / len(scores)
    independent = joint.sum(1, keepdims=True) * joint.sum(0)
    return float((joint[joint > 0] * np.log2(joint[joint > 0] / independent[joint > 0])).sum())


PROBES: dict[str, Callable[[SpectraMB], list[Probe]]] = {
    probe.__name__: probe for probe in (popularity, spectra, attention, mutual_information)
}
