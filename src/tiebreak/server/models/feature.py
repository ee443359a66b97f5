from tiebreak.server.feature import Feature
from tiebreak.server.models import pages, routes

FEATURE = Feature(routers=[routes.router], pages=pages.PAGES)
