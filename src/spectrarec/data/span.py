"""When a log starts and ends, whatever a few wrong clocks say."""

import numpy as np

from spectrarec.arrays import Ints
from spectrarec.data.histories import DAY

_TAIL = 0.1  # of the events, at each end: where wrong times are looked for
_ABSURD_SPANS = 3
_STRAY_PAUSE = 30 * DAY
_STRAY_PAUSES = 5
_STRAY_SHARE = 0.01


def plausible_span(times: Ints) -> tuple[int, int]:
    """The oldest and the newest of the times, without outliers."""
    if not len(times):
        return 0, 0
    sample = times[:: len(times) // 100_000 + 1]
    low, high = np.quantile(sample, [_TAIL, 1 - _TAIL], method="nearest").tolist()
    oldest = -_end(-np.sort(times[times <= low])[::-1], high - low, len(times))
    return oldest, _end(np.sort(times[times >= high]), high - low, len(times))


def _end(tail: Ints, span: int, events: int) -> int:
    """The last time of the ascending `tail` before a pause that only a wrong clock explains.

    That is a pause far longer than the log. Or it is one of a month, far longer than those before
    it, after which come too few events for a shop that has opened again.
    """
    pauses = np.diff(tail)
    absurd = _ABSURD_SPANS * span or np.inf
    few = max(min(_STRAY_SHARE, DAY / (2 * span + 1)) * events, 1)
    for n in np.flatnonzero(pauses > min(absurd, _STRAY_PAUSE)).tolist():
        usual = max(pauses[:n].max(initial=0), span / events)
        stray = len(pauses) - n <= few and pauses[n] > _STRAY_PAUSES * usual
        if pauses[n] > absurd or stray:
            return int(tail[n])
    return int(tail[-1])
