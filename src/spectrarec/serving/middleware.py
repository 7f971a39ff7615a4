"""What every request passes first: the key, the body's size, and the limit on pending work."""

import asyncio
import hmac
import json
import time
from typing import Any

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spectrarec.serving.hosts import is_foreign
from spectrarec.serving.metrics import record
from spectrarec.serving.schemas import MAX_BODY_BYTES, HTTPError

_OPEN_PATHS = frozenset({"/", "/health/live", "/health/ready", "/docs", "/openapi.json"})
ASSETS, PREVIEW = "/assets", "/preview"  # scripts and styles, which are open too
_SECONDS_FOR_A_BODY = 10
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def json_response(content: Any, status: int = 200) -> Response:
    """ASCII only, so that no text in a request can fail to encode."""
    body = json.dumps(content, separators=(",", ":"))
    return Response(body, status, _HEADERS.get(status), "application/json")


class AdmissionMiddleware:
    def __init__(self, app: ASGIApp, api_key: str | None, max_pending: int, any_host: bool) -> None:
        self.app, self.max_pending, self.pending = app, max_pending, 0
        self.key = api_key.encode() if api_key else None
        self.checks_host = not (api_key or any_host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._admit(scope, receive, send_noting_status)
        except HTTPError as error:
            await json_response(error.problem, error.status)(scope, receive, send_noting_status)
        finally:
            # The route's pattern, not the path, which would make a label of every id.
            route = getattr(scope.get("route"), "path", "other")
            record(route, status, time.perf_counter() - started)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self.checks_host and is_foreign(
            dict(scope["headers"]).get(b"host"), *scope.get("server") or ()
        ):
            detail = (
                "With no API key, this service answers only to localhost. Behind a proxy, set a "
                "key, or start it with --allow-unauthenticated."
            )
            raise HTTPError(403, detail, "Host")
        is_open = scope["path"] in _OPEN_PATHS or scope["path"].startswith(
            (f"{ASSETS}/", f"{PREVIEW}/")
        )
        if self.key and not is_open and not self._has_key(scope, self.key):
            raise HTTPError(
                401, "Send the API key as `Authorization: Bearer KEY`.", "Authorization"
            )
        if not scope["path"].startswith("/v1/"):
            return await self.app(scope, receive, send)
        # Read before it counts as pending, so that slow senders cannot take every pending slot.
        whole = [await _read_body(receive)]
        if self.pending >= self.max_pending:
            raise HTTPError(503, "The service is overloaded. Try again shortly.")

        async def replay() -> Message:
            return whole.pop() if whole else await receive()

        self.pending += 1
        try:
            await self.app(scope, replay, send)
        finally:
            self.pending -= 1

    @staticmethod
    def _has_key(scope: Scope, key: bytes) -> bool:
        headers = dict(scope["headers"])
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        given = token.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")
        return hmac.compare_digest(given, key)


async def _read_body(receive: Receive) -> Message:
    body = bytearray()
    try:
        async with asyncio.timeout(_SECONDS_FOR_A_BODY):
            while True:
                message = await receive()
                body += message.get("body", b"")
                if len(body) > MAX_BODY_BYTES:
                    raise HTTPError(
                        413, f"The body is larger than {MAX_BODY_BYTES:,} bytes.", "body"
                    )
                if not message.get("more_body"):
                    return {"type": "http.request", "body": bytes(body)}
    except TimeoutError:
        raise HTTPError(408, "The body took too long to arrive.", "body") from None
