"""What was tried before under another name. A new hash or an edit must not make the gate forget it."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from tiebreak.gate.report import Attempt
from tiebreak.server.comparisons import catalog
from tiebreak.server.comparisons.catalog import Comparison
from tiebreak.server.comparisons.tables import comparisons
from tiebreak.server.policies.store import StoredPolicy
from tiebreak.server.releases import history
from tiebreak.server.releases.assessment import Summarize, summary_of
from tiebreak.server.releases.history import Commits, ReleaseMove
from tiebreak.server.releases.twins import are_twins

_SEARCHED = 200


def as_attempts(conn: sa.Connection, found: Iterable[Comparison], summarize: Summarize = summary_of) -> list[Attempt]:
    return [
        Attempt(
            id=each.id,
            candidate=_label(each),
            number=each.attempt,
            verdict=summarize(conn, each).verdict,
            reason=each.reason,
            started_by=each.started_by,
            started_at=each.created_at,
        )
        for each in found
    ]


def _label(comparison: Comparison) -> str:
    side = comparison.plan.candidate
    return history.show(side.commits) if side.commits else f"{side.label} ({side.app_version or side.version})"


def on_same_baseline(conn: sa.Connection, comparison: Comparison, only_earlier: bool = False) -> list[Comparison]:
    """Return the release's other attempts against this one's baseline, first to last."""

    def baseline(each: Comparison) -> Any:
        return each.baseline_moves or (each.plan.baseline and each.plan.baseline.identity)

    when = comparisons.c.sequence < comparison.sequence if only_earlier else comparisons.c.id != comparison.id
    recent = catalog.list_evidence(conn, comparison.workspace_id, _SEARCHED, when, release=comparison.release)
    return [each for each in recent[::-1] if baseline(each) == baseline(comparison)]


def with_same_content(conn: sa.Connection, stored: StoredPolicy, wanted: Commits, after: int = 0) -> list[Comparison]:
    """Return the attempts of these prompts under any hash, first to last. `after` is a sequence number."""
    workspace_id, later = stored.workspace_id, comparisons.c.sequence > after
    recent = catalog.list_evidence(conn, workspace_id, _SEARCHED, later, release=stored.release) if wanted else []
    return [each for each in recent[::-1] if are_twins(conn, workspace_id, wanted, each.plan.candidate.commits)]


def last_withdrawal(conn: sa.Connection, stored: StoredPolicy, wanted: Commits) -> ReleaseMove | None:
    """Return the latest rollback of these prompts: under any hash, from any tag, in a release of any name."""
    rollbacks = history.list_moves(conn, stored.workspace_id, kind="rollback") if wanted else []
    return next((move for move in rollbacks if are_twins(conn, stored.workspace_id, wanted, move.previous)), None)


def later_loss(conn: sa.Connection, stored: StoredPolicy, comparison: Comparison) -> Comparison | None:
    """Return a later attempt of the same prompt, under another hash, that lost and has not been undone by a pass."""
    later = with_same_content(conn, stored, comparison.plan.candidate.commits, comparison.sequence)
    for each in reversed(later):
        if each.candidate_key != comparison.candidate_key and each.baseline_moves == comparison.baseline_moves:
            if (summary := summary_of(conn, each)).has_lost:
                return each
            if summary.verdict == "pass":
                break
    return None
