"""Turns a query into SQL that starts from the best index for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.core import bulk
from tiebreak.server.traces.tables import projects, runs

IS_ERROR = sa.literal_column("'error'", sa.Text)  # SQLite uses a partial index only for a literal


@dataclass(frozen=True, kw_only=True)
class RunQuery:
    """A run matches when it meets every condition that is not None."""

    project_ids: Sequence[UUID] | None = None
    ids: Sequence[UUID] | None = None
    keys: Sequence[int] | None = None
    trace_ids: Sequence[UUID] | None = None
    thread_ids: Sequence[str] | None = None
    parent_run_id: UUID | None = None
    reference_example_ids: Sequence[UUID] | None = None
    is_root: bool | None = None
    run_type: str | None = None
    has_error: bool | None = None
    started_from: datetime | None = None
    started_before: datetime | None = None
    text: str | None = None
    filter: str | None = None
    trace_filter: str | None = None
    """Tests the root of the run's trace."""
    tree_filter: str | None = None
    """Tests whether any run of the trace matches."""
    oldest_first: bool = False


@dataclass(frozen=True)
class Selection:
    source: sa.FromClause
    """`runs`, perhaps joined to an index."""
    conditions: Sequence[sa.ColumnElement[bool]]
    start_time: sa.ColumnElement[Any] = runs.c.start_time
    key: sa.ColumnElement[int] = runs.c.key

    def select(self, *columns: Any) -> sa.Select[Any]:
        return sa.select(*columns).select_from(self.source).where(*self.conditions)

    def ordered(self, oldest_first: bool, after: tuple[int, int] | None = None) -> sa.Select[Any]:
        """Select keys by start time, then key: a total order, so that paging neither repeats nor skips."""
        time, key = sa.type_coerce(self.start_time, sa.BigInteger), self.key
        statement = self.select(runs.c.key).order_by(*((time, key) if oldest_first else (time.desc(), key.desc())))
        if after is None:
            return statement
        if oldest_first:
            return statement.where(time >= after[0], (time > after[0]) | (key > after[1]))
        return statement.where(time <= after[0], (time < after[0]) | (key < after[1]))


def select_runs(conn: sa.Connection, workspace_id: UUID, query: RunQuery) -> Selection:
    owned = sa.select(projects.c.key).filter_by(workspace_id=workspace_id)
    listed = {
        runs.c.id: query.ids,
        runs.c.trace_id: query.trace_ids,
        runs.c.reference_example_id: query.reference_example_ids,
    }
    conditions: list[sa.ColumnElement[bool]] = [
        column.in_(values) for column, values in listed.items() if values is not None
    ]
    if query.keys is not None:
        conditions.append(bulk.among(runs.c.key, query.keys))
    if query.project_ids is not None:
        owned = owned.where(projects.c.id.in_(query.project_ids))
    conditions.append((runs.c.project_key + 0 if conditions else runs.c.project_key).in_(conn.scalars(owned).all()))
    if query.thread_ids is not None:
        conditions.append(runs.c.thread_id.in_(query.thread_ids))
    if query.parent_run_id is not None:
        conditions.append(runs.c.parent_run_id == query.parent_run_id)
    if query.is_root is not None:
        conditions.append(runs.c.parent_run_id.is_(None) if query.is_root else runs.c.parent_run_id.is_not(None))
    if query.run_type is not None:
        conditions.append(runs.c.run_type == query.run_type.lower())
    if query.has_error is not None:
        conditions.append(runs.c.status == IS_ERROR if query.has_error else runs.c.status != IS_ERROR)
    if query.started_from is not None:
        conditions.append(runs.c.start_time >= query.started_from)
    if query.started_before is not None:
        conditions.append(runs.c.start_time < query.started_before)
    return Selection(runs, conditions)
