"""A trace as rows in tree order, each with its bar in time. IDs and times stay as stored, for thousands of spans."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.traces.selection import RunQuery, select_runs
from tiebreak.server.traces.tables import runs

MOST_SPANS = 20_000


class Step(NamedTuple):
    id: bytes
    parent: bytes | None
    start: int
    end: int | None
    """In microseconds."""
    status: str
    name: str | None
    run_type: str | None


class Span(NamedTuple):
    id: UUID
    step: Step | None
    """None marks a gap: a parent that runs name, but that has not arrived."""
    depth: int
    has_children: bool
    left: float
    width: float
    """In percent of the trace."""


@dataclass(frozen=True)
class Waterfall:
    spans: list[Span]
    steps: int
    seconds: float
    root_id: UUID
    is_running: bool
    errors: int


def steps_of(conn: sa.Connection, workspace_id: UUID, trace_id: UUID) -> list[Step]:
    """Return the trace's first runs, oldest first."""
    ids = (sa.type_coerce(column, sa.LargeBinary) for column in runs.c["id", "parent_run_id"])
    times = (sa.type_coerce(column, sa.BigInteger) for column in runs.c["start_time", "end_time"])
    ordered = select_runs(conn, workspace_id, RunQuery(trace_ids=[trace_id])).ordered(oldest_first=True)
    statement = ordered.with_only_columns(*ids, *times, *runs.c["status", "name", "run_type"]).limit(MOST_SPANS)
    return [*map(Step._make, conn.execute(statement).all())]


def waterfall(steps: Sequence[Step]) -> Waterfall:
    """Each step appears once, even where their parents form a loop."""
    by_id = {step.id: step for step in steps}
    root = next((step for step in steps if step.parent is None), None)
    children: dict[bytes | None, list[bytes]] = defaultdict(list)
    for step in steps:
        if step.parent and step.parent not in by_id and step.parent not in children:
            children[root.id if root else None].append(step.parent)
        children[step.parent].append(step.id)

    start, end = steps[0].start, max(max(step.end or step.start, step.start) for step in steps)
    scale = 100 / (end - start) if end > start else 0
    spans: dict[bytes, Span] = {}
    pending = [(run_id, 0) for run_id in reversed([*children[None], *by_id])]
    while pending:
        run_id, depth = pending.pop()
        if run_id in spans:
            continue
        left = width = 0.0
        if found := by_id.get(run_id):
            left = min((found.start - start) * scale, 99.4)
            width = max(((found.end or end) - found.start) * scale, 0.6)
        below = children.get(run_id, [])
        spans[run_id] = Span(UUID(bytes=run_id), found, depth, bool(below), round(left, 1), round(width, 1))
        pending += [(child, depth + 1) for child in reversed(below)]
    return Waterfall(
        spans=list(spans.values()),
        steps=len(steps),
        seconds=(end - start) / 1e6,
        root_id=UUID(bytes=(root or steps[0]).id),
        is_running=root is None or any(step.end is None for step in steps),
        errors=sum(step.status == "error" for step in steps),
    )
