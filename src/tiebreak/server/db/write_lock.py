"""The lock for which a replica's writers wait."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tiebreak.server.errors import Busy


class WriteLock:
    def __init__(self, at_once: int) -> None:
        self._free, self._lock = at_once, threading.Lock()
        self._ordinary, self._urgent = threading.Condition(self._lock), threading.Condition(self._lock)
        self.urgent_waiting = 0

    @contextmanager
    def hold(self, seconds: float | None, is_urgent: bool = False) -> Iterator[None]:
        """Wait that long for the lock. An urgent writer goes ahead of all the others."""
        with self._lock:
            self.urgent_waiting += is_urgent
            queue = self._urgent if is_urgent else self._ordinary
            is_held = queue.wait_for(lambda: self._free > 0 and (is_urgent or not self.urgent_waiting), seconds)
            self.urgent_waiting -= is_urgent
            self._free -= is_held
            self._wake_next()
        if not is_held:
            raise Busy("The store is behind on writes. Try again in a moment.")
        try:
            yield
        finally:
            with self._lock:
                self._free += 1
                self._wake_next()

    def _wake_next(self) -> None:
        (self._urgent if self.urgent_waiting else self._ordinary).notify(self._free)
