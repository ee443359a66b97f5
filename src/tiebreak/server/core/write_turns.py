"""The queue in which a replica's writers wait for the store."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tiebreak.server.core.errors import Busy


class WriteTurns:
    def __init__(self, at_once: int) -> None:
        self._free, self._lock = at_once, threading.Lock()
        self._ordinary, self._urgent = threading.Condition(self._lock), threading.Condition(self._lock)
        self.urgent_waiting = 0

    @contextmanager
    def take(self, seconds: float | None, is_urgent: bool = False) -> Iterator[None]:
        """Wait that long for a turn. An urgent writer goes ahead of all the others."""
        with self._lock:
            self.urgent_waiting += is_urgent
            queue = self._urgent if is_urgent else self._ordinary
            has_turn = queue.wait_for(lambda: self._free > 0 and (is_urgent or not self.urgent_waiting), seconds)
            self.urgent_waiting -= is_urgent
            self._free -= has_turn
            self._call_next()
        if not has_turn:
            raise Busy("The store is behind on writes. Try again in a moment.")
        try:
            yield
        finally:
            with self._lock:
                self._free += 1
                self._call_next()

    def _call_next(self) -> None:
        (self._urgent if self.urgent_waiting else self._ordinary).notify(self._free)
