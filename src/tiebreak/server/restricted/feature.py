from tiebreak.server.core.context import Feature
from tiebreak.server.restricted import pages, routes

FEATURE = Feature(routers=[routes.router], pages=pages.PAGES)
