"""Routes about the server itself, and those that span every feature."""

from tiebreak.server.system.feature import FEATURE

__all__ = ["FEATURE"]
