"""Removes runs from every table and index that holds anything of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access import audit
from tiebreak.server.access.roles import Principal
from tiebreak.server.core import bulk
from tiebreak.server.core.database import Transaction
from tiebreak.server.feedback.tables import feedback
from tiebreak.server.traces import rows, search
from tiebreak.server.traces.attachments import remove_attachments
from tiebreak.server.traces.labels import labels_of
from tiebreak.server.traces.tables import labels, run_bodies, run_labels, runs
from tiebreak.server.traces.writes import RunWrite

_RUNS_AT_ONCE = 500


@dataclass(frozen=True)
class TracesDeleting:
    """Emitted before traces are deleted from a project that stays. A listener that raises vetoes."""

    who: Principal
    project_id: UUID
    trace_ids: Collection[UUID]


class StoredRun(NamedTuple):
    key: int
    project_key: int | None
    start_time: int | None
    content: RunWrite


def delete_traces(tx: Transaction, who: Principal, project_key: int, project_id: UUID, ids: Collection[UUID]) -> int:
    """Delete whole traces with their attachments and feedback, and return how many runs that was."""
    rows.lock_runs(tx, who.workspace_id)
    tx.emit(TracesDeleting(who, project_id, ids))
    found = bulk.rows_where(tx.conn, runs.c.trace_id, {each.bytes for each in ids})
    doomed = [row for row in map(rows.Row.from_columns, found) if row.project_key == project_key]
    for start in range(0, len(doomed), _RUNS_AT_ONCE):
        stored = _with_content(tx.conn, doomed[start : start + _RUNS_AT_ONCE])
        _remove_dependants(tx.conn, who.workspace_id, [each.key for each in stored])
        remove_rows(tx.conn, who.workspace_id, stored)
    audit.record(tx, who, "traces.delete", str(project_id), trace_ids=list(ids), runs=len(doomed))
    return len(doomed)


def empty_project(tx: Transaction, workspace_id: UUID, project_key: int, project_id: UUID) -> None:
    conn = tx.conn
    for table in (run_labels, labels):
        conn.execute(table.delete().filter_by(project_key=project_key))
    conn.execute(feedback.delete().filter_by(project_id=project_id, workspace_id=workspace_id))
    while keys := conn.scalars(sa.select(runs.c.key).filter_by(project_key=project_key).limit(_RUNS_AT_ONCE)).all():
        _remove_dependants(conn, workspace_id, keys)
        _remove_runs(conn, workspace_id, keys)


def remove_rows(conn: sa.Connection, workspace_id: UUID, stored: Sequence[StoredRun]) -> None:
    """Remove the runs' rows, bodies, labels and words, as is also done before they are written anew."""
    if not stored:
        return
    shown = [(each, labels_of(each.content.body)) for each in stored if each.project_key is not None]
    carried = [(run.project_key, label.digest, run.start_time, run.key) for run, its in shown for label in its]
    bulk.delete_rows(conn, run_labels, carried)
    distinct = {(run.project_key, *label[:3]) for run, its in shown for label in its}
    unused = (
        "NOT EXISTS (SELECT 1 FROM run_labels r WHERE (r.project_key, r.digest) = (labels.project_key, labels.digest))"
    )
    bulk.delete_rows(conn, labels, list(distinct), unused)
    _remove_runs(conn, workspace_id, [each.key for each in stored])


def _with_content(conn: sa.Connection, some: Sequence[rows.Row]) -> list[StoredRun]:
    bodies = {key: rest for key, *rest in bulk.rows_where(conn, run_bodies.c.run_key, [row.key for row in some])}
    return [StoredRun(row.key, row.project_key, row.start_time, rows.unpack(row, *bodies[row.key])) for row in some]


def _remove_runs(conn: sa.Connection, workspace_id: UUID, keys: Sequence[int]) -> None:
    search.forget(conn, workspace_id, keys)
    conn.execute(run_bodies.delete().where(bulk.among(run_bodies.c.run_key, keys)))
    conn.execute(runs.delete().where(bulk.among(runs.c.key, keys)))


def _remove_dependants(conn: sa.Connection, workspace_id: UUID, keys: Sequence[int]) -> None:
    run_ids = sa.select(runs.c.id).where(bulk.among(runs.c.key, keys))
    conn.execute(feedback.delete().where(feedback.c.run_id.in_(run_ids), feedback.c.workspace_id == workspace_id))
    remove_attachments(conn, keys)
