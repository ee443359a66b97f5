from tiebreak.server.core.context import Feature
from tiebreak.server.policies import routes

FEATURE = Feature(routers=[routes.router])
