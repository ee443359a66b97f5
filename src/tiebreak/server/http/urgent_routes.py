"""The requests that take a bad version out of production, which no other traffic may keep waiting."""

from collections.abc import Awaitable, Callable
from functools import partial, wraps
from typing import Any, TypeVar

from anyio import CapacityLimiter, to_thread
from anyio.lowlevel import RunVar

Result = TypeVar("Result")

_URGENT_ENDINGS = ("/rollback", "/canary/stop")
_THREADS = 4
_limiters: RunVar[dict[str, CapacityLimiter]] = RunVar("reserved threads")


def is_urgent(path: str) -> bool:
    """Take a request's path or a route's."""
    return path.rstrip("/").endswith(_URGENT_ENDINGS) and "/releases/" in path


async def on_reserved_thread(purpose: str, work: Callable[[], Result]) -> Result:
    """The threads that routes share can all be taken by writers that wait for the write lock."""
    if not (limiters := _limiters.get({})):
        _limiters.set(limiters)
    return await to_thread.run_sync(work, limiter=limiters.setdefault(purpose, CapacityLimiter(_THREADS)))


def with_reserved_threads(endpoint: Callable[..., Result]) -> Callable[..., Awaitable[Result]]:
    @wraps(endpoint)
    async def run(**arguments: Any) -> Result:
        return await on_reserved_thread("urgent routes", partial(endpoint, **arguments))

    return run
