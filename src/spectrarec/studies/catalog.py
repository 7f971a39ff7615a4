"""The papers' experiments. Each is a list of variants; the first is the reference."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spectrarec.data.events import EventLog

type Spec = dict[str, Any]  # the fields of a Variant; `model` defaults to the study's


@dataclass(frozen=True)
class Study:
    title: str
    claim: str
    model: str
    variants: Callable[[EventLog], list[Spec]]
    x_label: str | None = None
    probe: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # unless the caller gives others


def changes(**by_label: dict[str, Any]) -> Callable[[EventLog], list[Spec]]:
    """The full model, and then variants of it. An underscore in a label is a space."""
    specs = [
        {"label": name.replace("_", " "), "options": given} for name, given in by_label.items()
    ]
    return lambda _: [{"label": "full model"}, *specs]


def sweep(name: str, values: Sequence[float], **fixed: Any) -> Callable[[EventLog], list[Spec]]:
    """The first value is the reference."""
    specs = [{"label": f"{name} {x:g}", "options": {name: x, **fixed}, "x": x} for x in values]
    return lambda _: specs


def _without_each(log: EventLog) -> list[Spec]:
    others = [{"label": f"without {name}", "without": name} for name in log.behaviors[:-1]]
    return [{"label": "full model"}, *others]


def _under_noise(by_series: dict[str, Spec], percents: Sequence[int]) -> list[Spec]:
    """The first series is tested against itself without noise, and the others against it."""
    first = next(iter(by_series))
    return [
        {"label": f"{series} +{x}%", "noise": x / 100, "series": series, "x": x, **spec}
        | ({} if series == first else {"against": f"{first} +{x}%"})
        for series, spec in by_series.items()
        for x in percents
    ]


def _noise(_: EventLog) -> list[Spec]:
    models = {name: {"model": name} for name in ("spectramb", "uipl", "bcipm")}
    return _under_noise(models, (0, 5, 10, 15, 20))


def _filter_trial(_: EventLog) -> list[Spec]:
    """Scores come from the filtered global view, and the filter starts as doing nothing."""
    carrying = {"alpha": 0, "gamma": 1.25, "filter_start": "identity", "filter_decay": False}
    kinds = {"learned filter": "complex", "no filter": "none"}
    by_series = {name: {"options": {**carrying, "filter": kind}} for name, kind in kinds.items()}
    return _under_noise(by_series, (0, 20))


def _table_3(log: EventLog) -> list[Spec]:
    """`missl` needs events in order, and `uipl` few behaviours."""
    from spectrarec.models.graph.uipl import MOST_BEHAVIORS

    names = ["lightgcn", "simgcl", "mbgcn", "mb-cgcn", "pkef", "bcipm", "s-mbrec"]
    names += ["missl"] * bool(log.history.moments_after.any())
    names += ["dembr", *["uipl"] * (len(log.behaviors) <= MOST_BEHAVIORS), "mbid"]
    return [{"label": name, "model": name} for name in ("spectramb", *names)]


def _pilot(_: EventLog) -> list[Spec]:
    # The pointer would read the unfiltered window, and so undo the experiment.
    common = {"positions": "last", "repeat": False, "batch_size": 512}
    return [
        {
            "label": f"{model}, " + ("unfiltered" if band is None else f"band {band}"),
            "model": model,
            "options": {"only_band": band, **common},
            "series": model,
            "x": band,
            "against": None if band is None else f"{model}, unfiltered",
        }
        for model in ("sasrec", "gru4rec")
        for band in (None, *range(8))
    ]


def _mixers(_: EventLog) -> list[Spec]:
    mixers: list[Spec] = [
        {"label": m, "model": m} for m in ("pdb4rec", "sasrec", "gru4rec", "fmlp")
    ]
    return [*mixers, {"label": "no mixer", "model": "sasrec", "options": {"mixing": False}}]


STUDIES = {
    "table3": Study(
        "SpectraMB beside the eleven baselines of its paper",
        "SpectraMB has the best NDCG@10.",
        "spectramb",
        _table_3,
        options={"dim": 64},
    ),
    "spectramb-ablations": Study(
        "SpectraMB without its filter, and without its attention",
        "Removing either lowers accuracy.",
        "spectramb",
        changes(
            no_filter={"filter": "none"},
            mean_pooling={"attention": "none", "behavior_pooling": "mean"},
        ),
        probe="attention",
    ),
    "behaviors": Study(
        "SpectraMB without each auxiliary behaviour",
        "Views matter most; carts add little.",
        "spectramb",
        _without_each,
        probe="attention",
    ),
    "fixed-filters": Study(
        "Fixed masks in place of the learned filter",
        "The learned filter beats all-pass, and low-pass and high-pass lose far more.",
        "spectramb",
        changes(
            all_pass={"filter": "none"},
            low_pass={"filter": "low-pass"},
            high_pass={"filter": "high-pass"},
        ),
    ),
    "spatial-filters": Study(
        "A gate or an MLP in place of the spectral filter",
        "Neither matches the spectral filter.",
        "spectramb",
        changes(spatial_gate={"filter": "gate"}, spatial_MLP={"filter": "mlp"}),
    ),
    "filter-trial": Study(
        "The spectral filter where it carries the ranking, with and without random edges",
        "The filter raises accuracy, and more so under noise.",
        "spectramb",
        _filter_trial,
        x_label="Added edges, %",
    ),
    "noise": Study(
        "Random edges added to the training graphs",
        "SpectraMB stays ahead of UIPL and BCIPM, and loses less than they do.",
        "spectramb",
        _noise,
        x_label="Added edges, %",
    ),
    "popularity": Study(
        "Popularity of lists before and after the filter",
        "The filter lowers the popularity of every view's lists.",
        "spectramb",
        changes(),
        probe="popularity",
    ),
    "alpha": Study(
        "The weight of SpectraMB's residual",
        "Accuracy rises with alpha to a peak, and then falls.",
        "spectramb",
        sweep("alpha", (1.25, 0, 0.25, 0.5, 0.75, 1, 1.5, 1.75, 2)),
        x_label="alpha",
    ),
    "spectra": Study(
        "Users' spectra in each view",
        "The filter reshapes each view's spectrum in a way of its own.",
        "spectramb",
        changes(),
        probe="spectra",
    ),
    "mutual-information": Study(
        "Mutual information between vectors and behaviours",
        "The vectors tell most of the target behaviour, although it is the rarest.",
        "spectramb",
        changes(),
        probe="mutual_information",
    ),
    "single-band": Study(
        "One frequency band at a time",
        "Low and middle bands are more accurate, high bands more diverse, and SASRec is less "
        "diverse than GRU4Rec.",
        "sasrec",
        _pilot,
        x_label="Band, from low to high",
    ),
    "pdb4rec-ablations": Study(
        "PDB4Rec without each of its parts",
        "Removing any of the five lowers accuracy.",
        "pdb4rec",
        changes(
            no_spectrum_miner={"miner": False},
            no_compactness={"compactness": 0},
            no_global_modelling={"global_modeling": False},
            no_balancer={"balancer": False},
            no_contrast={"contrast": 0},
        ),
    ),
    "balancer": Study(
        "The balancer's weight on high bands",
        "0.4 to 0.6 is best.",
        "pdb4rec",
        sweep("alpha", (0.5, 0.1, 0.3, 0.7, 0.9)),
        x_label="alpha",
    ),
    "bands": Study(
        "The number of frequency bands",
        "8 to 12 is best.",
        "pdb4rec",
        sweep("bands", (8, 2, 4, 12, 16), window=47),
        x_label="Bands",
    ),
    "compactness": Study(
        "The weight of compactness",
        "0.001 to 0.01 is best.",
        "pdb4rec",
        sweep("compactness", (0.005, 0.0001, 0.001, 0.01, 0.1)),
        x_label="Weight",
    ),
    "mixers": Study(
        "PDB4Rec beside other mixers in the same encoder",
        "PDB4Rec is the most accurate.",
        "pdb4rec",
        _mixers,
    ),
}
