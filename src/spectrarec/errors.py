"""The errors that a user can cause. The command line prints these without a traceback."""

import importlib
from types import ModuleType


class SpectrarecError(Exception):
    """Base of every error whose message is meant for the user."""


class InputError(SpectrarecError, ValueError):
    """A file, table, option or request that cannot be used as given."""


class RequestError(InputError):
    """A request that cannot be answered, because of the argument named in `field`."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


class ModelFolderError(SpectrarecError):
    """A model folder that cannot be read or must not be replaced."""


class NumericalError(SpectrarecError):
    """Training diverged, or a model gave scores that are not numbers."""


class ClusterError(SpectrarecError):
    """A cluster that is too small, cannot see our files, or keeps losing workers."""


class MissingExtraError(SpectrarecError, ImportError):
    """A feature whose optional dependencies are not installed."""


class DataWarning(UserWarning):
    """Something in the input was left out, and the work went on."""


class MigrationWarning(UserWarning):
    """A saved model had to be trained again to be opened."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs the '{extra}' extra ({error.name} is not installed). "
            f'In your copy of spectrarec, run: pip install ".[{extra}]"'
        ) from error
