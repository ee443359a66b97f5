from tiebreak.server.feature import Feature
from tiebreak.server.feedback import routes, token_routes

FEATURE = Feature(routers=[token_routes.router, routes.router])
