from tiebreak.server.delivery import EventType

RULE_MATCHED = EventType("rule:matched", "A rule with a webhook picked some runs")
