"""The ways of holding purchases out, and their words. Every result names the one that it used."""

from typing import Final

from spectrarec.arrays import Mask
from spectrarec.data.events import EventLog
from spectrarec.text import quoted

COMING_DAYS: Final = "coming_days"  # one moment cuts the whole log
LIVE: Final = "live"  # each user is asked about just before a purchase
HELD_OUT: Final = "held_out"  # some purchases are taken out, and all else stays

_WORDS = {
    COMING_DAYS: "The lists were made at one moment, for the purchases that followed it.",
    LIVE: "Each list was made just after the user's last event before the purchase.",
    HELD_OUT: "The purchases were taken out of the log, and the user's other events stayed.",
}


def protocol_text(protocol: str) -> str:
    return _WORDS[protocol]


def exclusion_text(log: EventLog, excluded: Mask) -> str:
    """What the lists leave out. `excluded` is [feedback.names]."""
    names = quoted(name for name, out in zip(log.behaviors, excluded, strict=False) if out)
    if excluded[log.target_index]:
        return f"They leave out a user's items with {names}."
    return "Repeat purchases count" + (
        f", but items with {names} are left out." if excluded[: len(log.behaviors)].any() else "."
    )
