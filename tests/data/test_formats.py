"""One log, saved in the ways that people save files, always reads the same."""

import gzip
import json
import zipfile
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

import spectrarec as sr
from spectrarec.data.reading.coding import NULLS
from spectrarec.data.reading.encoder import Encoder
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.reader import read
from spectrarec.errors import DataWarning, InputError
from tests.support import COLUMNS, rows_of

ROWS = sorted(
    [
        ("ann", "007", "view", 1700000000),
        ("ann", "7", "buy", 1700000060),
        ("zoë", "12E3", "view", 1700000120),
        ("zoë", "12000", "buy", 1700000180),
        ("#4", "café €", "cart", 1700000240),
        ("NA", "1234567890.1700000010", "buy", 1700000300),
        ("NA", "1234567890.1700000011", "view", 1700000360),
    ]
)
HEADER = ",".join(COLUMNS) + "\n"
BODY = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
CLEAN = HEADER + BODY


def quoted(text, separator=","):
    return "".join(
        separator.join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in text.splitlines()
    )


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "windows": CLEAN.replace("\n", "\r\n"),
    "doubled returns": CLEAN.replace("\n", "\r\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": quoted(CLEAN),
    "quotes and spaces": quoted(CLEAN, " , "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "upper case": HEADER.upper() + BODY.replace("buy", "BUY ").replace("view", "View"),
    "empty rows": "\n" + HEADER + "\n" + BODY.replace("\n", "\n,,,\n\n"),
    "title": "Shop events, by user\nExported 2024-01-01\n\n" + CLEAN,
    "padded title": "Shop events,,,\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# one\n# two\n# three\n" + CLEAN,
    "no header": BODY,
    "reversed": HEADER + "".join(reversed(BODY.splitlines(keepends=True))),
    "joined end to end": CLEAN + CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "json lines": "".join(json.dumps(dict(zip(COLUMNS, row, strict=True))) + "\n" for row in ROWS),
    "json": json.dumps([dict(zip(COLUMNS, row, strict=True)) for row in ROWS], indent=1),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="a[1].csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_reads_as_the_clean_one(saved, way):
    assert rows_of(sr.read_events(saved(SAVED_AS[way]))) == ROWS


def test_a_workbook_with_a_title_dates_and_a_notes_sheet(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        book.add_worksheet("notes").write(0, 0, "Exported for the analysts")
        sheet, style = book.add_worksheet(), book.add_format({"num_format": "dd/mm/yyyy hh:mm"})
        sheet.write(0, 1, "Shop events")
        sheet.write_row(2, 1, COLUMNS)
        for line, (user, item, behavior, time) in enumerate(ROWS, 3):
            sheet.write_row(line, 1, (user, 12000 if item == "12000" else item, behavior))
            sheet.write_datetime(
                line, 4, datetime.fromtimestamp(time, UTC).replace(tzinfo=None), style
            )
    assert rows_of(sr.read_events(tmp_path / "log.xlsx")) == ROWS


def test_several_files_and_an_archive(saved, tmp_path):
    lines = BODY.splitlines(keepends=True)
    parts = [HEADER + "".join(lines[:3]), (HEADER + "".join(lines[3:])).replace(",", ";")]
    assert rows_of(sr.read_events([saved(parts[0], "a.csv"), saved(parts[1], "b.csv")])) == ROWS
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for name, text in zip(("a.csv", "b.csv", "__MACOSX/._a.csv"), [*parts, "\0"], strict=True):
            archive.writestr(name, text)
    assert rows_of(sr.read_events(tmp_path / "all.zip")) == ROWS


def test_frames_and_parquet(tmp_path):
    frame = pl.DataFrame(ROWS, schema=COLUMNS, orient="row")
    frame.write_parquet(tmp_path / "log.parquet")
    categories = frame.to_pandas().astype({"behavior": "category"})
    for source in (frame, frame.lazy(), categories, frame.to_arrow(), tmp_path / "log.parquet"):
        assert rows_of(sr.read_events(source)) == ROWS


def test_integer_ids_come_back_as_integers():
    frame = pd.DataFrame({"user_id": [42, None, 7], "item_id": [1, 2, 3], "behavior": "buy"})
    with pytest.warns(DataWarning, match="1 with no user"):
        assert rows_of(sr.read_events(frame)) == [(7, 3, "buy"), (42, 1, "buy")]


def test_stray_quotes_merge_no_rows(saved):
    text = 'user_id,item_id,behavior\na,24" tv,buy\nb,"x,\ny",buy\nc,32" tv,buy\n'
    expected = [("a", '24" tv', "buy"), ("b", "x,\ny", "buy"), ("c", '32" tv', "buy")]
    assert rows_of(sr.read_events(saved(text))) == expected


def test_late_text_and_huge_ids_stay_exact(saved):
    text = "user_id,item_id,behavior\n" + "".join(f"{n},7,buy\n" for n in range(30_000))
    log = sr.read_events(saved(text + f"x,007,buy\n1,{2**64 - 1},buy\n"))
    assert log.items.text == ["007", str(2**64 - 1), "7"]


@pytest.mark.parametrize("spelling", ["01", "+1", "1.00"])
def test_a_number_spelled_another_way_is_another_id(spelling):
    log = sr.read_events({"user_id": "u", "item_id": ["1"] * 200 + [spelling], "behavior": "buy"})
    assert sorted(log.items.text) == sorted(["1", spelling])


def test_utf8_that_is_also_valid_windows_1252_is_utf8(saved):
    path = saved(HEADER + "".join(f"u{n},汉烂狙龚汉,buy,1700000000\n" for n in range(9)) + BODY)
    assert "汉烂狙龚汉" in sr.read_events(path).items.text


def test_an_encoding_can_be_named(saved):
    path = saved(("user_id,item_id,behavior\n" + "иван,чай,buy").encode("cp1251"))
    with pytest.raises(InputError, match="--encoding"):
        sr.read_events(path)
    assert rows_of(sr.read_events(path, encoding="cp1251")) == [("иван", "чай", "buy")]


def test_every_row_is_accounted_for(saved):
    extra = (
        "\n,x,buy,1700000000\nann,,buy,1700000000\nann,x,buy,\nann,x,refund,1700000000\nTotal: 7\n"
    )
    reading = read(saved(CLEAN + BODY + extra), ReadOptions(drop=("refund",)))
    assert reading.dropped == {
        "empty": 1,
        "no user": 1,
        "no item": 2,
        "behaviour dropped on request": 1,
        "no time": 1,
        "duplicate": 7,
    }
    assert (reading.rows, len(reading.log)) == (20, 7)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no events"),
        (CLEAN + "a,b,c,buy,1700000000\n", "Line 9 has 5 fields"),
        (CLEAN + 'a,"b,buy,1700000000\n' + BODY, "quote"),
        (CLEAN + "a,2.10381E+18,buy,1700000000\n", "rounded by a spreadsheet"),
        ("who,what,did\nu1,i1,buy\nu2,i2,buy\n", "--user-column"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:60], "cut short"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\x81\x8d", "not text"),
    ],
)
def test_a_fault_is_named_with_its_file(saved, content, message):
    with pytest.raises(InputError, match=message):
        sr.read_events(saved(content))


ids = st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1, max_size=6).filter(
    lambda text: text == text.strip() and text.lower() not in NULLS
)
events = st.tuples(ids, ids, st.sampled_from(["view", "buy"]), st.integers(10**9, 2 * 10**9))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sets(events, min_size=1, max_size=8), st.sampled_from([",", ";", "\t"]))
def test_what_is_written_is_read_back(tmp_path_factory, rows, separator):
    rows = sorted(rows | {("a", "b", "buy", 10**9)})
    path = tmp_path_factory.mktemp("log") / "log.csv"
    pl.DataFrame(rows, schema=COLUMNS, orient="row").write_csv(path, separator=separator)
    log = sr.read_events(path)
    assert rows_of(log) == rows
    assert sr.read_events(log.to_frame()).fingerprint == log.fingerprint


def test_ids_with_one_hash_stay_apart(monkeypatch):
    hashes = Encoder._hashes
    monkeypatch.setattr(
        Encoder, "_hashes", lambda self, text: hashes(self, text) % (5 if self._seed < 2 else 2**62)
    )
    encoder, chunks = Encoder(), [[*"aba"], [str(n % 900) for n in range(2000)], [*"b7"]]
    for chunk in chunks:
        encoder.add(pl.Series(chunk))
    coded = encoder.finish()
    assert (coded.values[coded.codes].to_list(), len(coded.values)) == (
        [v for chunk in chunks for v in chunk],
        902,
    )
