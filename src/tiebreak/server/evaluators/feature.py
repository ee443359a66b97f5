from tiebreak.server.core.context import Feature
from tiebreak.server.evaluators import health  # noqa: F401 (defines the tables)

FEATURE = Feature()
