"""What a trained model can be asked: one method for each place in a shop."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import polars as pl

from spectrarec.data.horizon import horizon_for
from spectrarec.errors import InputError
from spectrarec.models import tables
from spectrarec.models.contract import Model
from spectrarec.options import Options
from spectrarec.pipeline.answer import answer
from spectrarec.pipeline.request import checked_count
from spectrarec.pipeline.shown import shown_columns, with_shown
from spectrarec.threads import thread_limit

if TYPE_CHECKING:
    from spectrarec.models.audience.model import Audience
    from spectrarec.models.together.model import Together


class Filters(TypedDict, total=False):
    allow: Any
    deny: Any
    where: str | Iterable[str] | None
    max_per: Mapping[str, int] | None
    include_out_of_stock: bool
    show: str | Iterable[str] | None


class UserOptions(Filters, total=False):
    events: Any
    exclude_seen: str | Iterable[str] | None
    at: str | float | date | None
    explain: bool


class Placements[Config: Options](Model[Config]):
    seed: int | None = None
    horizon: int | None = None  # in microseconds
    _together: Together | None = None
    _audience: Audience | None = None

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        events: Any = None,
        allow: Any = None,
        deny: Any = None,
        where: str | Iterable[str] | None = None,
        max_per: Mapping[str, int] | None = None,
        include_out_of_stock: bool = False,
        show: str | Iterable[str] | None = None,
        exclude_seen: str | Iterable[str] | None = None,
        at: str | float | date | None = None,
        explain: bool = False,
        threads: int | None = None,
    ) -> pl.DataFrame:
        """List the items that each user will buy next.

        Args:
            users: One id or several. By default, every known user and every user in `events`.
            k: The most items in a list.
            events: Fresh events of known users or of guests: a list of dicts with `item_id`,
                `behavior` and perhaps `user_id` and `timestamp`; or a table or a file.
            allow: List only these items.
            deny: Never list these items.
            where: Conditions on the catalogue's columns, such as "price<=20". Several `=` on one
                column mean any of them; otherwise all must hold.
            max_per: The most items in a list that may share a column's value, such as
                `{"category": 2}`.
            include_out_of_stock: List what the catalogue says is out of stock, too.
            show: Columns of the catalogue to add, such as "title".
            exclude_seen: The behaviours whose items are left out of a user's list, or "all" or
                "none". By default, as was chosen in `fit`.
            at: The moment of asking: a time, or "last-event" for each user's own latest event.
                By default, the newest event of the log or of the user's fresh events.
            explain: Add the column `reason`.
            threads: The most threads to use.

        Returns:
            A table of user_id, item_id, score, rank and source.
        """
        shown = shown_columns(self.log, show)
        ids, request = tables.request_for(
            self.log,
            users,
            k,
            events,
            allow=allow,
            deny=deny,
            where=where,
            max_per=max_per,
            include_out_of_stock=include_out_of_stock,
            exclude_seen=exclude_seen,
            at=at,
            explain=explain,
        )
        with thread_limit(threads):
            found = answer(self, request)
        return with_shown(found.to_frame(ids, self.log.items, explain), shown, found.lists.item)

    def similar(self, items: Any, k: int = 10, **options: Unpack[Filters]) -> pl.DataFrame:
        """List substitutes for each given item, as on a product page.

        Args:
            items: One id or several.
            k: The most items in a list.
            **options: `allow`, `deny`, `where`, `max_per`, `include_out_of_stock` and `show`,
                as for `recommend`.

        Returns:
            A table of item_id, similar_item_id, score and rank.
        """
        return tables.similar_table(self, items, k, **tables.checked("similar", options, Filters))

    def together(
        self,
        items: Any = None,
        k: int = 10,
        *,
        user: Any = None,
        carts: Any = None,
        **options: Unpack[UserOptions],
    ) -> pl.DataFrame:
        """List what completes a cart.

        Args:
            items: The ids in one cart.
            k: The most items in a list.
            user: Whose cart it is, to make the list personal.
            carts: In place of `items`: a table or a file of `cart_id`, `item_id` and perhaps
                `user_id`.
            **options: The other options of `recommend`.

        Returns:
            A table of item_id, score and rank; for `carts`, with cart_id first.
        """
        checked = tables.checked("together", options, UserOptions)
        return tables.together_table(self.cart_model, items, carts, user, k, **checked)

    def rerank(
        self, user: Any, items: Any, k: int | None = None, **options: Unpack[UserOptions]
    ) -> pl.DataFrame:
        """Order given items for a user, as on a search or category page.

        Every item comes back once: also a bought one, and at the end one that is out of stock or
        unknown. Only a filter that you give removes one, and a warning names it.

        Args:
            user: An id, or None for a guest.
            items: The ids to order.
            k: Keep only the first so many.
            **options: The other options of `recommend`.

        Returns:
            A table of user_id, item_id, score, rank and source.
        """
        return tables.rerank_table(
            self, user, items, k, **tables.checked("rerank", options, UserOptions)
        )

    def audience(self, items: Any = None, k: int | None = 1000) -> pl.DataFrame:
        """List the users who are likeliest to buy within the horizon, as for a campaign.

        Args:
            items: One id or several, of which any counts. By default, any purchase does.
            k: The most users, or None for all.

        Returns:
            A table of user_id, chance and rank.
        """
        wanted = None if items is None else tables.known_items(self.log, items)
        if wanted is not None and not len(wanted):
            raise InputError("No items were given. To ask who will buy at all, leave them out.")
        count = None if k is None else checked_count(k)
        return tables.audience_table(self.log, self.audience_model.chances(wanted), count)

    @property
    def cart_model(self) -> Together:
        """What answers `together`. Unless training has left one, it counts the orders now."""
        from spectrarec.models.together.model import Together

        if self._together is None or self._together.log is not self.log:
            self._together = Together(self)
        return self._together

    @property
    def audience_model(self) -> Audience:
        """What answers `audience`. Unless training has left one, it is learned now."""
        if self._audience is None or self._audience.log is not self.log:
            if not (self.log.timed and self.log.dated):
                raise InputError(
                    "`audience` gives the chance of buying within a time, so it needs a log "
                    "with timestamps."
                )
            from spectrarec.models.audience.trainer import audience_for  # it imports torch

            horizon = self.horizon or horizon_for(self.log)
            assert horizon is not None
            self._audience = audience_for(self.log, horizon, self.seed or 0)
        return self._audience
