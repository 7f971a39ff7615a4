"""Which of a model's behaviours a later event's stands for."""

from spectrarec.data.behaviors import kind_of
from spectrarec.data.events import EventLog
from spectrarec.data.ids import UNKNOWN

_NEAREST_KIND: dict[str | None, str] = {"click": "view", "wishlist": "cart"}


def behavior_position(log: EventLog, name: str) -> int:
    """In `feedback.names`: that of the name, or else of a behaviour of its kind; or UNKNOWN."""
    known, feedback = name if name in log.behaviors else log.known_name(name), log.feedback
    if known in feedback.names:
        return feedback.names.index(known)
    kind = known and kind_of(known)
    if kind == "buy" and kind_of(log.target) not in ("buy", None):
        return UNKNOWN
    same = (k for k in (kind, _NEAREST_KIND.get(kind)) if k and k in feedback.kinds)
    return next(map(feedback.kinds.index, same), UNKNOWN)


def warns_if_skipped(log: EventLog, name: str) -> bool:
    """An impression, or what is to be dropped, is meant to count for nothing."""
    known = log.known_name(name)
    return known is not None and kind_of(known) != "impression"
