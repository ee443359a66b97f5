from tiebreak.server.core.context import Feature
from tiebreak.server.datasets.events import ExamplesPurging, ExamplesWriting
from tiebreak.server.restricted import origins, pages, routes
from tiebreak.server.reviews.teaching import JudgeTaught

FEATURE = Feature(
    routers=[routes.router],
    pages=pages.PAGES,
    listeners={
        ExamplesWriting: origins.examples_writing,
        ExamplesPurging: origins.examples_purging,
        JudgeTaught: origins.judge_taught,
    },
)
