from tiebreak.server.access import Permission
from tiebreak.server.feature import Feature
from tiebreak.server.models import pages, routes
from tiebreak.server.web.registry import Pages, SettingsTab

FEATURE = Feature(
    routers=[routes.router],
    pages=Pages(__file__, [pages.router], settings=[SettingsTab("Models", "models", Permission.ADMINISTER, order=30)]),
)
