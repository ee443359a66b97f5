"""Who the server is when it follows a rule."""

from dataclasses import dataclass
from uuid import UUID

from tiebreak.server.access import Principal, Role

RULE_SOURCE_TYPE = "auto_eval"
"""LangSmith's name for the source of feedback that a rule gave."""


@dataclass(frozen=True)
class RuleActor(Principal):
    @classmethod
    def of(cls, workspace_id: UUID, user_id: UUID, rule_name: str) -> "RuleActor":
        """An editor whoever made the rule, so that nothing it writes can be release evidence."""
        return cls(workspace_id, user_id, None, f"Rule: {rule_name}", Role.EDITOR)
