from tiebreak.server.core.context import Feature
from tiebreak.server.core.database import Transaction
from tiebreak.server.datasets.events import DatasetDeleting
from tiebreak.server.evaluators import (
    corrections,
    evaluator_routes,
    matching,
    pages,
    rule_routes,
    rules,
    spend_routes,
    tasks,
    working,
)
from tiebreak.server.feedback.records import FeedbackSaved
from tiebreak.server.traces.deletion import TracesDeleting
from tiebreak.server.traces.ingest import RunsStored
from tiebreak.server.traces.projects import ProjectDeleting


def _follow_feedback(tx: Transaction, event: FeedbackSaved) -> None:
    corrections.note_corrections(tx, event)
    matching.note_feedback(tx, event)


FEATURE = Feature(
    routers=[spend_routes.router, evaluator_routes.router, rule_routes.router],
    pages=pages.PAGES,
    listeners={
        RunsStored: matching.note_runs,
        FeedbackSaved: _follow_feedback,
        TracesDeleting: rules.forget_traces,
        ProjectDeleting: rules.forget_project,
        DatasetDeleting: rules.forget_dataset,
    },
    jobs={
        matching.MATCH_JOB: matching.match_arrivals,
        rules.BACKFILL_JOB: matching.backfill,
        tasks.WORK_JOB: working.work,
    },
)
