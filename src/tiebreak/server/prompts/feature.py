from tiebreak.server.core.context import Feature
from tiebreak.server.prompts import routes

FEATURE = Feature(routers=[routes.router])
