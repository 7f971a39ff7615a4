"""Features of how active each user is, which say whether they will buy at all."""

import numpy as np

from spectrarec.arrays import Floats, Ints, Mask, run_starts
from spectrarec.data.events import EventLog

_HALF_LIVES = (0.25, 1, 4, 16)  # in horizons, as are all times here
_KINDS = ("purchase", "visit")
ACTIVITY_FEATURES = tuple(
    f"activity.{kind}.{name}"
    for kind in _KINDS
    for name in (
        *(f"rate.{half_life}" for half_life in _HALF_LIVES),
        *("count", "events", "since_last", "pause", "overdue", "share_of_horizons"),
    )
)
_HORIZONS = 8  # `share_of_horizons` looks back over so many


def activity_features(log: EventLog, horizon: int) -> Floats:
    """[features, users], as of the log's end."""
    present = log.history.time <= log.newest
    kinds = (_of_kind(log, horizon, keep) for keep in (present & log.is_target, present))
    features: Floats = np.log1p(np.concatenate([*kinds]), dtype=np.float32)
    return features


def _of_kind(log: EventLog, horizon: int, keep: Mask) -> Floats:
    user, time, users = log.history.row[keep], log.history.time[keep], len(log.users)

    def summed(rows: Ints, weights: Floats | Mask | None = None) -> Floats:
        return np.bincount(rows, weights, users).astype(np.float32)

    events, starts = summed(user), run_starts(user)
    starts[1:] |= np.diff(time) > log.visit_pause
    user, age = user[starts], (log.newest - time[starts]) / horizon
    count, first = summed(user), run_starts(user)
    since_first, since_last = summed(user, age * first), summed(user, age * np.roll(first, -1))
    pause = (since_first - since_last) / np.maximum(count - 1, 1)
    in_new_horizon = run_starts(user, age.astype(np.int64)) & (age < _HORIZONS)
    return np.stack(
        [
            *(
                10 * summed(user, np.exp2(-age / half_life)) / half_life
                for half_life in _HALF_LIVES
            ),
            *(count, events / np.maximum(count, 1), 10 * since_last, 10 * pause),
            (count > 1) * since_last / np.maximum(pause, 1e-3),
            summed(user, in_new_horizon) / np.minimum(since_first // 1 + 1, _HORIZONS),
        ]
    )
