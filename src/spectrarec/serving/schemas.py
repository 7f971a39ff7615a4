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
    exclude_seen: Text | Annotated[list[Text], Field(max_length=100)] | None = Field(
        default=None,
        description="Behaviours whose items are left out, `all` or `none`. "
        "Default: the model's `exclude_seen`.",
    )
    at: Time | None = Field(default=None, description="The moment of asking, or `last-event`.")
    explain: bool = Field(default=False, strict=True)


class ListedItem(BaseModel):
    item_id: Id
    score: float
    rank: int
    source: str = Field(description="`model`, or `popular-fallback`.")
    reason: str | None = None


class ListResponse(BaseModel):
    items: list[ListedItem]
    skipped_items: list[str] = Field(description="Items in `events` that the model has never seen.")
    unknown_items: list[str] = Field(description="The first 100 such items in `allow` and `deny`.")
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
