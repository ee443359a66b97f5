from tiebreak.server.core.context import Feature
from tiebreak.server.playground import orders, pages, routes, running
from tiebreak.server.prompts.events import CommitCreated

FEATURE = Feature(
    routers=[routes.router],
    listeners={CommitCreated: running.on_commit},
    jobs={orders.RUN: running.run_comparison, running.ON_COMMIT: running.compare_commit},
    pages=pages.PAGES,
)
