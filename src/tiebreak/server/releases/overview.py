"""One release as the home page and its own page show it."""

from dataclasses import dataclass
from uuid import UUID

import sqlalchemy as sa

from tiebreak.gate.report import Summary
from tiebreak.server.access import Principal, hidden_ids
from tiebreak.server.comparisons import VerdictCache
from tiebreak.server.context import Server
from tiebreak.server.evidence import Comparison, get_comparison, list_evidence
from tiebreak.server.policies import ReleaseMove, StoredPolicy, commits_held_by, list_moves
from tiebreak.server.releases import available_moves, refusals
from tiebreak.server.releases.available_moves import ForwardMove, RollbackChoices
from tiebreak.server.releases.status import ReleaseStatus, release_status
from tiebreak.templates.references import CANARY

_LEAST_LISTED = 3


@dataclass(frozen=True)
class ReleaseOverview:
    status: ReleaseStatus
    comparisons: dict[UUID, Comparison]
    """Those of the status's candidates."""
    forward_moves: dict[UUID, ForwardMove]
    """For the candidates that passed, by comparison."""
    rollbacks: dict[str, RollbackChoices]
    evidence: dict[str, ReleaseMove | None]
    """By tag, the promotion of what it holds."""
    canary_reference: str
    seen_move: int
    earlier: list[tuple[Comparison, Summary]]
    """Recent comparisons that have shipped or gone stale, to fill a short list of candidates."""
    hidden_reports: set[UUID]


def overview(server: Server, conn: sa.Connection, who: Principal, stored: StoredPolicy) -> ReleaseOverview:
    verdicts, workspace_id = server.service(VerdictCache), stored.workspace_id
    status = release_status(conn, server.settings.public_url, stored, verdicts.summary)
    comparisons = {
        each.comparison_id: get_comparison(conn, workspace_id, each.comparison_id) for each in status.candidates
    }
    passed = (comparisons[each.comparison_id] for each in status.candidates if each.summary.verdict == "pass")
    recent = list_evidence(conn, workspace_id, _LEAST_LISTED, release=stored.release)
    recent = [each for each in recent if each.dataset_id not in hidden_ids()]
    earlier = [each for each in recent if each.id not in comparisons][: max(0, _LEAST_LISTED - len(comparisons))]
    return ReleaseOverview(
        status,
        comparisons,
        {
            each.id: found
            for each in passed
            if (found := available_moves.forward_move(conn, who, verdicts, stored, each))
        },
        available_moves.rollback_choices(conn, stored),
        {
            each.tag: available_moves.evidence_for(
                list_moves(conn, workspace_id, release=stored.release, tag=each.tag), each.commits
            )
            for each in status.tags
            if each.commits
        },
        available_moves.reference(commits_held_by(conn, stored, CANARY)),
        refusals.last_move_id(conn, stored),
        [(each, verdicts.summary(conn, each)) for each in earlier],
        available_moves.hidden_reports(conn, workspace_id),
    )
