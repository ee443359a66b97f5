"""A trace as rows in tree order, each with its bar in time. IDs and times stay as stored, for thousands of spans."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

import msgspec


class WaterfallRun(msgspec.Struct, gc=False, order=True):
    id: bytes
    parent_run_id: bytes | None
    start_time: int
    end_time: int | None
    """In microseconds."""
    status: str
    name: str | None
    run_type: str | None


class WaterfallRow(msgspec.Struct, frozen=True, gc=False):
    id: UUID
    step: WaterfallRun | None
    """None marks a gap: a parent that runs name, but that has not arrived."""
    depth: int
    has_children: bool
    left: float
    width: float
    """In percent of the trace."""


@dataclass(frozen=True)
class Waterfall:
    spans: list[WaterfallRow]
    steps: int
    seconds: float
    root_id: UUID
    is_running: bool
    errors: int


def waterfall(steps: Sequence[WaterfallRun]) -> Waterfall:
    """Takes the oldest first. Each step appears once, even where their parents form a loop."""
    by_id = {step.id: step for step in steps}
    root = next((step for step in steps if step.parent_run_id is None), None)
    children: dict[bytes | None, list[bytes]] = defaultdict(list)
    for step in steps:
        if step.parent_run_id and step.parent_run_id not in by_id and step.parent_run_id not in children:
            children[root.id if root else None].append(step.parent_run_id)
        children[step.parent_run_id].append(step.id)

    start, end = steps[0].start_time, max(max(step.end_time or step.start_time, step.start_time) for step in steps)
    scale = 100 / (end - start) if end > start else 0
    spans: dict[bytes, WaterfallRow] = {}
    pending = [(run_id, 0) for run_id in reversed([*children[None], *by_id])]
    while pending:
        run_id, depth = pending.pop()
        if run_id in spans:
            continue
        left = width = 0.0
        if found := by_id.get(run_id):
            left = min((found.start_time - start) * scale, 99.4)
            width = max(((found.end_time or end) - found.start_time) * scale, 0.6)
        below = children.get(run_id, [])
        spans[run_id] = WaterfallRow(
            msgspec.convert(run_id, UUID), found, depth, bool(below), round(left, 1), round(width, 1)
        )
        pending += [(child, depth + 1) for child in reversed(below)]
    return Waterfall(
        spans=list(spans.values()),
        steps=len(steps),
        seconds=(end - start) / 1e6,
        root_id=UUID(bytes=(root or steps[0]).id),
        is_running=root is None or any(step.end_time is None for step in steps),
        errors=sum(step.status == "error" for step in steps),
    )
