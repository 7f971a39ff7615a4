"""The horizon: how far ahead "the coming days" reach."""

import re
from datetime import timedelta

import numpy as np

from spectrarec.data.counts import purchase_times, sampled_times
from spectrarec.data.events import EventLog
from spectrarec.data.histories import DAY, HOUR
from spectrarec.errors import InputError

_UNITS = {"h": HOUR, "d": DAY, "w": 7 * DAY}
_DAYS = np.array([1, 2, 3, 7, 14, 30, 60, 90, 180, 365])
_USUAL_DAYS = 14
# The purchases in the log's last horizon: enough to measure by, and most are left to learn from.
_LEAST_SHARE, _MOST_SHARE = 0.04, 0.2
_FEWEST_PURCHASES = 500


def horizon_for(log: EventLog, given: str | timedelta | None = None) -> int | None:
    """In microseconds: the horizon given, or one sized from the log. None without times."""
    if given is None:
        return _sized(log) if log.timed else None
    horizon, (oldest, newest) = _parsed(given), log.time_span
    if not (log.timed and log.dated):
        raise InputError("A horizon needs times, and this log has none. Leave it out.")
    if 2 * horizon > newest - oldest:
        raise InputError(
            f"The horizon is {duration_text(horizon)}, and the log covers only "
            f"{duration_text(newest - oldest)}. It can be at most half of that."
        )
    return horizon


def duration_text(duration: float) -> str:
    """Such as "14 days", in the largest unit of which there is about one or more."""
    units = (("day", DAY), ("hour", HOUR), ("minute", HOUR / 60))
    name, unit = next((each for each in units if duration >= 0.95 * each[1]), units[-1])
    count = max(round(duration / unit), 1)
    return f"{count:,} {name}{'s' * (count > 1)}"


def _parsed(given: str | timedelta) -> int:
    if isinstance(given, timedelta):
        horizon = given // timedelta(microseconds=1)
    else:
        found = re.fullmatch(
            r"(\d{1,9}(?:\.\d+)?) ?(h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?)", str(given).strip().lower()
        )
        horizon = int(float(found[1]) * _UNITS[found[2][0]]) if found else 0
    if horizon <= 0:
        raise InputError(
            f"The horizon must be a length of time like 14d, 2w or 12h, not {given!r}."
        )
    return horizon


def _sized(log: EventLog) -> int:
    """Two weeks; longer in a slow shop, and shorter in a short log."""
    times, step = sampled_times(log, purchase_times)
    ages = log.newest - times[times <= log.newest][::-1]
    within = ages.searchsorted(_DAYS * DAY)
    fits = (within <= _MOST_SHARE * len(ages)) & (log.newest - log.time_span[0] >= 2 * _DAYS * DAY)
    if not (fits.any() and log.dated):
        return max(int(ages[int(_MOST_SHARE / 2 * len(ages))]), 1) if len(ages) else 1
    enough = within >= max(_LEAST_SHARE * len(ages), _FEWEST_PURCHASES / step)
    good = _DAYS[fits & enough & (_DAYS >= _USUAL_DAYS)]
    return int(good[0] if len(good) else _DAYS[fits][-1]) * DAY
