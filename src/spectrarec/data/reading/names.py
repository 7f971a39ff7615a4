"""The usual column names of shops' exports, and finding the header row by them."""

import re
from collections.abc import Sequence

from spectrarec.data.behaviors import clean_name, kind_of
from spectrarec.data.cells import plain_name
from spectrarec.data.reading.options import ReadOptions
from spectrarec.errors import InputError

# For each role, in order of preference. Case, spaces and punctuation are ignored.
_NAMES = {
    "user": "userid customeruniqueid customerid customeruserid customeruser user customer uid "
    "memberid accountid buyerid reviewerid customernumber customerno householdid "
    "kundennummer kunde",
    "email": "customeremail email emailbilling billingemail buyeremail useremail emailaddress",
    "device": "userpseudoid anonymousid visitorid clientid domainuserid deviceid cookieid visitor",
    "session": "session sessionid",
    "item": "itemproductid lineitemproductid itemid productid skuid sku lineitemsku itemsku "
    "productsku variantsku productcode itemcode stockcode aid movieid articleid asin iid isbn "
    "artikelnummer item product artikel",
    "title": "lineitemname itemname productname producttitle itemtitle description",
    "behavior": "behavior behaviour behaviortype behaviourtype behaviorid behaviourid eventtype "
    "eventname event actiontype action interactiontype interaction aktion type",
    "time": "timestamp eventtimestamp eventtime occurredat ts datetime actiontime visitdatetime "
    "orderdate invoicedate orderpurchasetimestamp purchasedate transactiondate createdat "
    "unixreviewtime time originaltimestamp sentat receivedat eventdate datecreated date datum "
    "paidat paiddate",
    "rating": "rating bookrating stars overall",
    "label": "label",
    "order": "orderid ordernumber orderno invoiceno invoicenumber invoice transactionid basketid "
    "receiptid order bestellnummer",
    "quantity": "quantityrefund lineitemquantity itemquantity quantity qty quantityordered menge",
    "price": "lineitemprice unitprice itemprice itemcost price preis",
    "status": "orderstatus status state",
    "payment": "financialstatus paymentstatus",
    "cancelled": "cancelledat canceledat cancelled canceled iscancelled iscanceled",
    "returned": "returned isreturned refunded isrefunded",
}
USUAL_NAMES = {role: names.split() for role, names in _NAMES.items()}
_KNOWN = frozenset(" ".join(_NAMES.values()).split())
TOP_ROWS = 50  # a header is looked for among these


def is_usual(name: str) -> bool:
    return plain_name(name) in _KNOWN


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> int | None:
    """The row with the most column names that are usual or were given, if any has one."""
    if options.header == "no":
        return None
    given = (*map(options.column_for, USUAL_NAMES), *options.expected_names())
    known = _KNOWN | {plain_name(name) for name in given if name and not name.isdigit()} - {"none"}
    counts = [len({plain_name(cell) for cell in row} & known) for row in rows[:TOP_ROWS]]
    if not any(counts):
        return None
    best = counts.index(max(counts))
    # One known word is a value, such as the behaviour `order`, below the top or beside numbers.
    is_value = best > _first_full_row(rows) or any(
        cell.strip().isdigit() or kind_of(cell) for cell in rows[best]
    )
    return None if counts[best] == 1 and len(rows[best]) > 1 and is_value else best


def locate_table(
    rows: Sequence[Sequence[str]], header: int | None, options: ReadOptions
) -> tuple[int, bool]:
    """The table's first row, and whether that is a header. `header` is from `find_header`."""
    if header is not None:
        return header, True
    start = _first_full_row(rows)
    if options.header != "auto":
        return start, options.header == "yes"
    first = rows[start]
    below = [row for row in rows[start + 1 :] if len(row) == len(first) and any(row)]
    columns = [*zip(*below, strict=True)]
    like_an_event = any(re.search(r"\d", cell) or kind_of(clean_name(cell)) for cell in first)
    if (
        not below
        or like_an_event
        or any(cell and cell in column for cell, column in zip(first, columns, strict=True))
    ):
        return start, False
    above_numbers = any(all(re.search(r"\d", cell) for cell in column) for column in columns)
    if not above_numbers and (options.user_column or "").isdigit():
        raise InputError(
            f"It is not clear whether its first row, {', '.join(first)[:80]!r}, is a header. "
            "Give --header yes or --header no."
        )
    return start, True


def _first_full_row(rows: Sequence[Sequence[str]]) -> int:
    """The first row below any titles, which fill fewer cells than the rows of a table do."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows[:TOP_ROWS]]
    return next((index for index, count in enumerate(filled) if count > 1), 0)


def unique_names(cells: Sequence[str], has_header: bool) -> list[str]:
    """Column names; where there is none, or it is taken, the position."""
    names: list[str] = []
    for position, cell in enumerate(cells, 1):
        # Polars reads a name between ^ and $ as a pattern.
        name = cell.strip().lstrip("^*#") if has_header else ""
        names.append(f"{name} #{position}".strip() if not name or name in names else name)
    return names
