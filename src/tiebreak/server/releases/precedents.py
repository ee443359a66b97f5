"""What was tried before under another name. A new hash or an edit must not make the gate forget it."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import sqlalchemy as sa

from tiebreak.gate.report import Attempt
from tiebreak.server.comparisons import catalog
from tiebreak.server.comparisons.catalog import Comparison
from tiebreak.server.comparisons.tables import comparisons
from tiebreak.server.policies.store import StoredPolicy
from tiebreak.server.prompts import commits
from tiebreak.server.releases import history
from tiebreak.server.releases.assessment import Summarize, summary_of
from tiebreak.server.releases.history import Commits, ReleaseMove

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

    when = comparisons.c.created_at < comparison.created_at if only_earlier else comparisons.c.id != comparison.id
    recent = catalog.list_evidence(conn, comparison.workspace_id, _SEARCHED, when, release=comparison.release)
    return [each for each in recent[::-1] if baseline(each) == baseline(comparison)]


def with_same_content(conn: sa.Connection, stored: StoredPolicy, wanted: Commits) -> list[Comparison]:
    """Return the attempts of these prompts under any hash, first to last."""
    is_twin = _twin_test(conn, stored, wanted)
    recent = catalog.list_evidence(conn, stored.workspace_id, _SEARCHED, release=stored.release) if wanted else []
    return [each for each in recent[::-1] if is_twin(each.plan.candidate.commits)]


def last_withdrawal(conn: sa.Connection, stored: StoredPolicy, wanted: Commits) -> ReleaseMove | None:
    """Return the latest rollback of these prompts, under any hash and from any tag."""
    is_twin = _twin_test(conn, stored, wanted)
    rollbacks = history.list_moves(conn, stored.workspace_id, release=stored.release, kind="rollback") if wanted else []
    return next((move for move in rollbacks if is_twin(move.previous)), None)


def _twin_test(conn: sa.Connection, stored: StoredPolicy, wanted: Commits) -> Callable[[Commits], bool]:
    @cache
    def content(prompt: str, commit: str) -> bytes | None:
        found = commits.find_commit(conn, stored.workspace_id, prompt, commit)
        return commits.content(found.manifest) if found else None

    def is_twin(other: Commits) -> bool:
        return other.keys() == wanted.keys() and all(
            content(*pair) == content(pair[0], wanted[pair[0]]) for pair in other.items()
        )

    return is_twin
