"""Where runs sit in their traces. OpenTelemetry spans name only a parent, so their place is worked out on reading."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

import msgspec

from tiebreak.server import clock
from tiebreak.server.traces.records import Run, RunQuery
from tiebreak.server.traces.store import RunStore

_DEEPEST = 1000
_RunAndParent = tuple[UUID, UUID | None]


class _TreeNode(msgspec.Struct, gc=False):
    id: bytes
    trace_id: bytes
    parent_run_id: bytes | None
    start_time: int


def dotted_orders(store: RunStore, some: Sequence[Run]) -> dict[UUID, str]:
    """Return each run's dotted order. Sorting by it puts a trace in tree order, a missing parent's children too."""
    lacking = [run for run in some if not run.dotted_order]
    known: dict[UUID, tuple[UUID | None, datetime]] = {run.id: (run.parent_run_id, run.start_time) for run in lacking}
    roots = {run.trace_id: run.id for run in lacking if run.parent_run_id is None}
    if traces := {run.trace_id for run in lacking if run.parent_run_id and run.parent_run_id not in known}:
        query = RunQuery(trace_ids=list(traces), project_ids=list({run.project.id for run in lacking}))
        for each in store.list_as(_TreeNode, query):
            run_id, parent_id = msgspec.convert((each.id, each.parent_run_id), _RunAndParent)
            known[run_id] = (parent_id, clock.from_micros(each.start_time))
            if parent_id is None:
                roots[UUID(bytes=each.trace_id)] = run_id

    def worked_out(run: Run) -> str:
        segments: dict[UUID, str] = {}
        current, start_time = run.id, run.start_time
        while current not in segments and len(segments) < _DEEPEST:
            above, start_time = known.get(current) or (roots.get(run.trace_id), start_time)
            segments[current] = f"{start_time:%Y%m%dT%H%M%S%f}Z{current}"
            current = above or current
        return ".".join(reversed(segments.values()))

    return {run.id: run.dotted_order or worked_out(run) for run in some}
