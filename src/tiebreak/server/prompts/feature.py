from tiebreak.server.core.context import Feature
from tiebreak.server.prompts import polling, routes

FEATURE = Feature(routers=[routes.router, polling.router])
