"""Checking a request's parameters."""

from collections.abc import Callable, Coroutine
from typing import Any, get_args

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError

from spectrarec.serving.schemas import HTTPError


def require_known_parameters(request: Request, *known: str) -> None:
    """A filter that is ignored would list the very items that it was meant to keep out."""
    for name in request.query_params if request.scope["query_string"] else ():
        if name not in known:
            detail = (
                f"{name}: There is no such parameter. Filters go in the body of POST /v1/recommend."
            )
            raise HTTPError(422, detail, name)


class BodyOnlyRoute(APIRoute):
    """For an endpoint whose only parameter is `body`.

    FastAPI's search for parameters takes as long as scoring a list, so a valid body skips it.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        usual = super().get_route_handler()
        annotation = self.endpoint.__annotations__["body"]
        kind = (get_args(annotation) or [annotation])[0]  # it may be optional

        async def handle(request: Request) -> Response:
            require_known_parameters(request)
            if not request.headers.get("content-type", "").startswith("application/json"):
                return await usual(request)
            try:
                body = kind.model_validate_json(await request.body())
            except ValidationError:
                return await usual(request)  # which words the error
            response: Response = await self.endpoint(body)
            return response

        return handle
