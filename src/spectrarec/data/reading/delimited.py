"""CSV and its kin. Every field is read as text, and every line is accounted for."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import polars as pl

from spectrarec.data.reading.names import (
    TOP_ROWS,
    find_header,
    first_full_row,
    is_usual,
    looks_like_header,
    unique_names,
)
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.table import SAMPLE_ROWS, Table
from spectrarec.errors import InputError

# Other single-byte encodings cannot be told from these by a few letters in ids.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]
_FOREIGN = re.compile(rb"[\x80-\xff]{4}|[\xc2\xc3\xe2][\x80-\xbf]")  # or damaged UTF-8
_SEPARATORS = "\t;|,: "  # in order of preference, where several fit
_HEAD_BYTES = 1 << 18
_OVERFLOW = "#overflow"


def as_utf8(content: bytes, encoding: str | None) -> tuple[bytes, str]:
    """The text as UTF-8 without a byte-order mark, and the encoding that it had."""
    candidates = [encoding] if encoding else _ENCODINGS
    import charset_normalizer  # few files need it, and a service never does

    matches = charset_normalizer.from_bytes(content, cp_isolation=candidates, threshold=9)
    # Nearly any bytes are valid Windows-1252, so it is believed last, and only for lone accents.
    match = min(matches, key=lambda each: each.encoding == "cp1252", default=None)
    if match is None or (not encoding and match.encoding == "cp1252" and _FOREIGN.search(content)):
        tried = encoding or "UTF-8, UTF-16 or Western European Windows-1252"
        raise InputError(f"It is not text in {tried}. Name its encoding with --encoding.")
    text = content if match.encoding in ("ascii", "utf_8") else str(match).encode()
    return text.removeprefix(codecs.BOM_UTF8), match.encoding


def read_delimited(text: bytes, options: ReadOptions) -> Table:
    if re.search(rb"\r(?!\n|$)", text[:_HEAD_BYTES]):
        text = re.sub(rb"\r+\n?", b"\n", text)
    lines = text[:_HEAD_BYTES].decode(errors="ignore").split("\n")
    lines = [line.rstrip("\r") for line in (lines[:-1] if len(text) > _HEAD_BYTES else lines)]
    if re.fullmatch(r"(\d+::)+[\d.]+", lines[0]):  # MovieLens's separator has two characters
        return read_delimited(
            text.replace(b"::", b"\t"), options.model_copy(update={"separator": None})
        )
    loose = [_loose_cells(line) for line in lines[:TOP_ROWS]]
    header = find_header(loose, options)
    if header is None and _lists_items(lines):
        return _item_lists(text)
    if header is not None and len(loose[header]) == 1:
        options = options.model_copy(update={"separator": options.separator or ","})
    body = [line for line in lines if line.strip()]
    separator = options.separator or _separator(
        body[:TOP_ROWS][-20:] if header is None else [lines[header]]
    )
    top = [next(_rows([line], separator, strict=False), []) for line in lines[:TOP_ROWS]]
    start = first_full_row(top) if header is None else header
    has_header = header is not None or looks_like_header(top[start:])
    cells = top[start] if has_header else max(top[start:], key=len)
    names = unique_names(cells, has_header)
    start += has_header
    rows = islice(_rows(lines[start:], separator, strict=False), SAMPLE_ROWS)
    sample = _frame([row[: len(names)] for row in rows], names)
    notes = [f"fields separated by {separator!r}"]
    if start > has_header:
        notes.append(f"{start - has_header} lines above the table passed over")
    return Table(sample, partial(_load, text, separator, start, names), has_header, notes)


def _loose_cells(line: str) -> list[str]:
    """A line's cells, well enough to know a header by, before the separator is known."""
    spaced = not re.search(r"[\t;|,]", line) and not is_usual(line)
    return re.split(" " if spaced else r"[\t;|,]", line)


def _separator(lines: list[str]) -> str:
    if not any(character in "".join(lines) for character in _SEPARATORS):
        return ","  # one column
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    # Quoted text is blanked, so that what it holds is not taken for a separator.
    sample = "\n".join(re.sub(r'"[^"]*"', "x", line).strip(" ") for line in lines)
    try:
        return sniffer.sniff(re.sub("[\"']", "", sample), _SEPARATORS).delimiter
    except csv.Error:
        raise InputError("Its separator is not clear. Name it with --separator.") from None


def _load(
    text: bytes, separator: str, start: int, names: list[str], wanted: list[str]
) -> pl.DataFrame:
    """Polars reads what is regular. Python's slower reader bears stray quotes and spaces."""
    if f'{separator} "'.encode() not in text[:_HEAD_BYTES]:
        try:
            frame = pl.read_csv(
                text,
                has_header=False,
                separator=separator,
                skip_lines=start,
                schema=dict.fromkeys([*names, _OVERFLOW], pl.String),
                columns=[*map(names.index, wanted), len(names)],
                missing_columns="insert",
            )
            # Two stray quotes would join the lines between them into one row.
            joined = b'"' in text and frame.height != _line_count(text) - start
            if not joined and not frame[_OVERFLOW].count():
                return frame.select(wanted)
        except pl.exceptions.PolarsError:
            pass
    return _load_leniently(text, separator, start, names).select(wanted)


def _line_count(text: bytes) -> int:
    return text.count(b"\n") + (not text.endswith(b"\n"))


def _load_leniently(text: bytes, separator: str, start: int, names: list[str]) -> pl.DataFrame:
    # A space after a closing quote is an error to the strict reader, and strictness is what
    # reports a quote that never closes.
    decoded = re.sub(rf'" +(?={re.escape(separator)}|\r?$)', '"', text.decode(), flags=re.MULTILINE)
    rows: list[list[str]] = []
    try:
        for row in _rows(islice(io.StringIO(decoded), start, None), separator, strict=True):
            if any(cell.strip() for cell in row[len(names) :]):
                raise InputError(
                    f"Line {start + len(rows) + 1} has {len(row)} fields, but the table has "
                    f"{len(names)} columns: {separator.join(row)[:80]!r}. Quote a value "
                    f"that holds {separator!r}, or name another --separator."
                )
            rows.append(row[: len(names)])
    except csv.Error as error:
        raise InputError(
            f"Line {start + len(rows) + 1} has a quote that is not closed properly ({error})."
        ) from None
    return _frame(rows, names)


def _rows(lines: Iterator[str] | list[str], separator: str, strict: bool) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _frame(rows: list[list[str]], names: list[str]) -> pl.DataFrame:
    columns = {
        name: [row[index] or None if index < len(row) else None for row in rows]
        for index, name in enumerate(names)
    }
    return pl.DataFrame(columns, schema=dict.fromkeys(names, pl.String))


def _lists_items(lines: list[str]) -> bool:
    """Some benchmark files put a user and all their items on one line."""
    lengths = {len(line.split()) for line in lines if line.strip()}
    # Not a table with a field missing: that has times, or gaps between its tabs.
    other = re.search(r"[^\d\s]|\d{9}|\t\t", "\n".join(lines))
    return len(lengths) > 1 and max(lengths) > 2 and not other


def _item_lists(text: bytes) -> Table:
    fields = pl.Series(text.decode().splitlines()).str.extract_all(r"\d+")
    frame = pl.DataFrame({"user": fields.list.first(), "item": fields.list.slice(1)})
    return replace(Table.of(frame.explode("item")), notes=["a user and all their items per line"])
