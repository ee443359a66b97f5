"""Who the server is when it follows a rule."""

from tiebreak.server.access import Principal

RULE_SOURCE_TYPE = "auto_eval"
"""LangSmith's name for the source of feedback that a rule gave."""


class RuleActor(Principal):
    """An editor whoever made the rule, so that nothing it writes can be release evidence."""
