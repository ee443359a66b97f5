from tiebreak.server.access import pages
from tiebreak.server.access.roles import Permission
from tiebreak.server.access.routes import sign_in, workspaces
from tiebreak.server.feature import Feature
from tiebreak.server.web.registry import Nav, Pages, SettingsTab

FEATURE = Feature(
    routers=[workspaces.router, sign_in.router],
    pages=Pages(
        __file__,
        [pages.router, pages.unprefixed],
        nav=[Nav("Settings", "settings", "settings", Permission.IDENTIFY, key="s", order=99)],
        settings=[
            SettingsTab("Members", "members", Permission.READ, order=10),
            SettingsTab("API keys", "keys", Permission.READ, order=20),
            SettingsTab("Workspace", "workspace", Permission.READ, order=70),
            SettingsTab("Audit log", "audit", Permission.ADMINISTER, order=80),
            SettingsTab("Account", "account", Permission.IDENTIFY, order=90),
        ],
        slots={"sign-in": pages.sign_in_form, "sidebar.top": pages.workspace_switcher},
    ),
)
