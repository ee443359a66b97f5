from tiebreak.server.core.context import Feature
from tiebreak.server.core.database import Transaction
from tiebreak.server.core.delivery.channels import ChannelDeleted
from tiebreak.server.feedback.records import FeedbackRemoved, FeedbackSaved
from tiebreak.server.monitoring import alerts, counting, pages, routes, rules, tag_moves, watches
from tiebreak.server.policies.store import PolicyStored
from tiebreak.server.prompts.events import TagDeleting, TagMoved
from tiebreak.server.releases.events import ReleaseMoved
from tiebreak.server.traces.deletion import TracesDeleting
from tiebreak.server.traces.ingest.storing import RunsStored
from tiebreak.server.traces.projects import ProjectDeleting


def _look_again(tx: Transaction, event: counting.TracesCounted) -> None:
    watches.check_soon(tx, event.workspace_id)
    alerts.check_soon(tx, event.workspace_id)


FEATURE = Feature(
    routers=[routes.router],
    pages=pages.PAGES,
    listeners={
        RunsStored: counting.runs_stored,
        FeedbackSaved: counting.feedback_saved,
        FeedbackRemoved: counting.feedback_removed,
        TracesDeleting: counting.traces_deleting,
        ProjectDeleting: counting.project_deleting,
        counting.TracesCounted: _look_again,
        ChannelDeleted: rules.forget_channel,
        ReleaseMoved: watches.release_moved,
        PolicyStored: watches.policy_stored,
        TagMoved: tag_moves.tag_changed,
        TagDeleting: tag_moves.tag_changed,
    },
    jobs={
        counting.COUNT_JOB: counting.count_backlog,
        watches.WATCH_JOB: watches.check_release,
        alerts.ALERTS_JOB: alerts.check_workspace,
    },
)
