"""A workspace's channels for news, and what is announced on them."""

from tiebreak.server.webhooks.feature import FEATURE
from tiebreak.server.webhooks.news import VERDICT_NEWS

__all__ = ["FEATURE", "VERDICT_NEWS"]
