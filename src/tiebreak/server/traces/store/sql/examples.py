"""An experiment's figures for each example, summed up by the database. Examples go by their IDs' bytes, for speed."""

from collections import defaultdict

import sqlalchemy as sa

from tiebreak.server.feedback import feedback, where_not_blinded
from tiebreak.server.traces.runs import RunQuery
from tiebreak.server.traces.store.records import ExampleFigures, ExampleResults
from tiebreak.server.traces.store.sql.filter_compiler import IS_ERROR
from tiebreak.server.traces.store.sql.selection import RunSelection, StoreScope
from tiebreak.server.traces.store.sql.stats import LATENCY_MICROS
from tiebreak.server.traces.store.sql.tables import runs
from tiebreak.server.traces.store.sql.unpriced import TRACE_HAS_UNPRICED

_EXAMPLE = sa.type_coerce(runs.c.reference_example_id, sa.LargeBinary)
_HAS_EXAMPLE = runs.c.reference_example_id.is_not(None)


class Examples(StoreScope):
    def results_by_example(self, query: RunQuery) -> ExampleResults:
        selection = self.select(query)
        return ExampleResults(self._figures(selection), *self._feedback(selection))

    def results_version(self, query: RunQuery) -> object:
        sums = map(sa.func.sum, (*runs.c["total_cost", "total_tokens"], feedback.c.score))
        latest = map(sa.func.max, (runs.c.written_at, feedback.c.modified_at))
        counts = sa.func.count(), sa.func.count(feedback.c.label), sa.func.count(feedback.c.key)
        statement = self.select(query).select(*sums, *latest, *counts)
        on_run = (feedback.c.run_id == runs.c.id) & (feedback.c.workspace_id == self.workspace_id)
        return tuple(self.conn.execute(statement.outerjoin(feedback, on_run)).one())

    def _figures(self, selection: RunSelection) -> dict[bytes, ExampleFigures]:
        errors, latency = sa.func.count().filter(runs.c.status == IS_ERROR), sa.cast(LATENCY_MICROS, sa.Double) / 1e6
        costs = sa.func.avg(runs.c.total_cost), sa.func.count(runs.c.total_cost)
        unpriced = sa.func.count().filter(TRACE_HAS_UNPRICED)
        columns = (_EXAMPLE, sa.func.count(), errors, sa.func.avg(latency), *costs, unpriced)
        statement = selection.select(*columns).where(_HAS_EXAMPLE).group_by(_EXAMPLE)
        rows = self.conn.execute(statement.order_by(sa.func.min(runs.c.start_time), _EXAMPLE)).all()
        return {example: ExampleFigures(*figures) for example, *figures in rows}

    def _feedback(
        self, selection: RunSelection
    ) -> tuple[dict[str, dict[bytes, float]], dict[str, dict[bytes, set[str]]]]:
        label = sa.case((feedback.c.score.is_(None), feedback.c.label))
        cell = (feedback.c.key, _EXAMPLE, label)
        mean = sa.func.avg(feedback.c.score).filter(runs.c.status != IS_ERROR)
        statement = (
            selection.select(*cell, mean, sa.func.count(feedback.c.score))
            .join(feedback, feedback.c.run_id == runs.c.id)
            .where(_HAS_EXAMPLE, feedback.c.workspace_id == self.workspace_id, ~feedback.c.is_error)
            .where(feedback.c.comparative_experiment_id.is_(None), *where_not_blinded(self.visibility.blinding))
            .group_by(*cell)
        )
        scores: dict[str, dict[bytes, float]] = defaultdict(dict)
        labels: dict[str, dict[bytes, set[str]]] = defaultdict(dict)
        for key, example, text, score, scored in self.conn.execute(statement).all():
            if score is not None:
                scores[key][example] = score
            elif scored:
                scores.setdefault(key, {})
            elif text is not None:
                labels[key].setdefault(example, set()).add(text)
        return dict(scores), dict(labels)
