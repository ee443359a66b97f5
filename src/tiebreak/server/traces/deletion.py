"""Removes runs from every table and index that holds anything of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import UUID

import sqlalchemy as sa
from msgspec.structs import replace

from tiebreak.server.access import audit
from tiebreak.server.access.roles import Principal
from tiebreak.server.core import bulk, clock
from tiebreak.server.core.database import Transaction
from tiebreak.server.feedback.tables import feedback
from tiebreak.server.traces import rows, search
from tiebreak.server.traces.attachments import remove_attachments
from tiebreak.server.traces.labels import labels_of
from tiebreak.server.traces.tables import labels, run_bodies, run_labels, runs
from tiebreak.server.traces.writes import RunWrite

_RUNS_AT_ONCE = 500
ERASED = "(erased)"


@dataclass(frozen=True)
class TracesDeleting:
    """Emitted before traces are deleted from a project that stays. A listener that raises vetoes."""

    who: Principal
    project_id: UUID
    trace_ids: Collection[UUID]
    is_expiry: bool = False
    """They are only past their retention period, so totals may go on counting them."""


@dataclass(frozen=True)
class RetentionExtending:
    """Asks that these runs' traces be kept for the longer of their project's two periods."""

    workspace_id: UUID
    run_ids: Collection[UUID]
    """A trace's own ID will do."""


class StoredRun(NamedTuple):
    key: int
    project_key: int | None
    start_time: int | None
    content: RunWrite


def delete_traces(tx: Transaction, who: Principal, project_key: int, project_id: UUID, ids: Collection[UUID]) -> int:
    """Delete whole traces with their attachments and feedback, and return how many runs that was."""
    removed = len(remove_traces(tx, who, project_key, project_id, ids))
    audit.record(tx, who, "traces.delete", str(project_id), trace_ids=list(ids), runs=removed)
    return removed


def remove_traces(
    tx: Transaction, who: Principal, project_key: int, project_id: UUID, ids: Collection[UUID], is_expiry: bool = False
) -> list[rows.Row]:
    """Like `delete_traces`, for a caller that writes its own audit entry."""
    rows.lock_runs(tx, who.workspace_id)
    tx.emit(TracesDeleting(who, project_id, ids, is_expiry))
    doomed = [row for row in rows_of_traces(tx.conn, who.workspace_id, ids) if row.project_key == project_key]
    remove_runs(tx.conn, who.workspace_id, doomed)
    return doomed


def remove_runs(conn: sa.Connection, workspace_id: UUID, doomed: Sequence[rows.Row]) -> None:
    for some in bulk.in_batches(doomed, _RUNS_AT_ONCE):
        stored = _with_content(conn, some)
        _remove_dependants(conn, workspace_id, [each.key for each in stored])
        remove_rows(conn, workspace_id, stored)


def blank_runs(tx: Transaction, workspace_id: UUID, found: Sequence[rows.Row]) -> None:
    """Take out runs' content, files and metadata. Their IDs, names, times, status and usage stay."""
    conn, now = tx.conn, clock.to_micros(clock.now())
    for some in bulk.in_batches(found, _RUNS_AT_ONCE):
        stored = _with_content(conn, some)
        remove_attachments(conn, [row.key for row in some])
        remove_rows(conn, workspace_id, stored)
        blanks = [rows.pack(_blank(each.content)) for each in stored]
        kept = [replace(row, thread_id=None, written_at=max(now, row.written_at + 1)) for row in some]
        bulk.insert_rows(conn, runs, [row.columns() for row in kept])
        bulk.insert_rows(conn, run_bodies, [(r.key, b.error, b.body) for r, b in zip(kept, blanks, strict=True)])
        search.index_later(tx, workspace_id, [row for row in kept if row.project_key is not None])


def _blank(run: RunWrite) -> RunWrite:
    body: dict[str, Any] = {name: run.body[name] for name in ("dotted_order", "status") if name in run.body}
    body |= {"inputs": {}} | ({"outputs": {"output": ERASED}} if "outputs" in run.body else {})
    return replace(run, body=body, error=run.error and ERASED)


def rows_of_traces(conn: sa.Connection, workspace_id: UUID, ids: Collection[UUID]) -> list[rows.Row]:
    found = map(rows.Row.from_columns, bulk.rows_where(conn, runs.c.trace_id, {each.bytes for each in ids}))
    return [row for row in found if row.workspace_id == workspace_id.bytes]


def rows_by_key(conn: sa.Connection, keys: Collection[int]) -> list[rows.Row]:
    return list(map(rows.Row.from_columns, bulk.rows_where(conn, runs.c.key, keys)))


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
