from tiebreak.server.access import Permission
from tiebreak.server.feature import Feature
from tiebreak.server.prompts import pages, routes
from tiebreak.server.web.registry import Nav, Pages

FEATURE = Feature(
    routers=[routes.router],
    pages=Pages(
        __file__,
        [pages.router],
        nav=[Nav("Prompts", "prompts", "prompt", Permission.READ, key="p", order=20)],
        search=pages.search,
        sdk_links=[r"/prompts/[^/]+(/[^/]+)?"],
    ),
)
