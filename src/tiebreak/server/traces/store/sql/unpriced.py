"""Which sums of costs leave out a call with no price, and are therefore only a lower bound."""

from collections.abc import Collection, Sequence
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.db import bulk
from tiebreak.server.traces.filters.columns import has_row
from tiebreak.server.traces.runs import Run
from tiebreak.server.traces.store.sql.tables import runs


def _is_unpriced(run: sa.FromClause) -> sa.ColumnElement[bool]:
    """Spelled as the index of such calls is, with no parameter, or the databases would not use that."""
    return (run.c.own_total_tokens > sa.literal_column("0")) & run.c.own_total_cost.is_(None)


_CALL = runs.alias("unpriced_call")
_IN_ITS_TRACE = (_CALL.c.project_key == runs.c.project_key) & (_CALL.c.trace_id == runs.c.trace_id)
TRACE_HAS_UNPRICED = has_row(runs, _IN_ITS_TRACE, _is_unpriced(_CALL))
IS_UNPRICED = _is_unpriced(runs)


def in_partial_traces(conn: sa.Connection, run_keys: Collection[int]) -> set[int]:
    """Return those of these runs whose trace has a call with no price."""
    query = sa.select(runs.c.key).where(bulk.among(runs.c.key, run_keys), TRACE_HAS_UNPRICED)
    return set(conn.scalars(query)) if run_keys else set()


def partial_runs(conn: sa.Connection, workspace_id: UUID, shown: Sequence[Run]) -> set[UUID]:
    """Return those of these runs that have a cost, and also a call with no price below them."""
    costed = {run.key: run for run in shown if run.total_cost is not None}
    found = [costed[key] for key in in_partial_traces(conn, costed)]
    partial = {run.id for run in found if run.parent_run_id is None}
    if steps := [run for run in found if run.parent_run_id and run.total_tokens != run.own_usage.total_tokens]:
        calls = sa.select(_CALL.c.parent_run_id.label("id")).join_from(runs, _CALL, _IN_ITS_TRACE)
        one_of_each_trace = {(run.project.key, run.trace_id): run.key for run in steps}.values()
        above = calls.where(bulk.among(runs.c.key, one_of_each_trace), _is_unpriced(_CALL)).cte(recursive=True)
        parents = sa.select(runs.c.parent_run_id).where(runs.c.id == above.c.id, runs.c.workspace_id == workspace_id)
        above = above.union(parents)
        partial.update(conn.scalars(sa.select(above.c.id).where(above.c.id.in_([run.id for run in steps]))))
    return partial
