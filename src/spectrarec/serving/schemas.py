"""Requests and responses, with every size bounded."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictFloat, StrictInt, StringConstraints

MAX_BODY_BYTES = 1 << 20
MAX_K = 1000
MAX_EVENTS = 1000
MAX_LISTED_ITEMS = 50_000

Text = Annotated[str, StringConstraints(strict=True, min_length=1, max_length=1024)]
Id = Text | StrictInt
Time = Annotated[
    Text | StrictInt | StrictFloat, Field(description="ISO 8601, or a number since 1970.")
]
Items = Annotated[list[Id], Field(max_length=MAX_LISTED_ITEMS)]


class Event(BaseModel):
    model_config = ConfigDict(extra="forbid")

    item_id: Id
    behavior: Text | StrictInt
    timestamp: Time | None = Field(
        default=None, description="Without one, the event has just happened."
    )


class RecommendBody(BaseModel):
    """Name a known user, describe a guest by their events, or do both."""

    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra={
            "examples": [
                {"user_id": "user-1", "k": 5},
                {"events": [{"item_id": "tea-3", "behavior": "view"}], "explain": True},
                {"user_id": "user-1", "exclude_seen": "all", "deny": ["tea-7"]},
            ]
        },
    )

    user_id: Id | None = None
    events: Annotated[list[Event], Field(max_length=MAX_EVENTS)] | None = Field(
        default=None, description="The visitor's latest events, oldest first."
    )
    k: StrictInt = Field(default=10, ge=1, le=MAX_K)
    allow: Items | None = Field(default=None, description="List only these items.")
    deny: Items | None = Field(default=None, description="Never list these items.")
    where: Text | Annotated[list[Text], Field(max_length=100)] | None = Field(
        default=None, description="Conditions on the catalogue's columns, such as `price<=20`."
    )
    max_per: (
        Annotated[dict[Text, Annotated[StrictInt, Field(ge=1)]], Field(max_length=10)] | None
    ) = Field(default=None, description="The most items that may share a value, by column.")
    include_out_of_stock: bool = Field(default=False, strict=True)
    show: Text | Annotated[list[Text], Field(max_length=50)] | None = Field(
        default=None, description="Columns of the catalogue to add to each item."
    )
    exclude_seen: Text | Annotated[list[Text], Field(max_length=100)] | None = Field(
        default=None,
        description="Behaviours whose items are left out, `all` or `none`. "
        "Default: the model's `exclude_seen`.",
    )
    at: Time | None = Field(default=None, description="The moment of asking, or `last-event`.")
    explain: bool = Field(default=False, strict=True)


class TogetherBody(RecommendBody):
    """A cart, and perhaps whose it is."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"items": ["tea-3"], "k": 5}]})

    items: Annotated[list[Id], Field(max_length=MAX_K)] = Field(description="What is in the cart.")


class RerankBody(RecommendBody):
    """Items to order. Only a filter that is given here removes one."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"user_id": "user-1", "items": ["tea-3", "tea-7"]}]}
    )

    items: Annotated[list[Id], Field(max_length=MAX_K)]
    k: StrictInt = Field(default=MAX_K, ge=1, le=MAX_K)


class SimilarQuery(BaseModel):
    """The filters of `RecommendBody`. Repeat a parameter to give several values."""

    k: int = Field(default=10, ge=1, le=MAX_K)
    allow: list[str] = Field(default=[], max_length=MAX_K)
    deny: list[str] = Field(default=[], max_length=MAX_K)
    where: list[Text] = Field(default=[], max_length=100)
    max_per: list[Text] = Field(default=[], max_length=10, description="Such as `brand=2`.")
    include_out_of_stock: bool = False
    show: list[Text] = Field(default=[], max_length=50)


class ListedItem(BaseModel):
    """With a field for each column in `show`."""

    item_id: Id
    score: float
    rank: int
    source: str = Field(description="`model`, `popular-fallback`, `out-of-stock` or `unknown`.")
    reason: str | None = None


class ListResponse(BaseModel):
    items: list[ListedItem]
    skipped_items: list[str] = Field(description="Items in `events` that the model has never seen.")
    unknown_items: list[str] = Field(
        description="The first 100 such in `items`, `allow` and `deny`."
    )
    removed_items: list[str] = Field(description="What the filters took out of a rerank.")
    skipped_behaviors: list[str] = Field(description="Behaviours in `events` that it cannot read.")
    model: str = Field(description="When the answering model was trained.")


class Problem(BaseModel):
    detail: str
    field: str | None = None


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Problem} for status in statuses}


class HTTPError(Exception):
    """A request that gets an error status."""

    def __init__(self, status: int, detail: str, field: str | None = None) -> None:
        self.status, self.problem = status, {"detail": detail, "field": field}
