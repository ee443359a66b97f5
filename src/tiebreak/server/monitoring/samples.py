"""Which feedback the release watch may read, and who stands behind it."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import mean
from typing import Any, NamedTuple

from tiebreak import jsoncodec
from tiebreak.server.access.roles import PERMISSIONS, Permission
from tiebreak.server.evaluators.actor import SOURCE_TYPE

_BY_HAND = "app"
"""The source of feedback given in queues and pages, on runs that somebody picked."""
# These can change the evaluators and roll back anyway. Rules write as editors.
_TEAM = {role.value for role, permissions in PERMISSIONS.items() if Permission.EDIT in permissions}
_ORIGIN = ("evaluator_id", "evaluator_version", "evaluator_prompt_commit")


class Sample(NamedTuple):
    name: str
    source: str
    scorer: str


def means_of(feedback: Iterable[Any]) -> dict[Sample, float]:
    """Take one trace's rows of feedback, as the driver gives them."""
    scores = defaultdict(list)
    for row in feedback:
        if row.source_type != _BY_HAND:
            sample = Sample(row.key, "team", _scorer(row)) if row.role in _TEAM else Sample(row.key, "application", "")
            scores[sample].append(row.score)
    return {sample: mean(given) if len(given) > 1 else given[0] for sample, given in scores.items()}


def _scorer(row: Any) -> str:
    if row.source_type != SOURCE_TYPE or not row.source_metadata:
        return ""
    return jsoncodec.digest(list(map(jsoncodec.loads(row.source_metadata).get, _ORIGIN)))[:16]
