"""Compare a candidate LLM application with production, and let only a winner ship."""

from tiebreak.errors import TiebreakError

__all__ = ["TiebreakError"]
