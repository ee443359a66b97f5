"""How busy ingestion is, for background work that should give way to it."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from tiebreak.server.core.context import Server

_MEMORY_SECONDS = 0.15
_SMALL_BODY_BYTES = 2**16


class IngestionLoad:
    """Get this replica's one with `server.service(IngestionLoad)`. Only the event loop changes it."""

    def __init__(self, server: Server) -> None:
        self._state = (0, 0.0, time.monotonic())
        self._decoder = threading.Lock()

    def turn_to_decode(self, body: bytes) -> AbstractContextManager[object]:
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
