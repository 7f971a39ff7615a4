"""A short reason for each listed item. A reason is a fact about the log, never a guess."""

from typing import Any

import numpy as np

from spectrarec.arrays import Mask
from spectrarec.data.behaviors import guess_target
from spectrarec.data.events import EventLog
from spectrarec.models.contract import Model
from spectrarec.ranking.pairs import Pairs, Shortlist
from spectrarec.ranking.query import Query
from spectrarec.ranking.topk import blocks

_PHRASES = {
    phrase: names.split(",")
    for phrase, names in {
        "viewed before": "view,views,pv,view_item,product viewed,product_view",
        "clicked before": "click,clicks,product clicked",
        "added to the cart": "cart,carts,addtocart,add_to_cart,product added",
        "on the wish list": "collect,fav,favorite,wishlist,add_to_wishlist",
        "liked before": "like",
    }.items()
}
_BEST_SELLER_SHARE = 0.05


def explain(model: Model[Any], query: Query, lists: Shortlist, fallback: Mask) -> list[str]:
    """The user's own strongest event on the item; or else what the model can say."""
    log = model.log
    pairs = Pairs.of(len(query), lists.row, lists.item)
    particular: list[str | None] = [None] * len(pairs)
    for rows in blocks(query, model.cells(query)):
        span = slice(pairs.offsets[rows[0]], pairs.offsets[rows[-1] + 1])
        inside = span.start + np.flatnonzero(np.isin(pairs.row[span], rows))
        block = Pairs.of(len(rows), np.searchsorted(rows, pairs.row[inside]), pairs.item[inside])
        for index, said in zip(inside, model.reasons(query.take(rows), block), strict=True):
            particular[index] = said

    past = query.past
    strongest = np.full(len(pairs) + 1, -1)
    np.maximum.at(strongest, pairs.find(past.row, past.item), past.behavior)
    phrases = [_phrase(log, name) for name in log.behaviors]
    leaders = log.best_sellers[: max(int(_BEST_SELLER_SHARE * len(log.items)), 1)]
    sells_best = np.isin(lists.item, leaders[log.buyers[leaders] > 0])

    def reason(pair: int, added: bool, leader: bool) -> str:
        if strongest[pair] >= 0:
            return phrases[int(strongest[pair])]
        general = "next by popularity" if added else "scored highly by the model"
        return particular[pair] or ("a best-seller" if leader else general)

    return list(map(reason, pairs.find(lists.row, lists.item), fallback, sells_best))


def is_purchase(log: EventLog) -> bool:
    return log.target != "like" and guess_target([log.target]) is not None


def _phrase(log: EventLog, behavior: str) -> str:
    if behavior == log.target and is_purchase(log):
        return "bought before"
    known = [phrase for phrase, names in _PHRASES.items() if behavior in names]
    return known[0] if known else f"an earlier {behavior!r} event"
