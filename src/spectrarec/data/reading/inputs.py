"""From what the user names to each input's rows, with side tables left out."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from spectrarec.data.behaviors import kind_in, kind_of
from spectrarec.data.reading.behaviors import from_names
from spectrarec.data.reading.coding import Coded
from spectrarec.data.reading.columns import EVENT_ROLES, Choice, Chooser
from spectrarec.data.reading.files import Input, Inputs, naming
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.rows import Rows, load_rows
from spectrarec.data.reading.table import NotEventsError, Table
from spectrarec.errors import DataWarning, InputError


@dataclass(frozen=True)
class Opened:
    rows: list[Rows]
    skipped: dict[str, str]  # by name, with the reason
    files: list[Path]


@dataclass(frozen=True)
class Planned:
    """An input whose columns are chosen, and whose rows are not yet read."""

    name: str
    table: Table
    chosen: dict[str, Choice]
    behavior: str | None  # of all its rows, if it has no column for that

    @property
    def columns(self) -> list[str]:
        return [*dict.fromkeys(name for choice in self.chosen.values() for name in choice.columns)]

    def rows(self, options: ReadOptions) -> Rows:
        with naming(self.name):
            own = load_rows(self.name, self.table, self.chosen, options)
        if not self.behavior:
            return own
        return replace(
            own,
            columns=own.columns | {"behavior": Coded.constant(self.behavior, own.height)},
            notes=[*own.notes, f"no behaviour column, so every row is {self.behavior!r}"],
        )


def open_rows(given: Any, options: ReadOptions, *choices: Any, **more: Any) -> Opened:
    """The arguments are those of `plan_inputs`."""
    planned, inputs = plan_inputs(given, options, *choices, **more)
    return Opened([each.rows(options) for each in planned], inputs.skipped, inputs.files)


def plan_inputs(
    given: Any,
    options: ReadOptions,
    needed: tuple[str, ...],
    remembered: Mapping[str, str],
    name_behaviors: Callable[[Sequence[str], ReadOptions], list[str]] | None = from_names,
) -> tuple[list[Planned], Inputs]:
    """`remembered` holds a model's columns by role, which are taken where a table has them.

    `name_behaviors` gives the behaviour of each input that has none, from the input's name.
    """
    inputs = Inputs(options)
    inputs.add(given)
    usable: list[tuple[Input, Chooser]] = []
    for each in inputs.found:
        with inputs.skipping(each.name, each.named):
            usable.append((each, Chooser(each.table, options, needed, remembered)))
    if not usable:
        raise InputError(
            " ".join(f"{name}: {why.rstrip('.')}." for name, why in inputs.skipped.items())
        )
    if name_behaviors:
        usable = _without_side_tables(usable, inputs)
    unnamed = [
        each for each, chooser in usable if name_behaviors and not _says_what_happened(chooser)
    ]
    lone_orders = len(usable) == 1 and _is_of_orders(*usable[0])
    stems = ["" if lone_orders else each.stem or "the table" for each in unnamed]
    named = name_behaviors(stems, options) if name_behaviors else []
    names = dict(zip(map(id, unnamed), named, strict=True))
    planned = []
    for each, chooser in usable:
        with naming(each.name):
            chooser.require_clear_time()
            if (name := names.get(id(each))) and kind_of(name) in ("buy", None):
                chooser.require_no_unused_behavior()
        planned.append(Planned(each.name, each.table, chooser.chosen, name))
    if inputs.skipped:
        listed = "; ".join(
            f"{name} ({why.split('. ')[0].rstrip('.')})" for name, why in inputs.skipped.items()
        )
        warnings.warn(f"Skipped: {listed}.", DataWarning, stacklevel=5)
    return planned, inputs


def _is_of_orders(given: Input, chooser: Chooser) -> bool:
    """Whatever it is called; unless that is "returns", and no quantity tells them from sales."""
    only_returns = kind_in(given.stem or "") == "refund" and "quantity" not in chooser.chosen
    return chooser.is_order_export and not only_returns


def _says_what_happened(chooser: Chooser) -> bool:
    return any(role in chooser.chosen for role in EVENT_ROLES if role != "label")


def _without_side_tables(
    usable: list[tuple[Input, Chooser]], inputs: Inputs
) -> list[tuple[Input, Chooser]]:
    """Beside tables that say what happened, one that does not, such as of tags, is no purchases."""
    if not any(_says_what_happened(chooser) for _, chooser in usable):
        return usable
    options, kept = inputs.options, []
    for each, chooser in usable:
        with inputs.skipping(each.name, each.named):
            named = kind_in(each.stem) or each.stem in (options.target, *options.rename)
            is_events = _says_what_happened(chooser) or chooser.is_order_export or named
            if not is_events and each.table.sample.height:
                raise NotEventsError(
                    "It has no behaviour column, and the other inputs have one. "
                    f"Say what its rows are with --rename {each.stem}=BEHAVIOR."
                )
            kept.append((each, chooser))
    return kept
