"""Refuses requests that come too fast, or whose bodies together would not fit in memory."""

import time
from collections import Counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tiebreak.server.core.errors import Busy
from tiebreak.server.core.http import JsonReply
from tiebreak.server.core.settings import MAX_BODY_BYTES

MOST_BYTES_IN_FLIGHT = 4 * MAX_BODY_BYTES
_NAMING_THE_CALLER = (b"x-api-key", b"authorization", b"cookie")


class Admission:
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
        held = 0

        async def counted() -> Message:
            nonlocal held
            message = await receive()
            size = len(message.get("body", b""))
            held, self._bytes_in_flight = held + size, self._bytes_in_flight + size
            if size and self._bytes_in_flight > MOST_BYTES_IN_FLIGHT:
                raise Busy("The server holds as many request bodies as it can. Try again in a moment.")
            return message

        try:
            await self._app(scope, counted, send)
        finally:
            self._bytes_in_flight -= held

    def _is_too_fast(self, scope: Scope) -> bool:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._requests = second, Counter()
        named = next((value for name, value in scope["headers"] if name in _NAMING_THE_CALLER), None)
        caller = hash(named or (scope.get("client") or [None])[0])
        self._requests[caller] += 1
        return self._requests[caller] > self._rate_limit
