from tiebreak.server.access import pages, routes, sign_in
from tiebreak.server.core.context import Feature

FEATURE = Feature(routers=[routes.router, sign_in.router], pages=pages.PAGES)
