"""A log as sparse matrices of users by items."""

from typing import TYPE_CHECKING

import numpy as np

from spectrarec.arrays import distinct, offsets_of
from spectrarec.data.events import EventLog

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def interactions(log: EventLog, *behaviors: int) -> csr_array:
    """Users by items: 1 where the pair has any of the behaviours, or any at all."""
    from scipy.sparse import csr_array  # a service that never needs SciPy does not load it

    keep = np.isin(log.history.behavior, behaviors) if behaviors else slice(None)
    user, item = np.divmod(distinct(log.pair_keys(keep)), len(log.items))
    offsets = offsets_of(np.bincount(user, minlength=len(log.users)))
    return csr_array(
        (np.ones(len(item), np.float32), item.astype(np.int32), offsets.astype(np.int32)),
        shape=(len(log.users), len(log.items)),
    )


def by_behavior(log: EventLog) -> list[csr_array]:
    return [interactions(log, behavior) for behavior in range(len(log.behaviors))]
