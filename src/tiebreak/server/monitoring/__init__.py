"""Dashboards, alerts, incidents, and the watch that rolls a release back."""

from tiebreak.server.monitoring.counting import catch_up
from tiebreak.server.monitoring.feature import FEATURE

__all__ = ["FEATURE", "catch_up"]
