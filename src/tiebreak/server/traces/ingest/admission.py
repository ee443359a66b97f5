"""How many batches are let in at once, and how busy they keep the server, for work that should give way to them."""

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, nullcontext

from tiebreak.server.context import Server
from tiebreak.server.errors import Busy

_MEMORY_SECONDS = 0.15
_SMALL_BODY_BYTES = 2**16
_LONGEST_WAIT_SECONDS = 6  # below the SDK's timeout, so that it hears "retry" rather than nothing


class IngestionLoad:
    """Get this replica's one with `server.service(IngestionLoad)`. Only the event loop changes it."""

    def __init__(self, server: Server) -> None:
        self._state = (0, 0.0, time.monotonic())
        self._decoder = threading.Lock()
        # SQLite has one writer: one batch is being written, one is ready for it and one is being decoded.
        self._slots = asyncio.Semaphore(12 if server.db.is_shared else 3)

    @asynccontextmanager
    async def admitted(self) -> AsyncIterator[None]:
        """Other batches wait on the event loop, so that they neither hold threads nor queue ahead of a rollback."""
        try:
            async with asyncio.timeout(_LONGEST_WAIT_SECONDS):
                await self._slots.acquire()
        except TimeoutError:
            raise Busy("The server is behind on storing runs. Try again in a moment.") from None
        try:
            with self.counting():
                yield
        finally:
            self._slots.release()

    def decoding_lock(self, body: bytes) -> AbstractContextManager[object]:
        """Large batches decode one at a time, beside the writer. More would only fight over the interpreter lock."""
        return self._decoder if len(body) > _SMALL_BODY_BYTES else nullcontext()

    @property
    def share(self) -> float:
        """The part of the last few moments, from 0 to 1, in which some batch was being decoded or stored."""
        under_way, share, since = self._state
        towards = float(under_way > 0)
        return towards + (share - towards) * math.exp((since - time.monotonic()) / _MEMORY_SECONDS)

    @contextmanager
    def counting(self) -> Iterator[None]:
        self._state = (self._state[0] + 1, self.share, time.monotonic())
        try:
            yield
        finally:
            self._state = (self._state[0] - 1, self.share, time.monotonic())
