"""Reading a table of carts."""

from typing import Any

import polars as pl

from spectrarec.data.cells import plain_name
from spectrarec.data.events import ITEM, USER
from spectrarec.data.reading.coding import column_ids
from spectrarec.data.reading.files import Inputs, naming
from spectrarec.data.reading.names import USUAL_NAMES
from spectrarec.data.reading.options import ReadOptions
from spectrarec.errors import InputError
from spectrarec.text import quoted

CART = "cart_id"
_NAMES = {
    CART: ["cartid", "cart", "basket", "carttoken", "checkoutid", *USUAL_NAMES["order"]],
    ITEM: USUAL_NAMES["item"],
    USER: USUAL_NAMES["user"],
}


class _CartOptions(ReadOptions):
    def expected_names(self) -> list[str]:
        return _NAMES[CART]


def read_carts(source: Any, options: ReadOptions | None = None) -> pl.DataFrame:
    """`cart_id`, `item_id` and, if the table has it, `user_id`."""
    options = _CartOptions.parse(options.model_dump(exclude_defaults=True) if options else {})
    given = {ITEM: options.item_column, USER: options.user_column}
    inputs, parts = Inputs(options), []
    inputs.add(source)
    for each in inputs.found:
        with naming(each.name):
            own = {plain_name(name): name for name in reversed(each.table.sample.columns)}
            chosen = {}
            for role, usual in _NAMES.items():
                names = [plain_name(named)] if (named := given.get(role)) else usual
                if found := next((own[name] for name in names if name in own), None):
                    chosen[role] = found
                elif role != USER or named not in (None, "none"):
                    raise InputError(f"It has no {role} column, only {quoted(own.values())}.")
            table = pl.concat(each.table.load([*chosen.values()]), how="vertical_relaxed")
            table = pl.DataFrame({role: column_ids(table[name]) for role, name in chosen.items()})
            table = table.filter(pl.any_horizontal(pl.all().is_not_null()))
            if missing := table[CART].null_count():
                raise InputError(f"{missing:,} of its rows have no {CART}.")
            if not table[ITEM].count():
                raise InputError("It holds no items.")
            parts.append(table)
    if not parts:
        raise InputError(" ".join(f"{name}: {why}" for name, why in inputs.skipped.items()))
    return pl.concat(parts, how="diagonal_relaxed")
