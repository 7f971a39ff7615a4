from datetime import datetime

import polars as pl
import pytest

from spectrarec.data.reading.times import parse_moment, parse_times
from spectrarec.errors import DataWarning, InputError
from tests.support import log_of, rows_of

T = 1700000000  # 2023-11-14T22:13:20Z


def seconds(*values, **options):
    times, _ = parse_times(pl.Series(values), **options)
    return (times // 10**6).to_list()


@pytest.mark.parametrize(
    ("unit", "zeros"),
    [("seconds", 0), ("milliseconds", 3), ("microseconds", 6), ("nanoseconds", 9)],
)
def test_the_unit_is_found_and_reported(unit, zeros):
    for value in (T * 10**zeros, str(T * 10**zeros)):
        times, note = parse_times(pl.Series([value]))
        assert (times[0], note) == (T * 10**6, f"{unit} since 1970")
        assert parse_moment(value) == T * 10**6


@pytest.mark.parametrize(
    "spelling",
    [
        "2023-11-14T22:13:20Z",
        "2023-11-14 22:13:20",
        "2023-11-14 22:13:20 UTC",
        "2023-11-14T22:13:20.000123",
        "2023-11-15T00:13:20+02:00",
        "2023-11-14 17:13:20-0500",
        "2023-11-14 22:13:20+00",
        "2023/11/14 22:13:20",
        "11/14/2023 10:13:20 PM",
        "14/11/2023 22:13:20",
        "14.11.23 22:13:20",
        "14 Nov 2023 22:13:20",
        "November 14, 2023, 10:13:20 pm",
        "Tue, 14 Nov 2023 22:13:20 GMT",
        "20231114221320",
        "20231114T221320Z",
        " 1700000000.0 ",
        "1,700,000,000",
        "45244.92592593",
    ],
)
def test_usual_spellings(spelling):
    assert seconds(spelling) == [T]


def test_a_compact_date_is_not_seconds():
    assert seconds("20231114") == seconds(20231114) == [T - 80000]
    assert parse_moment("20231114") == (T - 80000) * 10**6


def test_spellings_may_be_mixed_and_missing():
    assert seconds("2023-11-14", "", "2023-11-14 22:13:20") == [T - 80000, None, T]


def test_one_clear_date_settles_the_order():
    assert seconds("01/02/2024", "13/02/2024") == seconds("2024-02-01", "2024-02-13")
    assert seconds("01/02/2024", "01/13/2024") == seconds("2024-01-02", "2024-01-13")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/02/2024 10:00"], "--time-format '%d/%m/%Y %H:%M' or --time-format '%m/%d/%Y %H:%M'"),
        (["13/02/2024", "02/13/2024"], "day first and some the month"),
        (["6-4", "6-14"], "no year.*--year"),
        (["2024-01-01", "yesterday"], "'yesterday' \\(row 2"),
        (["2024-02-30"], "not understood"),
        (["1.7E+09"], "rounded"),
    ],
)
def test_a_doubtful_time_names_its_fix(values, message):
    with pytest.raises(InputError, match=message):
        seconds(*values)


def test_the_options_settle_it():
    assert seconds("01/02/2024", spelling="%d/%m/%Y") == seconds("2024-02-01")
    assert seconds("6-4", "6-14", year=2014) == seconds("2014-06-04", "2014-06-14")


def test_mixed_units_are_converted_and_flagged():
    with pytest.warns(DataWarning, match="mixed with 1 in milliseconds"):
        log = log_of(f"u a buy {T}", f"u b buy {T}", f"u c buy {T}000")
    assert {row[3] for row in rows_of(log)} == {T}


def test_a_moment_without_a_zone_is_utc():
    assert parse_moment(datetime(2023, 11, 14, 22, 13, 20)) == T * 10**6
    with pytest.raises(InputError, match="not a clear time"):
        parse_moment("01/02/2024")
