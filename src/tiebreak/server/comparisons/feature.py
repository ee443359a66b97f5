from tiebreak.server.access import Permission
from tiebreak.server.comparisons import reviewing
from tiebreak.server.comparisons.events import VerdictChanged
from tiebreak.server.comparisons.pages import reports
from tiebreak.server.comparisons.pages import server_runs as server_run_pages
from tiebreak.server.comparisons.routes import comparisons, reviews, server_runs
from tiebreak.server.comparisons.server_runs import dependents, failures, launching, running
from tiebreak.server.datasets import DatasetDeleting, DatasetTagMoving, ExamplesPurging, ExamplesWriting
from tiebreak.server.db.database import Transaction
from tiebreak.server.feature import Feature
from tiebreak.server.policies import PolicyStored
from tiebreak.server.prompts import CommitCreated, TagMoving
from tiebreak.server.traces import ProjectDeleting
from tiebreak.server.web.registry import Nav, Pages

_MAY_OUTDATE = (TagMoving, PolicyStored, ExamplesWriting, DatasetTagMoving, VerdictChanged)


def _examples_purging(tx: Transaction, event: ExamplesPurging) -> None:
    reviewing.check_reviews_later(tx, event.who.workspace_id)
    failures.examples_purging(tx, event)


FEATURE = Feature(
    routers=[comparisons.router, reviews.router, server_runs.router],
    listeners={
        CommitCreated: running.on_commit,
        ExamplesPurging: _examples_purging,
        DatasetDeleting: failures.forget_deleted,
        ProjectDeleting: failures.forget_deleted,
        **dict.fromkeys(_MAY_OUTDATE, lambda tx, event: reviewing.check_reviews_later(tx, event.who.workspace_id)),
    },
    jobs={
        launching.RUN: running.run_comparison,
        running.ON_COMMIT: running.compare_commit,
        reviewing.WITHDRAW_STALE: reviewing.withdraw_stale_reviews,
    },
    pages=Pages(
        __file__,
        [reports.router, server_run_pages.router],
        nav=[Nav("Comparisons", "comparisons", "compare", Permission.READ, key="c", order=10)],
        slots={
            "commit.top": reports.commit_slot,
            "commit.actions": server_run_pages.commit_link,
            "report.top": server_run_pages.failure_notice,
        },
    ),
    dependents=[dependents.find],
)
