"""What a log's behaviour names mean."""

import re
import unicodedata
from collections.abc import Sequence

from pydantic import field_validator

from spectrarec.errors import InputError, listing
from spectrarec.options import Options, option

_PURCHASE_NAMES = frozenset(
    {"buy", "buys", "bought", "purchase", "purchases", "purchased", "order", "orders"}
    | {"transaction", "transactions", "order completed", "order_completed"}
)
RATING_NAMES = ("dislike", "neutral", "like")


def clean_name(name: object) -> str:
    """`Purchase` and `purchase ` are one behaviour."""
    return re.sub(r"\s+", " ", unicodedata.normalize("NFKC", str(name))).strip().lower()


class BehaviorRules(Options):
    """How names and ratings become behaviours. A model applies them to later events too."""

    rename: dict[str, str] = option({}, "New names. Two behaviours with one name are merged.")
    drop: tuple[str, ...] = option((), "Behaviours to leave out.")
    dislike_at: float = option(2.0, "Ratings up to this are `dislike`.")
    like_at: float = option(4.0, "Ratings from this up are `like`; the rest are `neutral`.")

    @field_validator("rename")
    @classmethod
    def _clean_renames(cls, rename: dict[str, str]) -> dict[str, str]:
        return {clean_name(old): clean_name(new) for old, new in rename.items()}

    @field_validator("drop")
    @classmethod
    def _clean_drops(cls, drop: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(clean_name, drop))

    def then(self, later: "BehaviorRules") -> "BehaviorRules":
        """These rules, followed by others."""
        rename = later.rename | {
            old: later.rename.get(new, new) for old, new in self.rename.items()
        }
        drop = (
            *self.drop,
            *later.drop,
            *(old for old, new in self.rename.items() if new in later.drop),
        )
        return self.model_copy(update={"rename": rename, "drop": drop})

    def apply(self, name: object) -> str | None:
        """The behaviour that a name in a file stands for; None if it is dropped."""
        cleaned = clean_name(name)
        renamed = self.rename.get(cleaned, cleaned)
        return None if cleaned in self.drop or renamed in self.drop else renamed


def guess_target(names: Sequence[str]) -> str | None:
    """The behaviour to predict, if the names leave no doubt."""
    if "like" in names and set(names) <= set(RATING_NAMES):
        return "like"
    purchases = [name for name in names if name in _PURCHASE_NAMES]
    return purchases[0] if len(purchases) == 1 else None


def require_behaviors(wanted: Sequence[str], known: Sequence[str], role: str) -> None:
    unknown = [name for name in wanted if name not in known]
    if unknown:
        raise InputError(
            f"{role} names {listing(unknown)}, but the behaviours are {listing(known, 30)}."
        )
