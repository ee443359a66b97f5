"""Turns a query into SQL that starts from the best index for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.core import bulk
from tiebreak.server.core.filter_language import And, Comparison, Filter, Search, parse_filter
from tiebreak.server.core.word_index import words_in
from tiebreak.server.traces import search
from tiebreak.server.traces.filters import IS_ERROR, Condition, RunFilters, conjuncts, digests_needed
from tiebreak.server.traces.tables import projects, run_labels, runs

_FEW = 5000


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
    feedback_from: datetime | None = None
    feedback_before: datetime | None = None
    """These two bound when the feedback that a filter tests was last changed."""
    oldest_first: bool = False


@dataclass(frozen=True)
class Selection:
    source: sa.FromClause
    """`runs`, perhaps joined to an index."""
    conditions: Sequence[sa.ColumnElement[bool]]
    start_time: sa.ColumnElement[Any] = runs.c.start_time
    key: sa.ColumnElement[int] = runs.c.key

    def select(self, *columns: Any) -> sa.Select[*tuple[Any, ...]]:
        return sa.select(*columns).select_from(self.source).where(*self.conditions)

    def ordered(self, oldest_first: bool, after: tuple[int, int] | None = None) -> sa.Select[*tuple[Any, ...]]:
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
    if query.project_ids is not None:
        owned = owned.where(projects.c.id.in_(query.project_ids))
    project_keys = conn.scalars(owned).all()
    tree = And((*_parsed(query.filter), *([Search(query.text)] if query.text else [])))
    groups = conjuncts(tree)
    conditions = _identities(conn, workspace_id, query)
    is_narrow = bool(conditions) or any(_is_identity(group[0]) for group in groups)
    conditions += _plain_conditions(query)
    in_projects = bulk.among(runs.c.project_key, project_keys)
    scope = [*conditions] if is_narrow else [in_projects, *conditions]
    filters = RunFilters(conn, workspace_id, project_keys, runs, scope, query.feedback_from, query.feedback_before)
    if groups:
        conditions.append(filters.compile(tree))
    for text, roots_only in ((query.trace_filter, True), (query.tree_filter, False)):
        conditions += [_in_trace(filters, node, roots_only) for node in _parsed(text)]

    # Adding 0 keeps the planner off the time indexes, which it would walk in full just to save a sort.
    unindexed = bulk.among(runs.c.project_key + 0, project_keys)
    if is_narrow:
        return Selection(runs, [unindexed, *conditions])
    digests = [digest for group in groups for digest in digests_needed(group)]
    if digests and query.thread_ids is None:
        return _from_label(conn, project_keys, digests, conditions, query)
    searches = [group[0].text for group in groups if isinstance(group[0], Search)]
    if any(search.is_rare(conn, words) for words in map(words_in, searches) if words):
        return Selection(runs, [unindexed, *conditions])
    return Selection(runs, [in_projects, *conditions])


def _parsed(text: str | None) -> list[Filter]:
    return [parse_filter(text)] if text and text.strip() else []


def _is_identity(node: Filter) -> bool:
    fields = ("id", "trace_id", "reference_example_id")
    return isinstance(node, Comparison) and node.operator in ("eq", "in") and node.field in fields and bool(node.value)


def _identities(conn: sa.Connection, workspace_id: UUID, query: RunQuery) -> list[Condition]:
    listed = {"id": query.ids, "trace_id": query.trace_ids, "reference_example_id": query.reference_example_ids}
    conditions: list[Condition] = [runs.c[name].in_(values) for name, values in listed.items() if values is not None]
    if query.keys is not None:
        conditions.append(bulk.among(runs.c.key, query.keys))
    if query.parent_run_id is not None:
        parent = sa.select(runs.c.trace_id).filter_by(id=query.parent_run_id, workspace_id=workspace_id)
        if trace_id := conn.scalar(parent):
            conditions.append(runs.c.trace_id == trace_id)
    return conditions


def _plain_conditions(query: RunQuery) -> list[Condition]:
    conditions: list[Condition] = _between(runs.c.start_time, query)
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
    return conditions


def _between(start_time: sa.ColumnElement[datetime], query: RunQuery) -> list[Condition]:
    lower = [start_time >= query.started_from] if query.started_from else []
    return [*lower, start_time < query.started_before] if query.started_before else lower


def _in_trace(filters: RunFilters, node: Filter, roots_only: bool) -> Condition:
    other = runs.alias()
    traces = sa.select(runs.c.trace_id).where(*filters.scope).correlate(None)
    eligible = [bulk.among(other.c.project_key + 0, filters.project_keys)]
    eligible += [other.c.parent_run_id.is_(None)] if roots_only else []
    matches = replace(filters, runs=other, scope=[other.c.trace_id.in_(traces), *eligible]).compile(node)
    return sa.exists().where(other.c.trace_id == runs.c.trace_id, *eligible, matches).correlate(runs)


def _from_label(
    conn: sa.Connection, project_keys: Sequence[int], digests: list[int], conditions: list[Condition], query: RunQuery
) -> Selection:
    """Walk the runs of the rarest label, which its index holds in time order."""
    index = run_labels.alias("leading_label")
    within = [bulk.among(index.c.project_key, project_keys), *_between(index.c.start_time, query)]

    def carriers(digest: int) -> int:
        some = sa.select(index.c.run_key).where(*within, index.c.digest == digest).limit(_FEW).subquery()
        return conn.execute(sa.select(sa.func.count()).select_from(some)).scalar_one()

    rarest = min(digests[:8], key=carriers) if len(digests) > 1 else digests[0]
    source = index.join(runs, runs.c.key == index.c.run_key)
    return Selection(source, [*within, index.c.digest == rarest, *conditions], index.c.start_time, index.c.run_key)
