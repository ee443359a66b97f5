from tiebreak.server.datasets import ExamplesPurging, ExamplesWriting
from tiebreak.server.feature import Feature
from tiebreak.server.restricted import origins, pages, routes
from tiebreak.server.reviews import JudgeTaught

FEATURE = Feature(
    routers=[routes.router],
    pages=pages.PAGES,
    listeners={
        ExamplesWriting: origins.examples_writing,
        ExamplesPurging: origins.examples_purging,
        JudgeTaught: origins.judge_taught,
    },
)
