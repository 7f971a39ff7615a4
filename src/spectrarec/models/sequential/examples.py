"""Training examples. A label's input holds only events that are strictly earlier than it."""

from dataclasses import dataclass

import numpy as np

from spectrarec.arrays import (
    Floats,
    Ints,
    batches_within,
    offsets_of,
    positions_in_row,
    ranges,
    rows_of,
    run_starts,
)
from spectrarec.data.events import EventLog
from spectrarec.models.sequential.options import SequenceOptions
from spectrarec.models.sequential.windows import Windows

_LABELS_PER_CUT = 64
_ITEMS_PER_EVENT = 8  # at about this ratio, updating the items costs half as much as encoding


@dataclass(frozen=True, eq=False)
class Batch:
    windows: Windows
    users: Ints  # per window
    ends: Ints  # per window: the flat position in the log that follows it
    # Per label: the window and position to predict it from, and what it is.
    window: Ints
    position: Ints
    item: Ints
    behavior: Ints
    weight: Floats


class Examples:
    """A cut lies before each moment that holds a label. A window holds the inputs of its cuts."""

    def __init__(self, log: EventLog, options: SequenceOptions, size: int) -> None:
        self.log, self.options, self.size = log, options, size
        history = log.history
        self._purchases = history.select(log.is_target)
        self._purchases_until = offsets_of(log.is_target.astype(np.int64))
        self._labels = np.flatnonzero(log.is_target | (options.auxiliary_weight > 0))
        moments = np.flatnonzero(history.moment_starts)
        user = history.row[moments]
        first_label = np.searchsorted(self._labels, moments)
        in_moment = np.diff(first_label, append=len(self._labels))
        remaining = np.searchsorted(self._labels, history.offsets[user + 1]) - first_label
        usable = (in_moment > 0) & (moments > history.offsets[user])
        self._cuts, user = moments[usable], user[usable]
        self._in_moment = np.minimum(in_moment[usable], _LABELS_PER_CUT)
        # The last labels of a crowded moment are kept, because targets sort last.
        self._first_label = (first_label + in_moment)[usable] - self._in_moment
        later = np.minimum((remaining - in_moment)[usable], options.lookahead - self._in_moment)
        self._label_counts = self._in_moment + np.maximum(later, 0)

        if options.all_positions:
            last_cut = self._cuts[np.searchsorted(user, user, "right") - 1]
            starts = run_starts(user, (last_cut - self._cuts) // size)
        else:
            starts = np.ones(len(user), bool)
        self._first_cut = np.append(np.flatnonzero(starts), len(user))
        self._users = user[starts]
        self._ends = self._cuts[self._first_cut[1:] - 1]
        self._lengths = np.minimum(self._ends - history.offsets[self._users], size)

    def __len__(self) -> int:
        return len(self._ends)

    def epoch(self, rng: np.random.Generator) -> list[Ints]:
        """Batches of windows. A batch's are of similar length, so that little is padding."""
        chosen: Ints = rng.permutation(len(self))
        if self.options.windows_per_user:
            chosen = chosen[np.argsort(self._users[chosen], kind="stable")]
            chosen = chosen[positions_in_row(self._users[chosen]) < self.options.windows_per_user]
            chosen = rng.permutation(chosen)
        # Every step updates all item vectors, so a large catalogue joins several batches into one.
        events = self.options.batch_size * (1 if self.options.all_positions else self.size)
        joined = max(len(self.log.items) // (_ITEMS_PER_EVENT * events), 1)
        size, most = joined * self.options.batch_size, self.options.most_steps
        chosen = chosen[np.argsort(self._lengths[chosen], kind="stable")]
        cost = self._lengths[chosen] if self.options.all_positions else np.ones_like(chosen)
        parts = batches_within(cost, size)
        batches = [chosen[parts[index]] for index in rng.permutation(len(parts))]
        return batches[: most and -(-most // joined)]

    def batch(self, chosen: Ints) -> Batch:
        history, ends = self.log.history, self._ends[chosen]
        windows = Windows.before(history, ends, self._lengths[chosen], self.options, self.size)
        cut_counts = self._first_cut[chosen + 1] - self._first_cut[chosen]
        cuts = ranges(self._first_cut[chosen], cut_counts)
        counts = self._label_counts[cuts]
        cut, window = np.repeat(cuts, counts), np.repeat(rows_of(cut_counts), counts)
        label = ranges(self._first_label[cuts], counts)
        beyond = np.maximum(label - self._first_label[cut] - self._in_moment[cut] + 1, 0)
        event = self._labels[label]
        weight = np.where(self.log.is_target[event], 1, self.options.auxiliary_weight) / (
            1 + beyond
        )
        return Batch(
            windows,
            self._users[chosen],
            ends,
            window,
            windows.last[window] - (ends[window] - self._cuts[cut]),
            history.item[event],
            history.behavior[event],
            weight.astype(np.float32),
        )

    def purchases_before(self, users: Ints, ends: Ints) -> Windows:
        """The target view of some windows: the user's newest target events before each end."""
        stops = self._purchases_until[ends]
        lengths = np.minimum(stops - self._purchases.offsets[users], self.size)
        return Windows.before(self._purchases, stops, lengths, self.options, self.size)
