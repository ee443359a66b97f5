"""Where runs sit in their traces. OpenTelemetry spans name only a parent, so their place is worked out on reading."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.traces.runs import Run
from tiebreak.server.traces.tables import runs

_DEEPEST = 1000


def dotted_orders(conn: sa.Connection, some: Sequence[Run]) -> dict[UUID, str]:
    """Return each run's dotted order. Sorting by it puts a trace in tree order, a missing parent's children too."""
    lacking = [run for run in some if not run.dotted_order]
    known: dict[UUID, tuple[UUID | None, datetime]] = {run.id: (run.parent_run_id, run.start_time) for run in lacking}
    roots = {run.trace_id: run.id for run in lacking if run.parent_run_id is None}
    if traces := {run.trace_id for run in lacking if run.parent_run_id and run.parent_run_id not in known}:
        query = sa.select(*runs.c["id", "trace_id", "parent_run_id", "start_time"]).where(
            runs.c.trace_id.in_(traces), (runs.c.project_key + 0).in_({run.project.key for run in lacking})
        )
        for run_id, trace_id, parent_id, start_time in conn.execute(query):
            known[run_id] = (parent_id, start_time)
            if parent_id is None:
                roots[trace_id] = run_id

    def worked_out(run: Run) -> str:
        segments: dict[UUID, str] = {}
        current, start_time = run.id, run.start_time
        while current not in segments and len(segments) < _DEEPEST:
            above, start_time = known.get(current) or (roots.get(run.trace_id), start_time)
            segments[current] = f"{start_time:%Y%m%dT%H%M%S%f}Z{current}"
            current = above or current
        return ".".join(reversed(segments.values()))

    return {run.id: run.dotted_order or worked_out(run) for run in some}
