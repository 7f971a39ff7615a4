"""The outcomes of a comparison or a study, summed up and tested."""

import json
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from spectrarec.evaluation.statistics import (
    FEWEST_USERS,
    bootstrap_intervals,
    holm,
    paired_p_value,
    smallest_effect,
    verdict,
)
from spectrarec.studies.experiment import Variant
from spectrarec.studies.outputs import write_page, write_result
from spectrarec.studies.probes import Probe
from spectrarec.studies.runner import TESTED_METRICS, Outcome


@dataclass(frozen=True, repr=False)
class Results:
    """The outcome of `compare` or `study`."""

    title: str
    finding: str
    claim: str | None  # what the paper says, for a study
    reference: str  # the row that the others are tested against, unless they name another
    rows: list[dict[str, Any]]
    x_label: str | None
    curves: dict[str, list[dict[str, Any]]]
    probes: list[Probe]
    data: dict[str, Any]
    rerun: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Results, {len(self.rows)} rows: {textwrap.shorten(self.finding, 200)}>"

    def to_frame(self) -> pl.DataFrame:
        """A row per model or variant."""
        return pl.DataFrame(self.rows, infer_schema_length=None)

    def to_json(self) -> str:
        return json.dumps(vars(self), indent=1)

    def write(self, path: str | Path) -> None:
        """Write all of it to a .json file, or the table to a .csv file."""
        write_result(self, Path(path))

    def report(self, path: str | Path) -> None:
        """Write one self-contained HTML page."""
        from spectrarec.studies.report import render

        write_page(render(vars(self)), Path(path))


def tabulate(
    variants: Sequence[Variant], outcomes: Sequence[Sequence[Outcome]], against_best: bool
) -> tuple[list[dict[str, Any]], int]:
    """A row per variant, and the index of the reference: the best, or else the first.

    Each user's figure is averaged over seeds before intervals and tests. Choosing the best is
    itself a comparison, so in that case Holm's correction covers every pair.
    """
    per_user = [
        np.mean([[outcome["per_user"][name] for name in TESTED_METRICS] for outcome in own], 0)
        for own in outcomes
    ]
    reference = int(np.argmax([table[0].mean() for table in per_user])) if against_best else 0
    labels = [variant.label for variant in variants]
    controls = [labels.index(v.against) if v.against else reference for v in variants]
    pairs = [(own, control) for own, control in enumerate(controls) if own != control]
    pairs = [*combinations(range(len(variants)), 2)] if against_best else pairs
    raw = [paired_p_value(per_user[a][0] - per_user[b][0]) for a, b in pairs]
    adjusted = dict(zip(map(frozenset, pairs), holm(raw), strict=True))
    rows = []
    for index, (variant, own, control) in enumerate(zip(variants, outcomes, controls, strict=True)):
        row: dict[str, Any] = {"label": variant.label, "model": variant.model, "seeds": len(own)}
        for name in own[0]["figures"]:
            values = [o["figures"][name] for o in own if o["figures"][name] is not None]
            row[name] = float(np.mean(values)) if values else None
        for name, bounds in zip(TESTED_METRICS, bootstrap_intervals(per_user[index]), strict=True):
            row[f"{name}_low"], row[f"{name}_high"] = bounds.tolist()
        row["seed_range"] = float(np.ptp([outcome["figures"]["ndcg@10"] for outcome in own]))
        differences = per_user[index][0] - per_user[control][0]
        row["against"] = None if index == reference else labels[control]
        row["difference"] = float(differences.mean())
        row["smallest_effect"] = None if index == reference else smallest_effect(differences)
        row["p_value"] = p_value = adjusted.get(frozenset((index, control)))
        row["verdict"] = "reference" if p_value is None else verdict(row["difference"], p_value)
        rows.append(row | {"series": variant.series, "x": variant.x})
    return rows, reference


def accuracy_finding(
    rows: Sequence[dict[str, Any]], reference: int, users: int, against_best: bool
) -> str:
    """It names a winner only if that beat every other by more than chance."""
    first, others = rows[reference], [row for row in rows if row["verdict"] != "reference"]
    won = against_best and others and all(row["verdict"] == "worse" for row in others)
    sentences = [
        f"“{first['label']}”{' ranked best: it' if won else ''} had a held-out item in its top 10 "
        f"for {first['hit_rate@10']:.1%} of {users:,} users (NDCG@10 {first['ndcg@10']:.4f})."
    ]
    if users < FEWEST_USERS:
        sentences.append("That is too few users to tell models apart.")
        return " ".join(sentences)
    wording = {
        "better": "Clearly better",
        "worse": "Clearly worse",
        "within noise": "Too close to tell",
    }
    by_label = {row["label"]: row for row in rows}

    def described(row: dict[str, Any]) -> str:
        control = by_label[row["against"]]
        beside = "" if control is first else f" beside {control['label']}"
        level = control["ndcg@10"]
        return f"{row['label']}" + (f" ({row['difference'] / level:+.0%}{beside})" if level else "")

    for outcome, words in wording.items():
        named = [described(row) for row in others if row["verdict"] == outcome]
        if named:
            sentences.append(f"{words}: {'; '.join(named)}.")
    return " ".join(sentences)


def probe_finding(probes: Sequence[Probe]) -> str:
    """How the filter changed each view or behaviour."""
    changes = []
    for probe in probes:
        raw, clean = (np.array(probe["series"][name]) for name in ("raw", "filtered"))
        if probe["kind"] == "lines":
            changes.append((probe["title"].partition(": ")[2], raw.mean(), clean.mean()))
        else:
            changes += zip(probe["x"], raw, clean, strict=True)
    listed = "; ".join(f"{name} {before:.3g} to {after:.3g}" for name, before, after in changes)
    return f"{probes[0]['y_label']}, before and after the filter: {listed}."


def mean_probes(outcomes: Sequence[Outcome], name: str) -> list[Probe]:
    """One probe's charts, averaged over seeds."""
    by_chart = zip(*(outcome["probes"].get(name, []) for outcome in outcomes), strict=True)
    return [
        charts[0]
        | {
            "series": {
                s: np.mean([c["series"][s] for c in charts], 0).tolist()
                for s in charts[0]["series"]
            }
        }
        for charts in by_chart
    ]
