"""The options of the hybrid model."""

from typing import Any, ClassVar, Self

from pydantic import field_validator, model_validator

from spectrarec.data.events import EventLog
from spectrarec.errors import InputError
from spectrarec.models.base import Recommender
from spectrarec.models.contract import Model
from spectrarec.models.registry import create, require_known
from spectrarec.options import option
from spectrarec.text import quoted
from spectrarec.training.options import LoopOptions

COUNTING_SOURCES = (
    "recent",
    "buy-again",
    "trending",
    "itemknn",
    "cobought",
    "nextitem",
    "svd",
    "content",
)
DEFAULT_SOURCES = (*COUNTING_SOURCES, "rp3beta", "spectramb")
# As a source, a model gets less time than on its own.
_AS_SOURCE: dict[str, dict[str, Any]] = {
    "cobought": {"neighbors": 40},
    "svd": {"dim": 64},
    "spectramb": {
        "dim": 64,
        "epochs": 3,
        "most_steps": 10,
        "negatives": 512,
        "weight_decay": 1e-2,
        "validation_users": 1000,
    },
    "sasrec": {"epochs": 20, "most_steps": 250, "patience": 2, "validation_users": 2000},
}
# Where people mostly buy what they have touched, neighbours order those items and find few others.
# They do that better with no lean towards best-sellers.
_MOSTLY_TOUCHED: dict[str, dict[str, Any]] = {"itemknn": {"k1": 10.0, "b": 1.0}}


class HybridOptions(LoopOptions):
    """The loop's options are the ranker's; `weight_decay` is divided by its number of lists."""

    DEFAULTS: ClassVar[dict[str, Any]] = {
        "epochs": 20,
        "patience": 2,
        "tolerance": 4e-3,
        "batch_size": 64,
        "learning_rate": 4e-3,
        "weight_decay": 6.0,
        "averaging": 0.3,
    }
    SEARCH: ClassVar[dict[str, tuple[Any, ...]]] = {
        "learning_rate": (2e-3, 4e-3, 8e-3),
        "weight_decay": (1.5, 3.0, 6.0, 12.0, 24.0),
    }
    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        "fast": {"sources": COUNTING_SOURCES, "examples": 20_000}
    }

    preset: str = option(
        "default",
        "`fast` leaves out SpectraMB and RP3beta, and holds out fewer purchases.",
        pattern="^(default|fast)$",
    )
    sources: tuple[str, ...] = option(
        DEFAULT_SOURCES,
        "The models that give candidates and features. Those that need timestamps are passed "
        "over in a log without any, `content` without a catalogue, `rp3beta` where `nextitem` is "
        "used, `buy-again` where nobody rebuys, and `spectramb` beyond `sample_events`.",
        min_length=1,
    )
    source_options: dict[str, dict[str, Any]] = option(
        {},
        "Options by source, as in `--set source_options.spectramb.dim=256`. A model that is "
        "named here joins the default sources.",
    )
    candidates: int | None = option(
        None,
        "Untouched items that each source adds to the candidates, or K if more. By default 50 "
        "where most purchases are of untouched items; else 25, and fewer for a user of up to three "
        "items.",
        ge=1,
        le=10_000,
        tune=(15, 25, 50),
    )
    width: int = option(
        64, "The width of the ranker's first layer.", ge=2, le=4_096, tune=(32, 64, 128)
    )
    examples: int = option(
        30_000, "Hold out purchases until the ranker has about this many lists to learn from.", ge=1
    )
    sample_events: int = option(
        2_500_000,
        "In a larger log, the ranker and the neural sources learn from a sample of users with "
        "about this many events. The other sources count all.",
        ge=1000,
    )
    list_size: int | None = option(
        None,
        "The candidates that are sampled from each such list. By default from 32 to 256: more, the "
        "fewer lists there are.",
        ge=8,
        le=4_096,
    )
    placements: bool = option(
        True,
        "Learn `together` and `audience` too. Without, `together` only counts orders, and "
        "`audience` learns when it is first asked.",
    )

    @model_validator(mode="before")
    @classmethod
    def _add_configured_sources(cls, given: Any) -> Any:
        """Unless `sources` or a preset lists them, a model that is given options is a source."""
        configured = given.get("source_options") if isinstance(given, dict) else None
        if isinstance(configured, dict) and given.get("preset", "default") == "default":
            return {"sources": [*dict.fromkeys([*DEFAULT_SOURCES, *configured])], **given}
        return given

    @field_validator("sources", mode="before")
    @classmethod
    def _split_commas(cls, sources: Any) -> Any:
        return (
            [name.strip() for name in sources.split(",")] if isinstance(sources, str) else sources
        )

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        if "hybrid" in self.sources or len(set(self.sources)) < len(self.sources):
            raise ValueError("sources must be distinct models, other than hybrid")
        if strays := set(self.source_options) - set(self.sources):
            raise ValueError(f"source_options names {quoted(strays)}, which sources does not")
        for name in self.sources:
            require_known(name)
        return self

    def sources_for(self, log: EventLog, mostly_touched: bool) -> list[Model[Any]]:
        """Those that have something to say about this log."""
        ordered = log.timed and log.history.moments_after.any()
        sources: list[Model[Any]] = [self.source(name, mostly_touched) for name in self.sources]
        sources = [source for source in sources if ordered or not source.needs_time]
        sources = [source for source in sources if log.catalogue or not source.needs_catalogue]
        if not sources:
            raise InputError("Each of the sources needs timestamps or a catalogue that is missing.")
        idle = {
            "buy-again": not (log.repeats.common or log.lists_repeats) and len(sources) > 1,
            # A third table of neighbours pays for its time, but a fourth does not.
            "rp3beta": ordered and "nextitem" in self.sources,
            # The graph of a sample of the users adds nothing to the counts of all.
            "spectramb": log.shop is not None and {*DEFAULT_SOURCES} <= {*self.sources},
        }
        return [s for s in sources if s.name in self.source_options or not idle.get(s.name)]

    def source(self, name: str, mostly_touched: bool = False) -> Recommender[Any]:
        usual = _AS_SOURCE.get(name, {}) | (_MOSTLY_TOUCHED.get(name, {}) if mostly_touched else {})
        return create(name, **usual | self.source_options.get(name, {}))
