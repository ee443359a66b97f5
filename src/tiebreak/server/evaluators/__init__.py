"""Evaluators, and the rules that run them on live traces."""

from tiebreak.server.evaluators.actions import RULE_MATCHED
from tiebreak.server.evaluators.actor import RULE_SOURCE_TYPE
from tiebreak.server.evaluators.feature import FEATURE
from tiebreak.server.evaluators.health import RuleHealth, recent_failures, rule_health
from tiebreak.server.evaluators.rules import find_rule, own_channels
from tiebreak.server.evaluators.sent import (
    deliveries_carrying,
    forget_delivered_runs,
    forget_deliveries,
    payload_names_any,
)
from tiebreak.server.evaluators.tables import rule_tasks, rules_table
from tiebreak.server.evaluators.tasks import blank_rule_tasks

__all__ = [
    "FEATURE",
    "RULE_MATCHED",
    "RULE_SOURCE_TYPE",
    "RuleHealth",
    "blank_rule_tasks",
    "deliveries_carrying",
    "find_rule",
    "forget_delivered_runs",
    "forget_deliveries",
    "own_channels",
    "payload_names_any",
    "recent_failures",
    "rule_health",
    "rule_tasks",
    "rules_table",
]
