"""Makes rules give way while runs pour in. A late score is a delay; a refused batch of runs can be a loss."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from tiebreak.server.core.context import Server
from tiebreak.server.traces.load import IngestionLoad

_FLOOD = 0.6
"""The share of the time from which ingestion counts as flooded."""
_SHARE_IN_A_FLOOD = 0.05
_TURN_SECONDS = 0.5
_LULL_SECONDS = 0.5
_GLANCE_SECONDS = 0.1
_PASSES_IN_A_BURST = 5


class Pace:
    def __init__(self, server: Server) -> None:
        self._load = server.service(IngestionLoad)
        self._lock = threading.Lock()
        self._flood_until = 0.0
        self._next_turn = 0.0
        """On the clock of this process's processor time, so that the share holds on a busy machine too."""
        self._next_pass: dict[UUID, float] = {}

    def let_runs_gather(self, workspace_id: UUID) -> None:
        """Hold a steady trickle to one pass of the rules a second: a pass costs much the same for 100 runs as for 1."""
        now = time.monotonic()
        self._next_pass[workspace_id] = due = max(self._next_pass.get(workspace_id, 0), now - _PASSES_IN_A_BURST) + 1
        time.sleep(max(due - now, 0))

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """In a flood, work takes turns, and what one turn used of the processor puts off the next."""
        while not self._take_turn():
            time.sleep(_GLANCE_SECONDS)
        began = time.thread_time()
        try:
            yield
        finally:
            with self._lock:
                self._next_turn += (time.thread_time() - began) / _SHARE_IN_A_FLOOD

    def _take_turn(self) -> bool:
        with self._lock:
            now, used = time.monotonic(), time.process_time()
            if self._load.share > _FLOOD:
                self._flood_until = now + _LULL_SECONDS
            if now < self._flood_until and used < self._next_turn:
                return False
            self._next_turn = used + _TURN_SECONDS
            return True
