"""Times in every usual spelling, as microseconds since 1970 in UTC."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl

from spectrarec.data.histories import DAY, SECOND
from spectrarec.data.reading.coding import ROUNDED, without_nulls
from spectrarec.errors import InputError

_NANOSECONDS = {"seconds": 10**9, "milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}
_PLAUSIBLE_SECONDS = (631_152_000, 4_102_444_800)  # 1990 to 2100
_SPREADSHEET_DAYS = (32_874, 73_051)  # the same years
_SPREADSHEET_1970 = 25_569
_LIMIT = 2**60
_YEAR_1000 = -30_610_224_000 * SECOND
_SHAPE = re.compile(
    r"""(?P<weekday>(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*)?(?P<gap>,?\ )?
    (?P<date>\d{8}|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}\.?[-\ ][a-z]{3,9}[-\ ,]+\d{2,4}
        |[a-z]{3,9}\ \d{1,2},?\ \d{4})
    (?:(?P<between>T|,?\ +|\ at\ )(?P<clock>\d{1,2}(?::\d{2}){0,2}|\d{6})(?P<fraction>\.\d+)?
        (?P<half>\ ?[AP]M)?(?P<zone>\ ?(?:Z|UTC|GMT)?)(?P<offset>[-+]\d{2}(?::?\d{2})?)?)?""",
    re.VERBOSE | re.IGNORECASE,
)
_TWO_NUMBERS = r"^(\d{1,2})[-/.](\d{1,2})[-/.]"
_NO_YEAR = r"^(\d{1,2})([-/])(\d{1,2})($|[ T])"


def parse_times(
    column: pl.Series,
    spelling: str | None = None,
    year: int | None = None,
    likely: str | None = None,
) -> tuple[pl.Series, str]:
    """The times, null where there is none, and a note on how they were read."""
    if isinstance(column.dtype, pl.Datetime | pl.Date):
        return column.dt.epoch("us"), "dates"
    if likely and not spelling:
        with suppress(InputError):
            return parse_times(column, likely, year)
    if column.dtype.is_numeric() and not spelling:
        return _from_numbers(
            column if column.dtype.is_integer() else column.cast(pl.Float64).fill_nan(None)
        )
    text = column.cast(pl.String)
    text = _tidy(text)
    if text.is_null().all():
        return text.cast(pl.Int64), "empty"
    if spelling:
        return _as_spelled(text, spelling, year), f"times like {spelling}"
    if text.drop_nulls().head(100).str.contains(r"^-?[\d,. ]+([eE]\+?\d+)?$").all():
        numbers = _numbers(text)
        if numbers.null_count() == text.null_count():
            return _from_numbers(numbers)
    return _from_text(text, year)


def parse_moment(moment: str | float | date) -> int:
    """One time in a request: ISO 8601, or a number since 1970 in any unit."""
    text = moment.isoformat() if isinstance(moment, date) else str(moment).strip()
    text = re.sub(r"^(20\d{6})(\d{6})$", r"\1T\2", text)
    if re.fullmatch(r"(?!(19|20)\d{6}$)\d{1,19}(\.\d+)?", text, re.ASCII):
        return min(int(Decimal(text) * _NANOSECONDS[_unit_of(float(text))] / 1000), _LIMIT)
    try:
        parsed = datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        raise InputError(
            f"{text[:40]!r} is not a clear time. Write it like 2024-03-31T18:00:00Z, "
            "or in seconds since 1970."
        ) from None
    aware = parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)
    return (aware - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)


def looks_like_times(column: pl.Series, numbers: bool) -> bool:
    """For a column whose name does not tell. Plain numbers count only if `numbers` is set."""
    text = _tidy(column.cast(pl.String, strict=False))
    values = text.drop_nulls().head(200).to_list()

    def is_time(value: str) -> bool:
        if not re.fullmatch(r"\d+(\.\d+)?", value):
            return bool(_SHAPE.fullmatch(value))
        return numbers and any(_is_plausible(float(value), unit) for unit in _NANOSECONDS)

    return bool(values) and sum(map(is_time, values)) > 0.9 * len(values)


def _tidy(text: pl.Series) -> pl.Series:
    """Newer systems write a narrow space before AM and PM."""
    return without_nulls(text.str.replace_all("[\u202f\xa0]", " "))


def _unit_of(value: float) -> str:
    """The largest unit in which the value falls before about the year 5000."""
    return next((u for u, ns in _NANOSECONDS.items() if abs(value) * ns < 1e20), "nanoseconds")


def _is_plausible(value: float, unit: str) -> bool:
    return _PLAUSIBLE_SECONDS[0] <= value * _NANOSECONDS[unit] / 1e9 < _PLAUSIBLE_SECONDS[1]


def _numbers(text: pl.Series) -> pl.Series:
    rounded = text.filter(text.str.contains(ROUNDED))
    if len(rounded):
        raise InputError(
            f"Times such as {rounded[0]!r} were rounded by a spreadsheet. Export the file again "
            "with that column formatted as a whole number."
        )
    grouped = text.str.contains(r"^\d{1,3}([,. ]\d{3}){2,}$")
    text = text.str.replace_all(r"[,. ]", "").zip_with(grouped, text.str.replace(",", "."))
    whole = text.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == text.null_count() else text.cast(pl.Float64, strict=False)


def _from_numbers(numbers: pl.Series) -> tuple[pl.Series, str]:
    """The median tells the unit, so a few absurd values cannot."""
    sample = numbers.drop_nulls().gather_every(len(numbers) // 10_000 + 1).cast(pl.Float64)
    if sample.is_empty():
        return numbers.cast(pl.Int64), "empty"
    median = float(np.median(sample.to_numpy()))
    for spelling, scale in (("%Y%m%d", 1), ("%Y%m%d%H%M%S", 10**6)):
        if 19_700_101 * scale <= median < 21_000_101 * scale:
            text = numbers.cast(pl.Int64, strict=False).cast(pl.String)
            if _strptime(text, spelling).count() > 0.9 * text.count():
                return _as_spelled(text, spelling, None), f"times like {spelling}"
    if (
        _SPREADSHEET_DAYS[0] <= median < _SPREADSHEET_DAYS[1]
        and sample.is_between(*_SPREADSHEET_DAYS).all()
    ):
        seconds = ((numbers.cast(pl.Float64) - _SPREADSHEET_1970) * (DAY // SECOND)).round()
        return _scaled(seconds, "seconds"), "spreadsheet day numbers"
    usual = _unit_of(median)
    note, ends = f"{usual} since 1970", (numbers.min(), numbers.max())
    plausible = all(_is_plausible(float(end), usual) for end in ends)  # type: ignore[arg-type]
    if plausible and numbers.dtype == pl.Int64 and usual != "nanoseconds":
        return numbers * (_NANOSECONDS[usual] // 1000), note
    times = _scaled(numbers, usual)
    if not plausible:
        for unit, nanoseconds in _NANOSECONDS.items():
            fits = (numbers.cast(pl.Float64) * (nanoseconds / 1e9)).is_between(*_PLAUSIBLE_SECONDS)
            if unit != usual and fits.any():
                times = _scaled(numbers, unit).zip_with(fits, times)
                note += f", mixed with {fits.sum():,} in {unit}"
    return times, note


def _scaled(numbers: pl.Series, unit: str) -> pl.Series:
    if unit == "nanoseconds":
        return (numbers // 1000).clip(-_LIMIT, _LIMIT).cast(pl.Int64)
    factor = _NANOSECONDS[unit] // 1000
    wide = numbers if numbers.dtype == pl.Float64 else numbers.cast(pl.Int64, strict=False)
    scaled = pl.lit(wide).clip(-_LIMIT // factor, _LIMIT // factor) * factor
    return pl.select(scaled.round().cast(pl.Int64)).to_series()


def _from_text(text: pl.Series, year: int | None) -> tuple[pl.Series, str]:
    """Work out the spelling of the first time not yet read, until none is left."""
    first = text.drop_nulls()[0]
    if re.match(_NO_YEAR, first):
        if year is None:
            raise InputError(f"Times such as {first!r} have no year. Give it with --year.")
        text = text.str.replace(_NO_YEAR, f"${{1}}${{2}}${{3}}${{2}}{year}${{4}}")
    times, left, used = pl.zeros(len(text), pl.Int64, eager=True).clear(len(text)), text, []
    while left.count():
        example = left.drop_nulls()[0]
        spelling = _spelling(example, text)
        if spelling is None or spelling in used:
            row = left.is_not_null().arg_true()[0] + 1
            raise InputError(
                f"The time {example[:40]!r} (row {row} of the data) is "
                "not understood. Correct it, say how times are written with --time-format, "
                "or name another --time-column."
            )
        used.append(spelling)
        times = times.fill_null(_strptime(left, spelling))
        left = text.clear(len(text)).zip_with(times.is_not_null(), text)
    return times, f"times like {used[0]}"


def _spelling(example: str, column: pl.Series) -> str | None:
    shape = _SHAPE.fullmatch(example)
    if shape is None:
        return None
    part = {name: value or "" for name, value in shape.groupdict().items()}
    day = part["date"]
    if re.fullmatch(r"\d\d-\d\d-\d\d", day):
        raise InputError(
            f"It is not clear which number is the year in {example!r}. "
            "Give --time-format, such as '%y-%m-%d' or '%d-%m-%y'."
        )
    if day.isdigit():
        fields = iter(["%Y%m%d"])
    elif re.search("[a-zA-Z]", day):
        fields = iter(["%d", "%B", "%Y"] if day[0].isdigit() else ["%B", "%d", "%Y"])
    else:
        order = (
            "Ymd" if day[:4].isdigit() else "dmY" if _day_comes_first(example, column) else "mdY"
        )
        fields = (f"%{letter}" for letter in order)
    spelled = re.sub(r"\w+", lambda _: next(fields), day)
    if spelled.endswith("%Y") and not day[-4:].isdigit():
        spelled = spelled[:-1] + "y"
    if part["weekday"]:
        spelled = "%A" + part["gap"] + spelled
    if part["clock"]:
        clock = ["%I" if part["half"] else "%H", "%M", "%S"]
        spelled += part["between"]
        spelled += (
            "".join(clock)
            if len(part["clock"]) == 6
            else ":".join(clock[: part["clock"].count(":") + 1])
        )
        spelled += "%.f" * bool(part["fraction"]) + re.sub(r"\w+", "%p", part["half"])
        spelled += part["zone"] + "%#z" * bool(part["offset"])
    return spelled


def _day_comes_first(example: str, column: pl.Series) -> bool:
    leading = column.str.extract_groups(_TWO_NUMBERS).struct.unnest().cast(pl.Int8).drop_nulls()
    first, second = leading.get_columns()
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if day_first and month_first:
        raise InputError("Some dates have the day first and some the month. Write them in one way.")
    # Dates with dots have the day first wherever they are used.
    if day_first or month_first or (first == second).all() or re.match(r"\d+\.", example):
        return not month_first
    ways = [_spelling(example, pl.Series([hint])) for hint in ("13/1/", "1/13/")]
    raise InputError(
        f"It is not clear whether the day or the month comes first in {example!r}. "
        f"Give --time-format '{ways[0]}' or --time-format '{ways[1]}'."
    )


def _as_spelled(text: pl.Series, spelling: str, year: int | None) -> pl.Series:
    if re.search("%[YyFDsc+]", spelling):
        times = _strptime(text, spelling)
    elif year is not None:
        times = _strptime(f"{year} " + text, f"%Y {spelling}")
    else:
        raise InputError(f"The time format {spelling!r} has no year. Give it with --year.")
    unread = text.filter(times.is_null() & text.is_not_null())
    if len(unread):
        raise InputError(f"The time {unread[0][:40]!r} does not fit the time format {spelling!r}.")
    return times


def _strptime(text: pl.Series, spelling: str) -> pl.Series:
    if re.search("%[HI]", spelling) and "%M" not in spelling:  # Polars wants minutes with hours
        text, spelling = text + " 00", spelling + " %M"
    try:
        times = text.str.to_datetime(spelling, time_unit="us", strict=False).dt.epoch("us")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The time format {spelling!r} cannot be used: {error}") from None
    # %Y also takes one or two digits, which would be a day or a month misread.
    return times.clear(len(times)).zip_with((times < _YEAR_1000).fill_null(False), times)
