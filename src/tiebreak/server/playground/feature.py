from tiebreak.server.access.roles import Permission
from tiebreak.server.core.context import Feature
from tiebreak.server.core.web.registry import Nav, Pages
from tiebreak.server.playground import pages, routes

FEATURE = Feature(
    routers=[routes.router],
    pages=Pages(
        __file__,
        [pages.router],
        nav=[Nav("Playground", "playground", "play", Permission.EDIT, key="l", order=25)],
        slots={"run.actions": pages.run_link},
    ),
)
