"""The routes."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import to_json

from spectrarec.serving.answers import answer_similar
from spectrarec.serving.batcher import Batcher
from spectrarec.serving.holder import ModelHolder
from spectrarec.serving.lookup import search_items, user_history
from spectrarec.serving.metrics import exposition, record_lists
from spectrarec.serving.middleware import ASSETS, PREVIEW, AdmissionMiddleware, json_response
from spectrarec.serving.routing import BodyOnlyRoute, require_known_parameters
from spectrarec.serving.schemas import (
    MAX_K,
    ListResponse,
    RecommendBody,
    RerankBody,
    SimilarQuery,
    TogetherBody,
    problems,
)
from spectrarec.version import __version__

K = Annotated[int, Query(ge=1, le=MAX_K)]
_USUAL = problems(401, 413, 422, 503)
_PAGES = Path(__file__).with_name("preview")
_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"


def create_app(
    folder: str | Path,
    *,
    api_key: str | None = None,
    max_pending: int = 256,
    device: str = "auto",
    any_host: bool = False,
    copies: str | None = None,
) -> FastAPI:
    """An ASGI app that serves the model in `folder`, and follows that folder.

    On loopback and with no key it answers only to a local name, unless `any_host` is set.
    Processes that are given the same private folder in `copies` hold the model only once.
    """
    holder = ModelHolder(Path(folder), device, Path(copies) if copies else None)
    batcher = Batcher(holder)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        watcher = asyncio.create_task(holder.watch())
        yield
        watcher.cancel()
        batcher.close()

    # The same as FastAPI, but its /docs page loads nothing from elsewhere.
    app = FastAPIOffline(
        title="spectrarec",
        version=__version__,
        lifespan=lifespan,
        redoc_url=None,
        static_url=ASSETS,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.holder = holder
    app.add_middleware(
        AdmissionMiddleware, api_key=api_key, max_pending=max_pending, any_host=any_host
    )
    app.add_exception_handler(RequestValidationError, _name_the_field)

    async def recommend(body: RecommendBody | None = None) -> Response:
        """A list for a known user, for a guest, or for a known user with fresh events."""
        return _list_response(await batcher.answer(body or RecommendBody()))

    async def together(body: TogetherBody) -> Response:
        """What completes a cart."""
        return _list_response(await batcher.answer(body))

    async def rerank(body: RerankBody) -> Response:
        """The given items, each once, in the best order for a user."""
        return _list_response(await batcher.answer(body))

    for endpoint in (recommend, together, rerank):
        app.router.add_api_route(
            f"/v1/{endpoint.__name__}",
            endpoint,
            methods=["POST"],
            response_model=ListResponse,
            responses=_USUAL | problems(400),
            route_class_override=BodyOnlyRoute,
        )

    @app.get(
        "/v1/users/{id:path}/recommendations",
        response_model=ListResponse,
        responses=_USUAL | problems(404),
    )
    async def recommend_to_user(
        request: Request,
        id: str,
        k: K = 10,
        exclude_seen: Annotated[list[str] | None, Query(max_length=100)] = None,
        at: str | None = None,
        explain: bool = False,
    ) -> Response:
        """A list for one user. An unknown user gets the best-sellers, labelled as such."""
        require_known_parameters(request, "k", "exclude_seen", "at", "explain")
        body = RecommendBody.model_construct(
            user_id=id, k=k, exclude_seen=exclude_seen, at=at, explain=explain
        )
        return _list_response(await batcher.answer(body))

    @app.get(
        "/v1/items/{id:path}/similar", response_model=ListResponse, responses=_USUAL | problems(404)
    )
    async def similar(
        request: Request, id: str, query: Annotated[SimilarQuery, Query()]
    ) -> Response:
        """Substitutes for one item."""
        require_known_parameters(request, *SimilarQuery.model_fields)
        tally: Counter[str] = Counter()
        try:
            return _list_response(
                await batcher.call(answer_similar, holder.model, id, query, tally)
            )
        finally:
            record_lists(tally)

    @app.get("/v1/items", responses=_USUAL)
    async def items(
        request: Request, q: Annotated[str, Query(max_length=200)] = "", k: K = 20
    ) -> dict[str, Any]:
        """The items whose id, title, category, brand and tags hold all the words of `q`."""
        require_known_parameters(request, "q", "k")
        return await batcher.call(search_items, holder.model.log, q, k)

    @app.get("/v1/users/{id:path}/history", responses=_USUAL | problems(404))
    async def history(request: Request, id: str, k: K = 20) -> dict[str, Any]:
        """A user's newest events."""
        require_known_parameters(request, "k")
        return user_history(holder.model.events, id, k)

    @app.get("/v1/model", responses=problems(401, 503))
    async def describe() -> dict[str, Any]:
        """What is being served, and how it did on validation."""
        return holder.model.describe()

    @app.get("/", include_in_schema=False)
    async def preview() -> Response:
        return FileResponse(_PAGES / "index.html", headers={"Content-Security-Policy": _POLICY})

    app.mount(PREVIEW, StaticFiles(directory=_PAGES))

    @app.get("/health/live")
    async def live() -> dict[str, str]:
        """The process answers."""
        return {"status": "live"}

    @app.get("/health/ready")
    async def ready() -> dict[str, str]:
        """A model is loaded and warm. The port opens only once one is."""
        return {"status": "ready"}

    @app.get("/metrics", response_class=Response, responses=problems(401))
    async def metrics() -> Response:
        """Prometheus metrics."""
        return Response(exposition(holder.model), media_type=CONTENT_TYPE_LATEST)

    if api_key:
        _declare_key(app)
    return app


def _declare_key(app: FastAPI) -> None:
    """The middleware checks the key. This gives /docs the button that sends it."""
    described = app.openapi()
    described["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    described["security"] = [{"key": []}]


def _list_response(content: dict[str, Any]) -> Response:
    return Response(to_json(content), media_type="application/json")


async def _name_the_field(_: Request, error: Exception) -> Response:
    """FastAPI's own answer echoes the input, which may not be valid JSON to send back."""
    assert isinstance(error, RequestValidationError)
    problem = max(error.errors(), key=lambda each: each["type"] not in ("string_type", "int_type"))
    location = [] if problem["type"] == "json_invalid" else problem["loc"][1:]
    # Pydantic also puts the name of a union's member in the path.
    parts = [str(p) for p in location if p not in ("int", "float") and not set("-[") & set(str(p))]
    field = (
        ".".join(map(str, location) if problem["type"] == "extra_forbidden" else parts) or "body"
    )
    hint = " (send JSON, as application/json)" if field == "body" else ""
    return json_response({"detail": f"{field}: {problem['msg']}{hint}", "field": field}, 422)
