from tiebreak.server.feature import Feature
from tiebreak.server.system.routes import dependents, info, unsupported

FEATURE = Feature(routers=[info.router, dependents.router, unsupported.router])
