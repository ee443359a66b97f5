"""Slows rules down while runs pour in. A late score is a delay; a refused batch of runs can be a loss."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from tiebreak.server.context import Server
from tiebreak.server.traces import IngestionLoad

_BUSY = 0.5
"""Rules are held back only while ingestion takes more than this share of the time."""
_SHARE_OF_WORK = 0.04
"""Ingestion loses more than this, to handing the interpreter lock back and forth."""
_SHARE_OF_IDLENESS = 0.5
_LEAST_SHARE_OF_TIME = 0.01
"""For when ingestion spends its time waiting on the database."""
_USUAL_TURN_SECONDS = 0.03
_POLL_SECONDS = 0.05
_PASSES_IN_A_BURST = 5


class RuleThrottle:
    """Turns are given in the order asked for, each once the processor time of those before it has been earned back.

    Rules earn a share of all the work that the process does, so they never stop, and of the time that ingestion leaves.
    """

    def __init__(self, server: Server) -> None:
        self._load = server.service(IngestionLoad)
        self._changed = threading.Condition()
        self._queue: deque[object] = deque()
        self._debt = 0.0
        self._updated_at = (time.monotonic(), time.process_time())
        self._next_pass: dict[UUID, float] = {}

    def pause_between_passes(self, workspace_id: UUID) -> None:
        """Hold a steady trickle to one pass of the rules a second: a pass costs much the same for 100 runs as for 1."""
        now = time.monotonic()
        self._next_pass[workspace_id] = due = max(self._next_pass.get(workspace_id, 0), now - _PASSES_IN_A_BURST) + 1
        time.sleep(max(due - now, 0))

    @contextmanager
    def throttled(self) -> Iterator[None]:
        with self._changed:
            self._queue.append(me := object())
            self._changed.wait_for(lambda: self._queue[0] is me)
            while self._update_debt():
                self._changed.wait(_POLL_SECONDS)
            self._update_debt(_USUAL_TURN_SECONDS)  # paid ahead, or the whole queue would start at once
            self._queue.popleft()
            self._changed.notify_all()
        began = time.thread_time()
        try:
            yield
        finally:
            with self._changed:
                self._update_debt(time.thread_time() - began - _USUAL_TURN_SECONDS)

    def _update_debt(self, charge: float = 0) -> float:
        """Return the debt, in seconds of processor time."""
        (then, worked_then), share = self._updated_at, self._load.share
        now, worked = self._updated_at = (time.monotonic(), time.process_time())
        earned = _SHARE_OF_WORK * (worked - worked_then) + _SHARE_OF_IDLENESS * (1 - share) * (now - then)
        earned = max(earned, _LEAST_SHARE_OF_TIME * (now - then))
        self._debt = max(max(self._debt - earned, 0) + charge, 0) if share > _BUSY else 0
        return self._debt
