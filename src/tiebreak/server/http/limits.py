"""Refuses requests that come too fast, and bodies that come too slowly or together would not fit in memory."""

import asyncio
import time
from collections import Counter
from typing import ClassVar

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tiebreak.server.errors import ApiError, Busy
from tiebreak.server.http.router import JsonReply
from tiebreak.server.http.urgent_routes import is_urgent
from tiebreak.server.settings import MAX_BODY_BYTES

MOST_BYTES_IN_FLIGHT = 4 * MAX_BODY_BYTES
SMALL_BODY_BYTES = 2**16
"""Never refused for want of room. The HTTP server has buffered as much before it asks."""
PATIENCE_SECONDS = 20
"""How far a body may fall behind the slowest rate. Having been fast earns it no more."""
_SLOWEST_BYTES_A_SECOND = 2**13
_NAMING_THE_CALLER = (b"x-api-key", b"authorization", b"cookie")


class TooSlow(ApiError):
    status = 408
    headers: ClassVar[dict[str, str]] = {"connection": "close"}


class RequestLimits:
    def __init__(self, app: ASGIApp, rate_limit: int) -> None:
        self._app, self._rate_limit = app, rate_limit
        self._second, self._bytes_in_flight = 0, 0
        self._requests: Counter[int] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if self._is_too_fast(scope):
            detail = (
                f"One caller may send {self._rate_limit:,} requests a second (--rate-limit). Try again in a moment."
            )
            return await JsonReply({"detail": detail}, 429, Busy.headers)(scope, receive, send)
        held, patience, has_ended = 0, float(PATIENCE_SECONDS), False

        async def counted() -> Message:
            nonlocal held, patience, has_ended
            if has_ended:  # a long poll or a stream, listening for its client to leave
                return await receive()
            message, waited = await _receive_within(patience, receive)
            size, has_ended = len(message.get("body", b"")), not message.get("more_body")
            patience = min(PATIENCE_SECONDS, patience - waited + size / _SLOWEST_BYTES_A_SECOND)
            held, self._bytes_in_flight = held + size, self._bytes_in_flight + size
            if size and held > SMALL_BODY_BYTES and self._bytes_in_flight > MOST_BYTES_IN_FLIGHT:
                raise Busy("The server holds as many request bodies as it can. Try again in a moment.")
            return message

        try:
            await self._app(scope, counted, send)
        except ClientDisconnect:  # only the metrics and the request log see this reply
            await JsonReply({"detail": "The connection closed before the body ended."}, 400)(scope, receive, send)
        finally:
            self._bytes_in_flight -= held

    def _is_too_fast(self, scope: Scope) -> bool:
        """Urgent requests are counted apart, since a fleet may use up the allowance of the key that sends them."""
        if (second := int(time.monotonic())) != self._second:
            self._second, self._requests = second, Counter()
        named = next((value for name, value in scope["headers"] if name in _NAMING_THE_CALLER), None)
        caller = hash((named or (scope.get("client") or [None])[0], is_urgent(scope["path"])))
        self._requests[caller] += 1
        return self._requests[caller] > self._rate_limit


async def _receive_within(seconds: float, receive: Receive) -> tuple[Message, float]:
    began = time.monotonic()
    try:
        async with asyncio.timeout(seconds):
            return await receive(), time.monotonic() - began
    except TimeoutError:
        raise TooSlow("The request's body stopped arriving, or came too slowly. Send it again.") from None
