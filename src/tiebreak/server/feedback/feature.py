from tiebreak.server.feature import Feature
from tiebreak.server.feedback import routes

FEATURE = Feature(routers=[routes.router])
