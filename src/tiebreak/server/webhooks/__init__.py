"""A workspace's channels for news, and what is announced on them."""

from tiebreak.server.webhooks.feature import FEATURE
from tiebreak.server.webhooks.notifications import VERDICT_EVENT

__all__ = ["FEATURE", "VERDICT_EVENT"]
