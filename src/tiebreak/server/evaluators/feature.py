from tiebreak.server.datasets import DatasetDeleting
from tiebreak.server.db.database import Transaction
from tiebreak.server.delivery.channels import ChannelDeleted
from tiebreak.server.evaluators import (
    connection_dependents,
    corrections,
    dependents,
    evaluator_routes,
    matching,
    pages,
    rule_routes,
    rules,
    sent,
    spend_routes,
    tasks,
    working,
)
from tiebreak.server.feature import Feature
from tiebreak.server.feedback import FeedbackSaved
from tiebreak.server.traces import ProjectDeleting, RunQuery, RunsStored, TracesDeleting


def _follow_feedback(tx: Transaction, event: FeedbackSaved) -> None:
    corrections.note_corrections(tx, event)
    matching.note_feedback(tx, event)


def _traces_deleting(tx: Transaction, event: TracesDeleting) -> None:
    theirs = RunQuery(project_ids=[event.project_id], trace_ids=list(event.trace_ids))
    sent.forget_delivered_runs(tx, event.who.workspace_id, theirs)
    rules.forget_traces(tx, event)


FEATURE = Feature(
    routers=[spend_routes.router, evaluator_routes.router, rule_routes.router],
    pages=pages.PAGES,
    listeners={
        RunsStored: matching.note_runs,
        FeedbackSaved: _follow_feedback,
        TracesDeleting: _traces_deleting,
        ProjectDeleting: rules.forget_project,
        ChannelDeleted: rules.forget_channel,
        DatasetDeleting: rules.forget_dataset,
    },
    jobs={
        matching.MATCH_JOB: matching.match_arrivals,
        rules.BACKFILL_JOB: matching.backfill,
        tasks.WORK_JOB: working.work,
    },
    dependents=[dependents.find, connection_dependents.find],
)
