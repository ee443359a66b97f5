from tiebreak.server.datasets import ExamplesPurging, ExamplesWriting
from tiebreak.server.feature import Feature
from tiebreak.server.restricted import copy_sources, pages, routes
from tiebreak.server.reviews import JudgeTaught

FEATURE = Feature(
    routers=[routes.router],
    pages=pages.PAGES,
    listeners={
        ExamplesWriting: copy_sources.examples_writing,
        ExamplesPurging: copy_sources.examples_purging,
        JudgeTaught: copy_sources.judge_taught,
    },
)
