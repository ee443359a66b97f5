from tiebreak.server.feature import Feature
from tiebreak.server.prompts import pages, polling, routes

FEATURE = Feature(routers=[routes.router, polling.router], pages=pages.PAGES)
