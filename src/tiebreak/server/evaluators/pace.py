"""Makes rules give way while runs pour in. A late score is a delay; a refused batch of runs can be a loss."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.core.context import Server
from tiebreak.server.traces.tables import runs

FLOOD = 500
"""Runs a second."""
SHARE = 0.05
"""Of the time, which is all that rules get during a flood."""
_GLANCE_SECONDS = 0.25
_PASSES_IN_A_BURST = 5


class Pace:
    def __init__(self, server: Server) -> None:
        self._db = server.db
        self._lock = threading.Lock()
        self._glanced_at, self._last_key, self._is_flood = time.monotonic(), self._newest_key(), False
        self._next_turn = 0.0
        self._next_pass: dict[UUID, float] = {}

    def let_runs_gather(self, workspace_id: UUID) -> None:
        """Hold a steady trickle to one pass of the rules a second, as a pass costs about the same for 100 runs as 1."""
        now = time.monotonic()
        self._next_pass[workspace_id] = due = max(self._next_pass.get(workspace_id, 0), now - _PASSES_IN_A_BURST) + 1
        time.sleep(max(due - now, 0))

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        while not self._take_turn():
            time.sleep(_GLANCE_SECONDS)
        began = time.thread_time()
        try:
            yield
        finally:
            with self._lock:
                if self._is_flood:
                    self._next_turn = max(self._next_turn, time.monotonic()) + (time.thread_time() - began) / SHARE

    def _take_turn(self) -> bool:
        with self._lock:
            now = time.monotonic()
            if (elapsed := now - self._glanced_at) >= (1 if self._is_flood else _GLANCE_SECONDS):
                before, self._last_key, self._glanced_at = self._last_key, self._newest_key(), now
                self._is_flood = (self._last_key - before) / elapsed > FLOOD
            if self._is_flood and now < self._next_turn:
                return False
            self._next_turn = now + _GLANCE_SECONDS if self._is_flood else 0
            return True

    def _newest_key(self) -> int:
        with self._db.read() as conn:
            return conn.scalar(sa.func.max(runs.c.key)) or 0
