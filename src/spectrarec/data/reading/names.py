"""The usual column names of shops' exports, and finding the header row by them."""

import re
from collections.abc import Sequence

from spectrarec.data.reading.options import ReadOptions

# For each role, in order of preference. Case, spaces and punctuation are ignored.
USUAL_NAMES = {
    "user": "userid customerid user customer uid memberid accountid buyerid reviewerid",
    "anonymous": "userpseudoid anonymousid visitorid clientid domainuserid visitor "
    "session sessionid",
    "item": "itemid productid skuid sku aid movieid articleid asin stockcode iid item product "
    "brandid",
    "behavior": "behavior behaviour behaviortype behaviourtype eventtype eventname event "
    "actiontype action interactiontype interaction type",
    "time": "timestamp eventtimestamp eventtime ts datetime actiontime visitdatetime createdat "
    "unixreviewtime time originaltimestamp sentat receivedat eventdate invoicedate orderdate date",
    "rating": "rating stars overall",
}
_KNOWN = frozenset(" ".join(USUAL_NAMES.values()).split())
TOP_ROWS = 50  # a header is looked for among these


def plain_name(name: str) -> str:
    """`User ID`, RecBole's `user_id:token` and a nested `context.userId` are all `userid`."""
    name = re.sub(r":(token|float)(_seq)?$", "", name.strip().lower())
    return re.sub(r"[\W_]", "", name.rpartition("/")[2])


def is_usual(name: str) -> bool:
    return plain_name(name) in _KNOWN


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> int | None:
    """The row with the most column names that are usual or were given, if any has one."""
    given = (options.column_for(role) for role in USUAL_NAMES)
    known = _KNOWN | {plain_name(name) for name in given if name and not name.isdigit()}
    counts = [len({plain_name(cell) for cell in row} & known) for row in rows[:TOP_ROWS]]
    best = counts.index(max(counts)) if any(counts) else None
    # One known word, below the table's first row, is a value such as the behaviour `rating`.
    if (
        best is not None
        and counts[best] == 1
        and len(rows[best]) > 1
        and best > first_full_row(rows)
    ):
        return None
    return best


def first_full_row(rows: Sequence[Sequence[str]]) -> int:
    """The first row below any titles, which fill fewer cells than the rows of a table do."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows[:TOP_ROWS]]
    return next((index for index, count in enumerate(filled) if count > 1), 0)


def looks_like_header(rows: Sequence[Sequence[str]]) -> bool:
    """For unknown names: the first row is all words, above a column that always has digits."""
    if len(rows) < 2 or any(re.search(r"\d", cell) for cell in rows[0]):
        return False
    below = [row for row in rows[1:] if len(row) == len(rows[0]) and any(row)]
    return any(
        all(re.search(r"\d", cell) for cell in column) for column in zip(*below, strict=True)
    )


def unique_names(cells: Sequence[str], has_header: bool) -> list[str]:
    """Column names; where there is none, or it is taken, the position."""
    names: list[str] = []
    for position, cell in enumerate(cells, 1):
        # Polars reads a name between ^ and $ as a pattern.
        name = cell.strip().lstrip("^*") if has_header else ""
        names.append(f"{name} #{position}".strip() if not name or name in names else name)
    return names
