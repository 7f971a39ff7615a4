"""Which column plays which role, and why. What is not unmistakable is asked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from spectrarec.data.behaviors import kind_in
from spectrarec.data.cells import plain_name
from spectrarec.data.reading.names import USUAL_NAMES
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.orders import outcome_of
from spectrarec.data.reading.table import NotEventsError, Table
from spectrarec.data.reading.times import looks_like_times
from spectrarec.data.reading.values import ColumnValues
from spectrarec.errors import InputError
from spectrarec.text import quoted

# Each of these says what a row's event is, so a table has at most one of them.
EVENT_ROLES = ("behavior", "rating", "flags", "label")
ANONYMOUS_ROLES = ("email", "device", "session")  # for a missing login, in order of preference


# By their names, these are times of something other than the event.
_OTHER_TIMES = re.compile(
    "signup|regist|birth|dob|join|member|account|user|customer|first|last|since|updat|modif|"
    "ship|deliver|fulfil|expir|cancel|refund|return|release|launch|export|load|ingest"
)
_HINTS = {
    "user": "user|cust|client|buyer|member|person|mail|who",
    "item": "item|prod|sku|artic|code|what",
}


@dataclass(frozen=True)
class Choice:
    """Of several columns, the first that is filled in a row counts. Flags all count."""

    columns: tuple[str, ...]
    why: str


class Chooser:
    """Starts from the columns that the user named, and fills the other roles in `chosen`."""

    def __init__(
        self,
        table: Table,
        options: ReadOptions,
        needed: tuple[str, ...],
        remembered: Mapping[str, str],
    ) -> None:
        self.sample, self.options, self.columns = (
            table.sample,
            options,
            ColumnValues(table, options),
        )
        given = {role: name for role in USUAL_NAMES if (name := options.column_for(role))}
        self.declined = {role for role, name in given.items() if name.lower() == "none"}
        self.declined |= {"time"} if options.row_order else set()
        self.declined |= set(EVENT_ROLES) if "behavior" in self.declined else set()
        self.chosen = {
            role: Choice((self._named(role, name),), "as given")
            for role, name in given.items()
            if name.lower() != "none"
        }
        for role, name in remembered.items():
            self._take(role, [n for n in self._free() if n == name], "as in training")
        if table.has_header:
            self._by_names()
        else:
            self._without_header(needed)
        self._require(needed)

    @property
    def is_order_export(self) -> bool:
        return bool({"order", "quantity", "status", "payment"} & set(self.chosen))

    def require_clear_time(self) -> None:
        """Take the one column that may be the event's time, or ask which of several is."""
        if not self._wants("time"):
            return
        times = [
            n
            for n in self._free()
            if self.columns.holds_times(n) and not _OTHER_TIMES.search(plain_name(n))
        ]
        if len(times) > 1:
            raise InputError(
                f"Several columns hold times: {quoted(times)}. Name the event's with "
                "--time-column, or give --time-column none."
            )
        self._take("time", times, "by its values")

    def require_no_unused_behavior(self) -> None:
        """Before all rows are taken to be one behaviour."""
        if self.is_order_export or not self._wants("behavior"):
            return
        if doubtful := [name for name in self._free() if self.columns.may_say_what_happened(name)]:
            values = quoted(self.columns.values(doubtful[0]).unique().sort(), 4)
            raise InputError(
                f"It is not clear that every row is a purchase: {quoted(doubtful)} ({values}) "
                "may say what happened. Name the column with --behavior-column or --rating-column; "
                "call columns of 0 and 1 `viewed`, `purchased` and so on in a header; or, if every "
                "row is a purchase, give --behavior-column none."
            )

    def _by_names(self) -> None:
        for role in ("user", *ANONYMOUS_ROLES, "item", "order", "quantity", "price", "cancelled"):
            self._take(role, self._usual(role), "by its name")
        if any(plain_name(name).startswith("lineitem") for name in self.sample.columns):
            self._take("order", self._called("name"), "as Shopify names it")
        for role in ANONYMOUS_ROLES:
            if "user" not in self.chosen and role in self.chosen:
                self.chosen["user"] = self.chosen.pop(role)
        self._choose_status()
        self._choose_event()
        self._choose_time()
        if self.is_order_export and "behavior" not in self.chosen:
            self._take("title", self._usual("title") + self._called("name"), "by its name")
        if "item" not in self.chosen:
            titles = [n for n in self._usual("title") if plain_name(n) != "description"]
            rivals = [
                n
                for n in self._free()
                if re.search(_HINTS["item"], plain_name(n)) and n not in titles
            ]
            self._take("item", [] if rivals else titles + self._called("brandid"), "by its name")
            if "item" not in self.chosen and not rivals and "title" in self.chosen:
                self.chosen["item"] = self.chosen.pop("title")

    def _choose_status(self) -> None:
        """A column called `status` or `state` may be about anything, so its values must agree."""
        for name in self._usual("status"):
            vague = plain_name(name) != "orderstatus" and not self.options.cancelled
            if not vague or any(
                outcome_of(v) for v in self.columns.values(name).unique() if len(v) > 2
            ):
                self._take("status", [name], "by its name")
        if "status" not in self.declined:
            self._take("payment", self._usual("payment"), "by its name")
        self._take(
            "returned", [*filter(self.columns.is_flag, self._usual("returned"))], "by its name"
        )

    def _choose_event(self) -> None:
        by_values = [name for name in self._free() if self.columns.holds_behaviors(name)]
        named = self._usual("behavior")
        if by_values or self.is_order_export:  # there, `type` is the product's or the payment's
            named = [name for name in named if plain_name(name) != "type" or name in by_values]
        self._take("behavior", named, "by its name")
        self._take("behavior", by_values, "by its values")
        flags = [
            n
            for n in self._free()
            if kind_in(n) not in (None, "refund") and self.columns.is_flag(n, counts=True)
        ]
        has_purchases = any(kind_in(name) == "buy" and self.columns.is_flag(name) for name in flags)
        if flags and self._wants("flags") and (has_purchases or not self.is_order_export):
            self.chosen["flags"] = Choice(tuple(flags), "an event for each 1")
        if not self.is_order_export:  # there, a rating is a review of what was bought
            self._take("rating", self._usual("rating"), "by its name")
        self._take("label", [*filter(self.columns.is_flag, self._usual("label"))], "by its name")

    def _choose_time(self) -> None:
        named = self._usual("time")
        dates = [
            n
            for n in self._free()
            if re.search("date|datum|^day$", plain_name(n))
            and not _OTHER_TIMES.search(plain_name(n))
        ]
        dates = [name for name in dates if self.columns.holds_times(name)]
        if dates:
            self._take(
                "time",
                [
                    n
                    for n in self._free()
                    if self.columns.is_clock(n) and re.search("time|zeit", plain_name(n))
                ],
                "by its name",
            )
        self._take("time", [*filter(self.columns.holds_times, named)], "by its name")
        # A column called `time` that holds small numbers may be a duration.
        others = [
            n
            for n in self._free()
            if self.columns.holds_times(n) and not _OTHER_TIMES.search(plain_name(n))
        ]
        self._take("time", [] if others else named, "by its name")
        if "time" in self.chosen and self.columns.is_clock(self.chosen["time"].columns[0]):
            self._take("date", [n for n in dates if n in self._free()], "beside a time of day")

    def _without_header(self, needed: tuple[str, ...]) -> None:
        def filled() -> list[str]:
            return [name for name in self._free() if self.sample[name].count()]

        self._take(
            "behavior", [*filter(self.columns.holds_behaviors, filled())][::-1], "by its values"
        )
        # The first two other columns may be any numbers, because they are usually the ids.
        later = filled()[2 - len({"user", "item"} & set(self.chosen)) :]
        times = [name for name in filled() if looks_like_times(self.sample[name], name in later)]
        self._take("time", times[::-1], "by its values")
        later = [name for name in later[::-1] if name in self._free()]
        self._take("behavior", [*filter(self.columns.holds_few_words, later)], "by its values")
        self._take("rating", [*filter(self.columns.holds_stars, later)], "by its values")
        has_structure = bool(self.chosen)
        for role in needed:
            self._take(role, filled(), "by its position")
        ids = [
            self.columns.values(self.chosen[role].columns[0])
            for role in needed
            if role in self.chosen
        ]
        if (
            not has_structure
            and ids
            and not any(c.is_duplicated().any() for c in ids)
            and not all(c.str.contains(r"\d").all() for c in ids)
        ):
            raise NotEventsError(
                "It does not look like an event log. If it is one, name the columns "
                "with --user-column and --item-column."
            )

    def _require(self, needed: tuple[str, ...]) -> None:
        if not (absent := [role for role in needed if role not in self.chosen]):
            return
        advice = []
        for role in absent:
            likely = [name for name in self._free() if re.search(_HINTS[role], plain_name(name))]
            advice.append(
                f"--{role}-column" + (f" (perhaps {quoted(likely, 3)})" if likely else "")
            )
        raise NotEventsError(
            f"No {' and no '.join(absent)} column was found among "
            f"{quoted(self.sample.columns, 30)}. "
            f"Give {' and '.join(advice)}. If the first row is not a header, give --header no."
        )

    def _wants(self, role: str) -> bool:
        rivals = EVENT_ROLES if role in EVENT_ROLES else (role,)
        return role not in self.declined and not any(rival in self.chosen for rival in rivals)

    def _take(self, role: str, columns: list[str], why: str) -> None:
        if columns and self._wants(role):
            # An event's own field and the same field of its list of items stand in for each other.
            same = [name for name in columns if plain_name(name) == plain_name(columns[0])]
            self.chosen[role] = Choice(
                tuple(same if role in ("item", "quantity", "price") else columns[:1]), why
            )

    def _free(self) -> list[str]:
        taken = {column for choice in self.chosen.values() for column in choice.columns}
        schema = self.sample.schema
        return [
            n
            for n, dtype in schema.items()
            if n not in taken and not dtype.is_nested() and dtype not in (pl.Object, pl.Binary)
        ]

    def _called(self, plain: str) -> list[str]:
        return sorted(
            (n for n in self._free() if plain_name(n) == plain), key=lambda n: n.count("/")
        )

    def _usual(self, role: str) -> list[str]:
        found = [name for name in self._free() if plain_name(name) in USUAL_NAMES[role]]
        return sorted(found, key=lambda n: (USUAL_NAMES[role].index(plain_name(n)), n.count("/")))

    def _named(self, role: str, given: str) -> str:
        columns = self.sample.columns
        if given in columns:
            return given
        if given.isdecimal() and 1 <= int(given) <= len(columns):
            return columns[int(given) - 1]
        for name in columns:
            if plain_name(given) in (plain_name(name), plain_name(name.replace("/", ""))):
                return name
        raise NotEventsError(
            f"There is no column {given!r} for --{role}-column. "
            f"The columns, counted from 1, are {quoted(columns, 30)}."
        )
