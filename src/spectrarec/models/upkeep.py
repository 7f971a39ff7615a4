"""What changes a model between trainings: `update` and `forget`."""

import warnings
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Self

from spectrarec.data.changes import without_events
from spectrarec.data.events import EventLog
from spectrarec.data.forgotten import Forgotten
from spectrarec.data.ids import id_text
from spectrarec.data.products.changes import stock_changes
from spectrarec.errors import DataWarning, InputError
from spectrarec.models.contract import Change
from spectrarec.models.placements import Placements
from spectrarec.models.updating import Sizes, Update, needs_recount, reasons_to_retrain
from spectrarec.options import Options
from spectrarec.pipeline.request import as_list
from spectrarec.text import quoted
from spectrarec.threads import thread_limit
from spectrarec.training.run import torch_scope


class Upkeep[Config: Options](Placements[Config]):
    updated_at: str | None = None
    events_updated_at: str | None = None  # by the last update that held events
    stock_changes: Mapping[str, bool] = {}  # by item, since then
    trained_on: Sizes
    forgotten = Forgotten()
    _counted = 0  # the events that it had when its tables were last counted

    @property
    def events(self) -> EventLog:
        """The events that it was given: those of `log`, and those that show no interest."""
        return self.log.whole

    def update(self, events: Any = None, *, items: Any = None, threads: int | None = None) -> Self:
        """Take in new events and products without training again, and return the model.

        Args:
            events: More events, which are read as the model's own were. Those that it has
                already count once.
            items: A new catalogue; or only some products or columns, such as stock and prices.
            threads: The most threads to use.
        """
        with thread_limit(threads):
            self.apply(Update.of(self.events, self.forgotten, events, items))
        return self

    def apply(self, update: Update) -> None:
        if update.changed:
            if update.changes_events:
                self.events_updated_at, self.stock_changes = now(), {}
            else:
                self.stock_changes = {
                    **self.stock_changes,
                    **stock_changes(self.events, update.log),
                }
            self._follow(update.log, recount=needs_recount(self._counted, len(update.log)))
            self.updated_at = now()

    @property
    def retraining_due(self) -> list[str]:
        """Why updates are no longer enough; empty while they are."""
        return reasons_to_retrain(self.trained_on, self.events, self.horizon)

    def forget(self, users: Any) -> Self:
        """Remove people, and return the model. `save` then removes them from its folder too.

        Args:
            users: One id or several. Their linked anonymous ids, events and vectors go too, and
                no later update brings back what they did until now.
        """
        ids = [id_text(user) for user in as_list(users)]
        if unknown := [name for name in ids if name not in self.log.users]:
            message = f"The model has no events of {quoted(unknown)}, and will take no old ones."
            warnings.warn(message, DataWarning, stacklevel=2)
        self.leave_out(self.forgotten.adding(self.events, ids))
        return self

    def leave_out(self, forgotten: Forgotten) -> int:
        """Returns the number of events that this removes."""
        if (gone := forgotten.events_in(self.events)).any():
            log = without_events(self.events, gone)
            if not log.net.buyers.any():
                raise InputError("No purchase would be left. Delete the model's folder instead.")
            self._follow(log, recount=True)
        self.forgotten |= forgotten
        return int(gone.sum())

    def _follow(self, log: EventLog, recount: bool) -> None:
        users = log.users.positions_of(self.log.users)
        with torch_scope(self.device, self.answers_with_torch):
            self.carry_over(Change(log.net, users, recount))
        self._counted = len(log) if recount else self._counted


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
