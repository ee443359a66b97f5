from tiebreak.server.core.context import Feature
from tiebreak.server.datasets.events import ExamplesWriting
from tiebreak.server.restricted import origins, pages, routes
from tiebreak.server.reviews.teaching import JudgeTaught

FEATURE = Feature(
    routers=[routes.router],
    pages=pages.PAGES,
    listeners={ExamplesWriting: origins.examples_writing, JudgeTaught: origins.judge_taught},
)
