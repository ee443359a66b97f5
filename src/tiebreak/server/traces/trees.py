"""What a run's row takes from the rest of its trace, worked out anew whenever any run of that trace arrives."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import sqlalchemy as sa

from tiebreak.llm import reported_usage
from tiebreak.server.core import bulk
from tiebreak.server.traces.rows import Row
from tiebreak.server.traces.tables import runs


def settle(conn: sa.Connection, workspace_id: bytes, arrived: Mapping[bytes, Row]) -> list[Row]:
    """Correct the arrived rows in place, and return the stored rows that change with them."""
    shown = {row.id: row for row in arrived.values() if row.project_key is not None}
    relatives = _relatives(conn, workspace_id, shown)
    before = [(row, row.columns()) for row in relatives.values()]
    everyone = relatives | shown
    traces: dict[object, list[Row]] = defaultdict(list)
    for row in everyone.values():
        # A run sent without a trace ID was filed under its parent's ID. The parent knows better.
        above = everyone.get(row.trace_id or b"")
        if above is not None and above.trace_id != row.trace_id:
            _refile(row, everyone)
        # By project too, so that a run written to one project cannot change the figures of another.
        traces[row.project_key, row.trace_id].append(row)
    for members in traces.values():
        _roll_up(members)
    return [row for row, columns in before if row.columns() != columns]


def _relatives(conn: sa.Connection, workspace_id: bytes, shown: Mapping[bytes, Row]) -> dict[bytes, Row]:
    projects = {row.project_key for row in shown.values()}

    def stored(column: sa.Column[bytes], values: set[bytes | None]) -> Iterable[Row]:
        found = map(Row.from_columns, bulk.rows_where(conn, column, values))
        return (row for row in found if row.workspace_id == workspace_id and row.project_key in projects)

    traces = {row.trace_id for row in shown.values()}
    perhaps_misfiled = {row.trace_id for row in shown.values() if row.trace_id == row.parent_run_id} - shown.keys()
    traces |= {parent.trace_id for parent in stored(runs.c.id, perhaps_misfiled)}
    return {row.id: row for row in stored(runs.c.trace_id, traces | shown.keys()) if row.id not in shown}


def _refile(row: Row, everyone: Mapping[bytes, Row]) -> None:
    passed: dict[bytes, Row] = {}
    while row.id not in passed:
        passed[row.id] = row
        above = everyone.get(row.trace_id or b"")
        if above is not None and above.project_key == row.project_key:
            row = above
    for each in passed.values():
        each.trace_id = row.trace_id


def _roll_up(members: list[Row]) -> None:
    members.sort(key=lambda row: (row.start_time, row.id))
    present = {row.id for row in members}
    root = next((row for row in members if row.parent_run_id is None), None)
    children: dict[bytes | None, list[Row]] = defaultdict(list)
    for row in members:
        if row.parent_run_id is None or row.parent_run_id in present:
            children[row.parent_run_id].append(row)
        else:  # until its parent arrives, it counts towards the root
            children[root.id if root else None].append(row)
    downwards = list(children[None])
    for row in downwards:
        downwards += children.get(row.id, ())
    for row in reversed(downwards):
        below = reported_usage.NO_USAGE
        for child in children.get(row.id, ()):
            below = reported_usage.add(below, child.total)
            if child.first_token_time is not None:
                row.first_token_time = min(child.first_token_time, row.first_token_time or child.first_token_time)
        row.own = reported_usage.own_share(row.own, below)
        row.total = reported_usage.add(row.own, below)
    if root and root.thread_id is None:
        root.thread_id = next((row.thread_id for row in members if row.thread_id), None)
