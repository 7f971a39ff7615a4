"""The report's plots, as SVG."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_COLORS = ("#2563a8", "#d9731a", "#2e8b57", "#a8325e", "#7558b5", "#8a6d3b", "#1b9aaa", "#6b7280")
_STYLE: Any = {
    "axes.prop_cycle": matplotlib.cycler(color=_COLORS),  # type: ignore[attr-defined]
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9ca3af",
    "font.size": 10,
    "legend.frameon": False,
    "text.parse_math": False,  # a dollar in a behaviour's name is a dollar
    "svg.hashsalt": "spectrarec",
}
_WIDTH = 5.2
_MOST_CURVES = 8

Row = Mapping[str, Any]


def charts(results: Mapping[str, Any]) -> list[tuple[str, bytes]]:
    """A caption and a picture for each plot that the results allow."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the caption and the tables have the full text
        return [(caption, _svg(axes)) for caption, axes in _plots(results)]


def _plots(results: Mapping[str, Any]) -> Iterator[tuple[str, Axes]]:
    rows, x_label = results["rows"], results["x_label"]
    if x_label:
        yield "NDCG@10, with 95% intervals", _sweep(rows, x_label, "ndcg@10", "NDCG@10")
        if x_label.startswith("Band,"):
            yield (
                "Diversity within a list",
                _sweep(rows, x_label, "internal_distance@10", "1 - cosine"),
            )
    elif len(rows) > 1:
        yield "NDCG@10, with 95% intervals", _bars(rows, results["reference"])
    for probe in results["probes"]:
        yield probe["title"], _probe(probe)
    # The hybrid model's ranker validates by likelihood, which does not share an axis with these.
    curves = {k: c for k, c in results["curves"].items() if not c[0]["stage"].endswith("ranker")}
    if 0 < len(curves) <= _MOST_CURVES:
        yield "Learning curves, first seed", _curves(curves)


def _axes(height: float = 3.2) -> Axes:
    return Figure((_WIDTH, height), layout="constrained").subplots()


def _svg(axes: Axes) -> bytes:
    buffer = io.BytesIO()
    axes.figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})  # type: ignore[union-attr]
    return buffer.getvalue()


def _short(label: str) -> str:
    return label if len(label) <= 28 else label[:27] + "…"


def _bars(rows: Sequence[Row], reference: str) -> Axes:
    axes = _axes(max(0.8 + 0.36 * len(rows), 2.4))
    mean, low, high = (
        np.array([row[f"ndcg@10{end}"] for row in rows]) for end in ("", "_low", "_high")
    )
    colors = [_COLORS[0] if row["label"] == reference else "#a9c1dd" for row in rows]
    errors = np.abs([mean - low, high - mean])
    axes.barh(range(len(rows)), mean, 0.65, xerr=errors, color=colors, ecolor="#374151", capsize=3)
    axes.set_yticks(range(len(rows)), [_short(row["label"]) for row in rows])
    axes.set(xlabel="NDCG@10", ylim=(len(rows) - 0.4, -0.6))
    return axes


def _sweep(rows: Sequence[Row], x_label: str, metric: str, y_label: str) -> Axes:
    axes = _axes()
    names = list(dict.fromkeys(row["series"] for row in rows))
    for name, color in zip(names, _COLORS, strict=False):
        own = [row for row in rows if row["series"] == name and row[metric] is not None]
        points = sorted((row for row in own if row["x"] is not None), key=lambda row: row["x"])
        x = [row["x"] for row in points]
        axes.plot(x, [row[metric] for row in points], "o-", color=color, label=name)
        if f"{metric}_low" in rows[0]:
            low, high = ([row[f"{metric}_{end}"] for row in points] for end in ("low", "high"))
            axes.fill_between(x, low, high, color=color, alpha=0.15, linewidth=0)
        for control in (row for row in own if row["x"] is None):
            axes.axhline(control[metric], color=color, linestyle="--", label=control["label"])
        if x and x[0] > 0 and x[-1] >= 100 * x[0]:
            axes.set_xscale("log")
            axes.set_xticks(x, [f"{value:g}" for value in x])
    axes.set(xlabel=x_label, ylabel=y_label)
    if len(names) > 1:
        axes.legend()
    return axes


def _probe(probe: Row) -> Axes:
    axes, series = _axes(), probe["series"]
    for index, (name, values) in enumerate(series.items()):
        if probe["kind"] == "lines":
            axes.plot(probe["x"], values, label=name)
        else:
            width = 0.7 / len(series)
            shift = (index - (len(series) - 1) / 2) * width
            axes.bar(np.arange(len(values)) + shift, values, width, label=name)
            axes.set_xticks(
                range(len(values)), [*map(_short, probe["x"])], rotation=30 * (len(values) > 4)
            )
    axes.set(xlabel=probe["x_label"], ylabel=probe["y_label"])
    axes.set_ylim(bottom=0)
    if len(series) > 1:
        axes.figure.legend(loc="outside upper right", ncols=len(series))
    return axes


def _curves(curves: Mapping[str, Sequence[Row]]) -> Axes:
    axes = _axes()
    for label, curve in curves.items():
        axes.plot(
            [e["number"] for e in curve], [e["validation"] for e in curve], label=_short(label)
        )
    axes.set(xlabel="Epoch", ylabel="Validation metric")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return axes
