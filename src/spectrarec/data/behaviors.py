"""What a log's behaviour names mean."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from pydantic import field_validator

from spectrarec.errors import InputError
from spectrarec.options import Options, option
from spectrarec.text import quoted

# The names that are understood, by kind. Names of one kind are still never merged.
_NAMES = {
    "buy": "buy,buys,bought,purchase,purchases,purchased,order,orders,ordered,transaction,"
    "transactions,order completed,order_completed,kauf",
    "refund": "refund,refunds,refunded,return,returns,returned,order refunded,order_refunded",
    "view": "view,views,viewed,pv,view_item,product viewed,product_view,pageview,pageviews",
    "click": "click,clicks,clicked,product clicked",
    "cart": "cart,carts,carted,addtocart,add_to_cart,added_to_cart,product added",
    "wishlist": "collect,fav,favorite,favorites,favourite,wishlist,add_to_wishlist",
    "like": "like,likes,liked",
    "neutral": "neutral",
    "dislike": "dislike,dislikes,disliked",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split(",")}
# Kinds that go by many names. These are searched for in a name's letters, without its separators.
_PATTERNS = {
    "dislike": "^dislik|notinterest|uninterest|thumbs?down|downvot|^hid(e|den)|^dismiss|^reject",
    "refund": "refund|chargeback|^(order|item|product)?return(s|ed)?(item|product)?$|"
    "^(order|purchase)cancel|^cancel+(ed|ation)?(order|purchase)?$",
    "removal": "remov|delet|^un(cart|fav|wish|collect|lik|sav)",
    "impression": "impression|^impr?$|itemlist|listview|viewlist|viewpromotion|promotionview|"
    "searchresults|^expos|^shown$|^displayed$",
}
RATING_NAMES = ("dislike", "neutral", "like")
REFUND = "refund"


@lru_cache(maxsize=1024)
def kind_of(name: str) -> str | None:
    """The kind of a cleaned behaviour name, such as "buy" for `purchase`."""
    letters = re.sub(r"[\s_-]", "", name)
    matching = (kind for kind, pattern in _PATTERNS.items() if re.search(pattern, letters))
    return _KINDS.get(name) or _KINDS.get(letters) or next(matching, None)


def kind_in(label: str) -> str | None:
    """The one kind that a file's or column's name has, as in `is_clicked` or `views_2024`."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", label).lower())
    kinds = {_KINDS[word] for word in words if word in _KINDS}
    return kinds.pop() if len(kinds) == 1 and not {"remove", "removed", "not"} & {*words} else None


def clean_name(name: object) -> str:
    """`Purchase` and `purchase ` are one behaviour."""
    return re.sub(r"\s+", " ", unicodedata.normalize("NFKC", str(name))).strip().lower()


class BehaviorRules(Options):
    """How names and ratings become behaviours. A model applies them to later events too."""

    rename: dict[str, str] = option({}, "New names. Two behaviours with one name are merged.")
    drop: tuple[str, ...] = option((), "Behaviours to leave out.")
    drop_item: tuple[str, ...] = option((), "Items to leave out, such as postage.")
    cancelled: tuple[str, ...] = option((), "More order statuses that are not purchases.")
    dislike_at: float | None = option(None, "Ratings up to this are `dislike`. By default, 2 of 5.")
    like_at: float | None = option(None, "Ratings from this up are `like`. By default, 4 of 5.")
    zero_rating: Literal["ask", "unrated", "lowest"] = option(
        "ask", "What a rating of 0 means. `unrated` makes it `neutral`."
    )

    @field_validator("rename")
    @classmethod
    def _clean_renames(cls, rename: dict[str, str]) -> dict[str, str]:
        return {clean_name(old): clean_name(new) for old, new in rename.items()}

    @field_validator("drop", "cancelled")
    @classmethod
    def _clean_drops(cls, drop: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(clean_name, drop))

    def then(self, later: BehaviorRules) -> BehaviorRules:
        """These rules, followed by others."""
        rename = later.rename | {
            old: later.rename.get(new, new) for old, new in self.rename.items()
        }
        drop = (
            *self.drop,
            *later.drop,
            *(old for old, new in self.rename.items() if new in later.drop),
        )
        items = (*self.drop_item, *later.drop_item)
        return self.model_copy(update={"rename": rename, "drop": drop, "drop_item": items})

    def apply(self, name: object) -> str | None:
        """The behaviour that a name in a file stands for; None if it is dropped."""
        cleaned = clean_name(name)
        renamed = self.rename.get(cleaned, cleaned)
        return None if cleaned in self.drop or renamed in self.drop else renamed


def guess_target(names: Sequence[str]) -> str | None:
    """The behaviour to predict, if the names leave no doubt."""
    if "like" in names and set(names) <= set(RATING_NAMES):
        return "like"
    purchases = [name for name in names if kind_of(name) == "buy"]
    return purchases[0] if len(purchases) == 1 else None


def require_behaviors(wanted: Sequence[str], known: Sequence[str], role: str) -> None:
    unknown = [name for name in wanted if name not in known]
    if unknown:
        raise InputError(
            f"{role} names {quoted(unknown)}, but the behaviours are {quoted(known, 30)}."
        )
