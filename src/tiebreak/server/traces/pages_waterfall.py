"""A trace as rows in tree order, each with its bar in time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

from tiebreak.server.traces.queries import Run

MOST_SPANS = 20_000


class Span(NamedTuple):
    id: UUID
    run: Run | None
    """None marks a gap: a parent that runs name, but that has not arrived."""
    depth: int
    has_children: bool
    left: float
    width: float
    """In percent of the trace."""


@dataclass(frozen=True)
class Waterfall:
    spans: list[Span]
    seconds: float
    root: Run
    is_running: bool
    errors: int


def waterfall(runs: Sequence[Run]) -> Waterfall:
    """Takes the runs oldest first. Each appears once, even where their parents form a loop."""
    by_id = {run.id: run for run in runs}
    root = next((run for run in runs if run.parent_run_id is None), None)
    children: dict[UUID | None, list[UUID]] = defaultdict(list)
    for run in runs:
        parent = run.parent_run_id
        if parent and parent not in by_id and parent not in children:
            children[root.id if root else None].append(parent)
        children[parent].append(run.id)

    start, end = runs[0].start_time, max(max(run.end_time or run.start_time, run.start_time) for run in runs)
    seconds = (end - start).total_seconds()
    scale = 100 / seconds if seconds else 0
    spans: dict[UUID, Span] = {}
    pending = [(run_id, 0) for run_id in reversed([*children[None], *by_id])]
    while pending:
        run_id, depth = pending.pop()
        if run_id in spans:
            continue
        left = width = 0.0
        if found := by_id.get(run_id):
            left = min((found.start_time - start).total_seconds() * scale, 99.4)
            width = max(((found.end_time or end) - found.start_time).total_seconds() * scale, 0.6)
        below = children.get(run_id, [])
        spans[run_id] = Span(run_id, found, depth, bool(below), round(left, 1), round(width, 1))
        pending += [(child, depth + 1) for child in reversed(below)]
    is_running = root is None or any(run.end_time is None for run in runs)
    return Waterfall(list(spans.values()), seconds, root or runs[0], is_running, sum(r.status == "error" for r in runs))
