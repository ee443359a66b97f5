from tiebreak.server.access import Permission
from tiebreak.server.datasets import ExamplesPurging, ExamplesWriting
from tiebreak.server.feature import Feature
from tiebreak.server.restricted import copy_sources, pages, routes
from tiebreak.server.reviews import JudgeTaught
from tiebreak.server.web.registry import Pages, SettingsTab

FEATURE = Feature(
    routers=[routes.router],
    pages=Pages(
        __file__,
        [pages.router],
        settings=[SettingsTab("Restrictions", "restrictions", Permission.ADMINISTER, order=60)],
        slots={"prompt.actions": pages.owners_badge},
    ),
    listeners={
        ExamplesWriting: copy_sources.examples_writing,
        ExamplesPurging: copy_sources.examples_purging,
        JudgeTaught: copy_sources.judge_taught,
    },
)
