"""CSV and its kin. Every field is read as text, and every line is accounted for."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import polars as pl

from spectrarec.data.reading.names import (
    TOP_ROWS,
    find_header,
    is_usual,
    locate_table,
    unique_names,
)
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.table import NotEventsError, Table, sample_of
from spectrarec.data.reading.text import BLOCK_BYTES, Text
from spectrarec.errors import InputError

_SEPARATORS = "\t;|,: "  # in order of preference, where several fit
_HEAD_BYTES = 1 << 18
_OVERFLOW = ["#overflow 1", "#overflow 2"]
# MovieLens's files have no header, and a separator of two characters.
_MOVIELENS = {
    r"\d+::\d+::[\d.]+(::\d+)?": ["user_id", "item_id", "rating", "timestamp"],
    r"\d+::.+ \(\d{4}\)::[^:]*": ["item_id", "title", "genres"],
}


def read_delimited(text: Text, first_block: bytes, options: ReadOptions) -> Table:
    head = first_block[: first_block.find(b"\n", _HEAD_BYTES) + 1 or None]
    lines = head.decode().split("\n")[:-1]
    if names := next((n for form, n in _MOVIELENS.items() if re.fullmatch(form, lines[0])), None):
        layout = _Layout("\t", 0, names[: lines[0].count("::") + 1])
        return layout.table(lambda: (b.replace(b"::", b"\t") for b in text.blocks()), True, [])
    loose = [_loose_cells(line) for line in lines[:TOP_ROWS]]
    header = find_header(loose, options)
    if header is None and _lists_items(lines):
        return _item_lists(text)
    if options.separator or (header is not None and len(loose[header]) == 1):
        separator = options.separator or ","
    else:
        body = [line for line in lines if line.strip()]
        separator = _separator(body[:TOP_ROWS][-20:] if header is None else [lines[header]])
    top = [_cells(line, separator) for line in lines[:TOP_ROWS]]
    start, has_header = locate_table(top, header, options)
    names = unique_names(top[start] if has_header else max(top[start:], key=len), has_header)
    notes = [f"fields separated by {separator!r}"]
    if start:
        notes.append(f"{start} lines above the table passed over")
    return _Layout(separator, start + has_header, names).table(text.blocks, has_header, notes)


@dataclass(frozen=True)
class _Layout:
    separator: str
    skipped_lines: int
    names: list[str]

    def table(
        self, blocks: Callable[[], Iterator[bytes]], has_header: bool, notes: list[str]
    ) -> Table:
        sample = sample_of(next(self.chunks(blocks(), self.names, sampling=True)))
        return Table(sample, lambda names: self.chunks(blocks(), names), has_header, notes)

    def chunks(
        self, blocks: Iterable[bytes], wanted: list[str], sampling: bool = False
    ) -> Iterator[pl.DataFrame]:
        """At least one. When `sampling`, a row may be too long: it may not be events at all."""
        line, rest, skip, names = (
            self.skipped_lines + 1,
            b"",
            self.skipped_lines,
            [*self.names, *_OVERFLOW],
        )
        for block in blocks:
            if skip:
                block, skip = block.split(b"\n", skip)[-1], 0
            if sampling:
                block = block[: block.find(b"\n", 8 * _HEAD_BYTES) + 1 or None]
            records, rest = _regular_records(rest + block, self.separator.encode())
            chunk = pl.read_csv(
                records,
                has_header=False,
                separator=self.separator,
                schema=dict.fromkeys(names, pl.String),
                columns=sorted(map(names.index, [*wanted, *_OVERFLOW])),
                missing_columns="insert",
                extra_columns="ignore",
                truncate_ragged_lines=True,
                raise_if_empty=False,
            )
            if not sampling:
                self._require_no_overflow(chunk, records, line)
            yield chunk.select(pl.selectors.by_name(wanted))
            line += chunk.height
            if len(rest) > BLOCK_BYTES:
                break
        if rest:
            raise InputError(
                f"Line {line} has a quote that is not closed properly: "
                f"{rest[:80].decode(errors='ignore')!r}."
            )

    def _require_no_overflow(self, chunk: pl.DataFrame, records: bytes, line: int) -> None:
        for column in chunk.select(_OVERFLOW):
            if column.count() and len(rows := (column.str.strip_chars() != "").arg_true()):
                shown = records.split(b"\n")[rows[0]].decode()
                raise InputError(
                    f"Line {line + rows[0]} has {len(_cells(shown, self.separator))} fields, but "
                    f"the table has {len(self.names)} columns: {shown[:80]!r}. Quote a value "
                    f"that holds {self.separator!r}, or name another --separator."
                )


def _regular_records(text: bytes, separator: bytes) -> tuple[bytes, bytes]:
    """The whole records with their quoting made regular, and the rest, from an unclosed quote on.

    Polars would join all the lines between two stray quotes, such as those of `24" tv`.
    """
    if separator == b" ":
        text = re.sub(rb"(?m)^ +| +(?= |$)", b"", text)
    if b'"' not in text:
        return text, b""
    ends = re.escape(separator) + rb"\n"
    quoted = rb'"(?:[^"]++|"")*+"'
    regular = re.compile(rb'(?:[^"]++|(?<![^%b])%b(?=[%b]))*+' % (ends, quoted, ends))
    irregular = re.compile(rb' *(%b) *?(?=[%b])| *+([^"%b][^%b]*)' % (quoted, ends, ends, ends))
    parts: list[bytes] = []
    done = 0
    while (quote := regular.match(text, done).end()) < len(text):  # type: ignore[union-attr]
        field = (
            max(text.rfind(separator, done, quote), text.rfind(b"\n", done, quote), done - 1) + 1
        )
        found = irregular.match(text, field)
        if found is None:
            mended = b"".join([*parts, text[done:field]])
            # A line end is outside quotes if an even number of them come before it.
            end = mended.rfind(b"\n") + 1
            while mended.count(b'"', 0, end) % 2:
                end = mended.rfind(b"\n", 0, mended.rfind(b'"', 0, end)) + 1
            return mended[:end], mended[end:] + text[field:]
        parts += [text[done:field], found[1] or b'"%b"' % found[2].replace(b'"', b'""')]
        done = found.end()
    return b"".join([*parts, text[done:]]), b""


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a very long field
        return line.split(separator)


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
        raise NotEventsError("Its separator is not clear. Name it with --separator.") from None


def _lists_items(lines: list[str]) -> bool:
    """Some benchmark files put a user and all their items on one line."""
    lengths = {len(line.split()) for line in lines if line.strip()}
    # Not a table with a field missing: that has times, or gaps between its tabs.
    other = re.search(r"[^\d\s]|\d{9}|\t\t", "\n".join(lines))
    return len(lengths) > 1 and max(lengths) > 2 and not other


def _item_lists(text: Text) -> Table:
    fields = pl.Series(b"".join(text.blocks()).decode().splitlines()).str.extract_all(r"\d+")
    frame = pl.DataFrame({"user": fields.list.first(), "item": fields.list.slice(1)})
    return replace(Table.of(frame.explode("item")), notes=["a user and all their items per line"])
