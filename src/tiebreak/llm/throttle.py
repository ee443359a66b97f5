"""How many calls an endpoint gets at once, and what happens when one fails."""

import asyncio
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from tiebreak.llm.errors import ModelMisconfigured, ModelTimedOut, ModelUnavailable, RateLimited, classify

TRIES = 3
RATE_LIMITED_TRIES = 8
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 120

Result = TypeVar("Result")


class Halted(Exception):
    """The comparison stopped before this call was made."""


class GaveUp(Exception):
    """Every try failed, for a reason that says nothing about the version under test."""

    def __init__(self, cause: Exception) -> None:
        self.cause = cause


class Throttle:
    """Halves its concurrency when rate limited, and earns it back one call at a time."""

    def __init__(self, concurrency: int, halt: asyncio.Event) -> None:
        self._most, self._halt = concurrency, halt
        self._allowed = float(concurrency)
        self._busy = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._slowed_at = self._paused_until = 0.0

    async def call(self, attempt: Callable[[], Awaitable[Result]], *, retry_errors: bool) -> Result:
        """Try until there is a result. Without `retry_errors` an ordinary exception, or timing out always, is one."""
        failures: list[Exception] = []
        rate_limits = 0
        while True:
            await self._enter(ahead=bool(failures or rate_limits))
            started = time.monotonic()
            try:
                result = await attempt()
            except Exception as error:
                kind = classify(error)
                if isinstance(kind, ModelMisconfigured):
                    raise kind from error
                if isinstance(kind, RateLimited):
                    rate_limits += 1
                    self._slow_down(started, kind.retry_after or _pause(rate_limits))
                elif isinstance(kind, ModelUnavailable) or retry_errors:
                    failures.append(kind or error)
                else:
                    raise
                if not (retry_errors or rate_limits) and sum(isinstance(f, ModelTimedOut) for f in failures) == TRIES:
                    raise
                if len(failures) == TRIES or rate_limits == RATE_LIMITED_TRIES:
                    raise GaveUp(error) from error
            else:
                self._allowed = min(self._most, self._allowed + 1 / self._allowed)
                return result
            finally:
                self._busy -= 1
                self._admit()
            if isinstance(kind, ModelUnavailable) and not isinstance(kind, ModelTimedOut):
                await self._sleep(kind.retry_after or _pause(len(failures)))

    async def _enter(self, ahead: bool) -> None:
        turn = asyncio.get_running_loop().create_future()
        (self._waiting.appendleft if ahead else self._waiting.append)(turn)
        self._admit()
        await turn
        while not self._halt.is_set() and (left := self._paused_until - time.monotonic()) > 0:
            await self._sleep(left)
        if self._halt.is_set():
            self._busy -= 1
            self._admit()
            raise Halted

    def _admit(self) -> None:
        while self._waiting and self._busy < int(self._allowed):
            if not (turn := self._waiting.popleft()).done():
                self._busy += 1
                turn.set_result(None)

    def _slow_down(self, started: float, seconds: float) -> None:
        now = time.monotonic()
        if started > self._slowed_at:  # calls that were already under way report the same overload
            self._slowed_at, self._allowed = now, max(1.0, self._allowed / 2)
        self._paused_until = max(self._paused_until, now + min(seconds, _LONGEST_PAUSE_SECONDS))

    async def _sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, _LONGEST_PAUSE_SECONDS)):
                await self._halt.wait()


def _pause(failures: int) -> float:
    return _FIRST_PAUSE_SECONDS * 2.0 ** (failures - 1) * random.uniform(0.75, 1.25)
