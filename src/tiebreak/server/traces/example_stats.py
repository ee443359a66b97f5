"""An experiment's figures for each example, summed up by the database. Examples go by their IDs' bytes, for speed."""

from collections import defaultdict
from typing import Any, NamedTuple
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access import withholding
from tiebreak.server.feedback.tables import feedback
from tiebreak.server.traces.filters.compiler import IS_ERROR
from tiebreak.server.traces.selection import RunQuery, select_runs
from tiebreak.server.traces.stats import LATENCY_MICROS
from tiebreak.server.traces.tables import runs
from tiebreak.server.traces.unpriced import TRACE_HAS_UNPRICED

_EXAMPLE = sa.type_coerce(runs.c.reference_example_id, sa.LargeBinary)
_HAS_EXAMPLE = runs.c.reference_example_id.is_not(None)


class Figures(NamedTuple):
    """Latency, in seconds, and cost are means over the example's runs."""

    runs: int
    errors: int
    latency: float | None
    cost: float | None
    priced: int
    """How many of the runs have a cost."""
    unpriced: int
    """How many made a call with no price."""


def figures_by_example(conn: sa.Connection, workspace_id: UUID, query: RunQuery) -> dict[bytes, Figures]:
    """In the order in which the examples were first run."""
    errors, latency = sa.func.count().filter(runs.c.status == IS_ERROR), sa.cast(LATENCY_MICROS, sa.Double) / 1e6
    costs = sa.func.avg(runs.c.total_cost), sa.func.count(runs.c.total_cost), sa.func.count().filter(TRACE_HAS_UNPRICED)
    columns = (_EXAMPLE, sa.func.count(), errors, sa.func.avg(latency), *costs)
    statement = select_runs(conn, workspace_id, query).select(*columns).where(_HAS_EXAMPLE).group_by(_EXAMPLE)
    rows = conn.execute(statement.order_by(sa.func.min(runs.c.start_time), _EXAMPLE)).all()
    return {example: Figures(*figures) for example, *figures in rows}


def feedback_by_example(
    conn: sa.Connection, workspace_id: UUID, query: RunQuery
) -> tuple[dict[str, dict[bytes, float]], dict[str, dict[bytes, set[str]]]]:
    """Return the mean scores of runs that did not crash, and labels that have no score, each by key and example."""
    label = sa.case((feedback.c.score.is_(None), feedback.c.label))
    cell = (feedback.c.key, _EXAMPLE, label)
    statement = (
        select_runs(conn, workspace_id, query)
        .select(*cell, sa.func.avg(feedback.c.score).filter(runs.c.status != IS_ERROR), sa.func.count(feedback.c.score))
        .join(feedback, feedback.c.run_id == runs.c.id)
        .where(_HAS_EXAMPLE, feedback.c.workspace_id == workspace_id, ~feedback.c.is_error)
        .where(feedback.c.comparative_experiment_id.is_(None), *withholding.current().feedback_conditions)
        .group_by(*cell)
    )
    scores: dict[str, dict[bytes, float]] = defaultdict(dict)
    labels: dict[str, dict[bytes, set[str]]] = defaultdict(dict)
    for key, example, text, score, scored in conn.execute(statement).all():
        if score is not None:
            scores[key][example] = score
        elif scored:
            scores.setdefault(key, {})
        elif text is not None:
            labels[key].setdefault(example, set()).add(text)
    return dict(scores), dict(labels)


def fingerprint(conn: sa.Connection, workspace_id: UUID, query: RunQuery) -> tuple[Any, ...]:
    """Changes when the results of the two functions above do, and takes a quarter of their time."""
    of_runs = sa.func.count(), sa.func.max(runs.c.written_at), *map(sa.func.sum, runs.c["total_cost", "total_tokens"])
    of_feedback = sa.func.max(feedback.c.modified_at), sa.func.sum(feedback.c.score), sa.func.count(feedback.c.label)
    statement = select_runs(conn, workspace_id, query).select(*of_runs, *of_feedback, sa.func.count(feedback.c.key))
    on_run = (feedback.c.run_id == runs.c.id) & (feedback.c.workspace_id == workspace_id)
    return tuple(conn.execute(statement.outerjoin(feedback, on_run)).one())
