"""A route for the requests that must be quickest."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError

from spectrarec.serving.schemas import RecommendBody


class BodyOnlyRoute(APIRoute):
    """For an endpoint whose only parameter is a `RecommendBody`.

    FastAPI's search for parameters takes as long as scoring a list, so a valid body skips it.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        usual = super().get_route_handler()

        async def handle(request: Request) -> Response:
            if not request.headers.get("content-type", "").startswith("application/json"):
                return await usual(request)
            try:
                body = RecommendBody.model_validate_json(await request.body())
            except ValidationError:
                return await usual(request)  # which words the error
            response: Response = await self.endpoint(body)
            return response

        return handle
