"""The comparisons that depend on a dataset or an experiment."""

from collections.abc import Iterator

import sqlalchemy as sa

from tiebreak.server.access.roles import Principal
from tiebreak.server.core.dependents import Dependents, Doomed
from tiebreak.server.evidence.catalog import Comparison, list_comparisons
from tiebreak.server.evidence.tables import comparisons


def find(conn: sa.Connection, who: Principal, doomed: Doomed) -> Iterator[Dependents]:
    used = comparisons.c["dataset_id", "baseline_experiment", "candidate_experiment"]
    found = list_comparisons(conn, who.workspace_id, sa.or_(*(column == doomed.id for column in used)))
    evidence, others = ([_name(each) for each in found if each.is_evidence is wanted] for wanted in (True, False))
    yield Dependents("Comparisons that are evidence for a release", evidence, forbids=True)
    yield Dependents("Comparisons that are deleted with it", others)


def _name(comparison: Comparison) -> str:
    return f"{comparison.release or comparison.dataset_name} ({comparison.created_at:%Y-%m-%d %H:%M} UTC)"
