"""Dashboards, alerts, incidents, and the watch that rolls a release back."""

from tiebreak.server.monitoring.feature import FEATURE
from tiebreak.server.monitoring.metrics.counting import wait_until_counted

__all__ = ["FEATURE", "wait_until_counted"]
