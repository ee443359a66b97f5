"""What a run's row takes from the rest of its trace: its totals, its first token and, for the root, its thread."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import sqlalchemy as sa

from tiebreak import jsoncodec
from tiebreak.llm import reported_usage
from tiebreak.llm.reported_usage import NO_USAGE, Usage
from tiebreak.server.traces.relatives import Relatives
from tiebreak.server.traces.rows import Row

_ROUNDING = 1e-12  # the part of a sum of costs that adding floats may have got wrong


def settle(
    conn: sa.Connection, workspace_id: bytes, arrived: Mapping[bytes, Row], replaced: Mapping[bytes, Row]
) -> list[Row]:
    """Correct the arrived rows in place, and return the stored rows that change with them."""
    shown = {row.id: row for row in arrived.values() if row.project_key is not None}
    relatives = Relatives(conn, workspace_id, shown, replaced)
    # What a run's total holds for the children that were not read, and so do not change.
    unread = {
        row.id: _without(row.total, reduce(reported_usage.add, (child.total for child in children), row.own))
        for members in _traces(row for row in relatives.before.values() if row.trace_id not in relatives.whole_traces)
        for row, children in _upwards(members)
    }
    for members in _traces(relatives.rows.values()):
        _roll_up(members, unread)
    return [row for row in relatives.rows.values() if row.id not in shown and row != relatives.before[row.id]]


def _traces(some: Iterable[Row]) -> Iterable[list[Row]]:
    """By project too, so that a run written to one project cannot change the figures of another."""
    traces: dict[object, list[Row]] = defaultdict(list)
    for row in some:
        traces[row.project_key, row.trace_id].append(row)
    for members in traces.values():
        members.sort(key=lambda row: (row.start_time, row.id))
    return traces.values()


def _root(members: list[Row]) -> Row | None:
    return next((row for row in members if row.parent_run_id is None), None)


def _upwards(members: list[Row]) -> Iterator[tuple[Row, Sequence[Row]]]:
    """Yield each run with its children, after those."""
    present, root = {row.id for row in members}, _root(members)
    children: dict[bytes | None, list[Row]] = defaultdict(list)
    for row in members:
        if row.parent_run_id is None or row.parent_run_id in present:
            children[row.parent_run_id].append(row)
        else:  # until its parent arrives, it counts towards the root
            children[root.id if root else None].append(row)
    downwards = list(children[None])
    for row in downwards:
        downwards += children.get(row.id, ())
    return ((row, children.get(row.id, ())) for row in reversed(downwards))


def _roll_up(members: list[Row], unread: Mapping[bytes, Usage]) -> None:
    for row, children in _upwards(members):
        below = unread.get(row.id, NO_USAGE)
        for child in children:
            below = reported_usage.add(below, child.total)
            if child.first_token_time is not None:
                row.first_token_time = min(child.first_token_time, row.first_token_time or child.first_token_time)
        row.own = reported_usage.own_share(row.own, below)
        row.total = reported_usage.add(row.own, below)
    if (root := _root(members)) and root.thread_id is None:
        root.thread_id = next((row.thread_id for row in members if row.thread_id), None)


def _without(whole: Usage, part: Usage) -> Usage:
    if part == NO_USAGE:
        return whole
    amounts: list[Any] = list(map(_remainder, whole[:-1], part[:-1]))
    wholes, parts = (jsoncodec.loads(usage.details or b"{}") for usage in (whole, part))
    details: reported_usage.Details = {}
    for group, kinds in wholes.items():
        for kind, amount in kinds.items():
            if left := _remainder(amount, parts.get(group, {}).get(kind)):
                details.setdefault(group, {})[kind] = left
    amounts.append(jsoncodec.dumps(details) if details else None)
    return Usage(*amounts)


def _remainder(whole: Any, part: Any) -> Any:
    """None if nothing is left, since a cost of zero would pass for a known one."""
    if whole is None or part is None:
        return whole
    return whole - part if whole - part > _ROUNDING * whole else None
