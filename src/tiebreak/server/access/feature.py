from tiebreak.server.access import member_routes, pages, routes, settings_pages, sign_in, single_sign_on
from tiebreak.server.access.roles import Permission
from tiebreak.server.core.context import Feature
from tiebreak.server.core.web.registry import Nav, Pages

FEATURE = Feature(
    routers=[routes.router, member_routes.router, sign_in.router, single_sign_on.router],
    pages=Pages(
        __file__,
        [pages.router, pages.unprefixed, settings_pages.router, settings_pages.unprefixed],
        nav=[Nav("Settings", "settings", "settings", Permission.IDENTIFY, key="s", order=99)],
        slots={"sign-in": settings_pages.sign_in_form, "sidebar.top": settings_pages.switcher},
    ),
)
