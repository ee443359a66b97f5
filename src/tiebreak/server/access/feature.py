from tiebreak.server.access import member_routes, pages, routes, settings_pages, sign_in, single_sign_on
from tiebreak.server.access.roles import Permission
from tiebreak.server.feature import Feature
from tiebreak.server.web.registry import Nav, Pages, SettingsTab

FEATURE = Feature(
    routers=[routes.router, member_routes.router, sign_in.router, single_sign_on.router],
    pages=Pages(
        __file__,
        [pages.router, pages.unprefixed, settings_pages.router, settings_pages.unprefixed],
        nav=[Nav("Settings", "settings", "settings", Permission.IDENTIFY, key="s", order=99)],
        settings=[
            SettingsTab("Members", "members", Permission.READ, order=10),
            SettingsTab("API keys", "keys", Permission.READ, order=20),
            SettingsTab("Workspace", "workspace", Permission.READ, order=70),
            SettingsTab("Audit log", "audit", Permission.ADMINISTER, order=80),
            SettingsTab("Account", "account", Permission.IDENTIFY, order=90),
        ],
        slots={"sign-in": settings_pages.sign_in_form, "sidebar.top": settings_pages.switcher},
    ),
)
