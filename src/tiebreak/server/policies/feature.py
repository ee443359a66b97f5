from tiebreak.server.feature import Feature
from tiebreak.server.policies import dependents, routes

FEATURE = Feature(routers=[routes.router], dependents=[dependents.find])
