from tiebreak.server.feature import Feature
from tiebreak.server.system import routes

FEATURE = Feature(routers=[routes.router])
