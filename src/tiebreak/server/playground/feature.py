from tiebreak.server.core.context import Feature
from tiebreak.server.datasets.events import DatasetDeleting, ExamplesPurging
from tiebreak.server.playground import failures, orders, pages, routes, running
from tiebreak.server.prompts.events import CommitCreated
from tiebreak.server.traces.projects import ProjectDeleting

FEATURE = Feature(
    routers=[routes.router],
    listeners={
        CommitCreated: running.on_commit,
        ExamplesPurging: failures.examples_purging,
        DatasetDeleting: failures.forget_deleted,
        ProjectDeleting: failures.forget_deleted,
    },
    jobs={orders.RUN: running.run_comparison, running.ON_COMMIT: running.compare_commit},
    pages=pages.PAGES,
)
