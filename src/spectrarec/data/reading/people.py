"""One person, one history: logins, and the anonymous ids that stand in for them."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from spectrarec.arrays import Ints
from spectrarec.data.reading.coding import MISSING, Coded
from spectrarec.data.reading.columns import ANONYMOUS_ROLES

PLACEHOLDERS = ["NA", "0", "-1"]  # what exports write for a guest
_ORDERS_OF_A_PLACEHOLDER = 3  # times as many as any customer has


@dataclass(frozen=True, eq=False)
class People:
    user: Coded
    aliases: dict[str, str]  # the login of each linked anonymous id
    counts: dict[str, int]


def identify(columns: dict[str, Coded]) -> People:
    """An anonymous id's rows join its login, unless several logins share it."""
    stand_ins = {role: columns[role] for role in ANONYMOUS_ROLES if role in columns}
    login = _without_placeholders(columns["user"], stand_ins, columns.get("order"))
    aliases: dict[str, str] = {}
    counts = dict.fromkeys(("anonymous_ids", "linked", "shared", "joined_rows"), 0)
    user, unlinked = login, []
    for role, ids in stand_ins.items():
        own, logins = _pairs(ids, login)
        sharing = np.bincount(own, minlength=len(ids.values))
        owner = np.full(len(ids.values), MISSING, np.int32)
        owner[own] = logins
        owner[sharing != 1] = MISSING
        joined = np.where(user.missing, ids.by_value(owner, MISSING), user.codes)
        counts["anonymous_ids"] += len(ids.values)
        counts["linked"] += int((sharing == 1).sum())
        counts["shared"] += int((sharing > 1).sum())
        counts["joined_rows"] += int((joined != user.codes).sum())
        user = replace(user, codes=joined)
        if role != "session":  # nobody asks for a past session, and there are many
            linked = np.flatnonzero(sharing == 1)
            aliases |= zip(ids.values[linked], login.values[owner[linked]], strict=True)
        unlinked.append((role, ids))
    for role, ids in unlinked:
        user = user.or_else(_apart_from(user, ids.without(~user.missing), role))
    return People(user, aliases, counts)


def _without_placeholders(login: Coded, stand_ins: dict[str, Coded], order: Coded | None) -> Coded:
    """`NA` and `0` may be one real user, or all guests. The other ids and columns tell which."""
    doubtful = login.values.is_in(PLACEHOLDERS)
    if not doubtful.any():
        return login
    others = login.values.filter(~doubtful)
    guests = ["NA"] if stand_ins or (len(others) and others.str.contains(r"[\d@]").all()) else []
    if (visits := next(iter(stand_ins.values()), order)) is not None:
        counts = np.bincount(_pairs(login, visits)[0], minlength=len(login.values))
        most = counts[~doubtful.to_numpy()].max(initial=1) * (
            1 if stand_ins else _ORDERS_OF_A_PLACEHOLDER
        )
        guests += login.values.filter(doubtful & pl.Series(counts > most)).to_list()
    return login.map(lambda values: values.set(values.is_in(guests), None)) if guests else login


def _pairs(left: Coded, right: Coded) -> tuple[Ints, Ints]:
    """The distinct pairs of codes in the rows that have both."""
    both = ~left.missing & ~right.missing
    keys = (
        pl.Series(left.codes[both].astype(np.int64) << 32 | right.codes[both]).unique().to_numpy()
    )
    return keys >> 32, keys & 0xFFFFFFFF


def _apart_from(user: Coded, ids: Coded, role: str) -> Coded:
    """Session 77 is not the user 77, so an id that is in both columns gets its role as a prefix."""
    clashes = ids.values.is_in(user.values.filter(user.counts > 0).implode()) & pl.Series(
        ids.counts > 0
    )
    if not clashes.any():
        return ids
    return replace(
        ids, values=(f"{role}:" + ids.values).zip_with(clashes, ids.values), dtype=pl.String
    )
