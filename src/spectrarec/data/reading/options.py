"""What a user can tell the reader, where a file does not say it itself."""

import codecs
from typing import Literal, Self

from pydantic import field_validator, model_validator

from spectrarec.data.behaviors import BehaviorRules
from spectrarec.options import option

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "::": ":"}


class ReadOptions(BehaviorRules):
    target: str | None = option(
        None, "The behaviour to predict. By default, an unmistakable name for a purchase."
    )
    user_column: str | None = option(None, "The user column, by name or by position from 1.")
    item_column: str | None = option(None, "The item column, by name or position.")
    behavior_column: str | None = option(None, "The behaviour column, or `none`.")
    time_column: str | None = option(None, "The time column, or `none`.")
    rating_column: str | None = option(None, "A column of ratings, to take as behaviours.")
    order_column: str | None = option(None, "The column of order ids, or `none`.")
    quantity_column: str | None = option(None, "The quantity column, or `none`.")
    price_column: str | None = option(None, "The price column, or `none`.")
    status_column: str | None = option(None, "The column of order statuses, or `none`.")
    device_column: str | None = option(None, "The column of anonymous ids, or `none`.")
    header: Literal["auto", "yes", "no"] = option(
        "auto", "Whether the first row names the columns."
    )
    time_format: str | None = option(None, "How times are written, such as `%d/%m/%Y %H:%M`.")
    year: int | None = option(None, "The year, for dates that have none.", ge=1000, le=9999)
    row_order: bool = option(False, "Take the order of the rows as the time.")
    encoding: str | None = option(None, "The text encoding, such as `cp1251` or `shift_jis`.")
    separator: str | None = option(None, "The character between fields, or `tab` or `space`.")

    @property
    def rules(self) -> BehaviorRules:
        return BehaviorRules(**self.model_dump(include=set(BehaviorRules.model_fields)))

    def column_for(self, role: str) -> str | None:
        given: str | None = getattr(self, f"{role}_column", None)
        return given

    def likely_time_format(self) -> str | None:
        """One that is taken if it fits every time. It settles whether 03/04 is in March."""
        return None

    def expected_names(self) -> list[str]:
        """What a header may hold, beside the names that event logs have."""
        return []

    @field_validator(
        "target",
        *(f"{role}_column" for role in ("user", "item", "behavior", "time", "rating")),
        *(f"{role}_column" for role in ("order", "quantity", "price", "status", "device")),
        mode="before",
    )
    @classmethod
    def _take_numbers_as_text(cls, value: object) -> object:
        return str(value) if isinstance(value, int) else value

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        separator = _SEPARATOR_NAMES.get(separator or "", separator)
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise ValueError("it must be one ASCII character, `tab` or `space`")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "ascii")  # refuses a codec that is not for text
            return encoding and codecs.lookup(encoding).name.removesuffix("-sig")
        except LookupError:
            raise ValueError("there is no such encoding") from None

    @model_validator(mode="after")
    def _ordered_thresholds(self) -> Self:
        if (
            self.dislike_at is not None
            and self.like_at is not None
            and self.dislike_at >= self.like_at
        ):
            raise ValueError("dislike_at must be below like_at")
        return self
