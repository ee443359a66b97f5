from tiebreak.server.core.context import Feature

FEATURE = Feature()
