"""From a shop's log of views, carts and purchases to the items each person will buy next."""

import importlib
from typing import TYPE_CHECKING, Any

from spectrarec.errors import ClusterError as ClusterError
from spectrarec.errors import DataWarning as DataWarning
from spectrarec.errors import InputError as InputError
from spectrarec.errors import MigrationWarning as MigrationWarning
from spectrarec.errors import MissingExtraError as MissingExtraError
from spectrarec.errors import ModelFolderError as ModelFolderError
from spectrarec.errors import NumericalError as NumericalError
from spectrarec.errors import RequestError as RequestError
from spectrarec.errors import SpectrarecError as SpectrarecError
from spectrarec.version import __version__ as __version__

if TYPE_CHECKING:
    from spectrarec.data.catalogue import Catalogue as Catalogue
    from spectrarec.data.demo_shop import demo_shop as demo_shop
    from spectrarec.data.events import EventLog as EventLog
    from spectrarec.data.products.reader import read_items as read_items
    from spectrarec.data.reading.reader import read_events as read_events
    from spectrarec.data.simulate import simulate_shop as simulate_shop
    from spectrarec.data.splits import leave_last_out as leave_last_out
    from spectrarec.data.splits import random_holdout as random_holdout
    from spectrarec.data.splits import split_by_time as split_by_time
    from spectrarec.evaluation.evaluate import evaluate as evaluate
    from spectrarec.models.graph.spectramb import SpectraMB as SpectraMB
    from spectrarec.models.hybrid.model import Hybrid as Hybrid
    from spectrarec.models.registry import create as create
    from spectrarec.models.registry import load as load
    from spectrarec.models.sequential.pdb4rec import PDB4Rec as PDB4Rec
    from spectrarec.storage.databases.tables import read_query as read_query
    from spectrarec.storage.databases.tables import write_table as write_table
    from spectrarec.studies.backtest.run import backtest as backtest
    from spectrarec.studies.compare import compare as compare
    from spectrarec.studies.compare import study as study
    from spectrarec.studies.tuning import tune as tune

# Names are imported on first use, so that `--help` and `inspect` never wait for torch.
_HOMES = {
    "EventLog": "data.events",
    "read_events": "data.reading.reader",
    "Catalogue": "data.catalogue",
    "read_items": "data.products.reader",
    "demo_shop": "data.demo_shop",
    "simulate_shop": "data.simulate",
    "leave_last_out": "data.splits",
    "random_holdout": "data.splits",
    "split_by_time": "data.splits",
    "read_query": "storage.databases.tables",
    "write_table": "storage.databases.tables",
    "evaluate": "evaluation.evaluate",
    "backtest": "studies.backtest.run",
    "compare": "studies.compare",
    "study": "studies.compare",
    "tune": "studies.tuning",
    "create": "models.registry",
    "load": "models.registry",
}


def _homes() -> dict[str, str]:
    registered = importlib.import_module("spectrarec.models.registry").MODELS.values()
    return _HOMES | {name: f"models.{module}" for module, name in registered}


def __getattr__(name: str) -> Any:
    if name not in _homes():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_homes()[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*_homes(), *(name for name in globals() if name.endswith(("Error", "Warning")))])
