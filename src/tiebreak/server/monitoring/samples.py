"""Which feedback the release watch may read, and who stands behind it."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import mean
from typing import Any, NamedTuple

from tiebreak import jsoncodec
from tiebreak.server.access import PERMISSIONS, Permission
from tiebreak.server.db.columns import unescape_text
from tiebreak.server.evaluators import RULE_SOURCE_TYPE

_BY_HAND = "app"
"""The source of feedback given in queues and pages, on runs that somebody picked."""
# These can change the evaluators and roll back anyway. Rules write as editors.
_TEAM = {role.value for role, permissions in PERMISSIONS.items() if Permission.EDIT in permissions}
_ORIGIN = ("evaluator_id", "evaluator_version", "evaluator_prompt_commit")


class Sample(NamedTuple):
    name: str
    source: str
    scorer: str


def means_of(feedback: Sequence[Any]) -> dict[Sample, float]:
    """Take one trace's rows of feedback, as the driver gives them."""
    from_applications = [unescape_text(row.key) for row in feedback if row.role not in _TEAM]
    scores = defaultdict(list)
    for row in feedback:
        is_evaluators = row.role in _TEAM and row.source_type == RULE_SOURCE_TYPE and row.source_metadata
        origin = jsoncodec.loads(row.source_metadata) if is_evaluators else {}
        if row.source_type == _BY_HAND or origin.get("picked_by_feedback"):
            continue  # no random sample
        parts = origin.get("parts")  # a composite is trusted no more than they are
        is_teams = row.role in _TEAM and not (isinstance(parts, list) and any(map(parts.count, from_applications)))
        scorer = jsoncodec.digest(list(map(origin.get, _ORIGIN)))[:16] if origin else ""
        scores[Sample(row.key, "team" if is_teams else "application", scorer)].append(row.score)
    return {sample: mean(given) if len(given) > 1 else given[0] for sample, given in scores.items()}
