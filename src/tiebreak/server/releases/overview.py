"""One release as the home page and its own page show it."""

from dataclasses import dataclass
from uuid import UUID

import sqlalchemy as sa

from tiebreak.gate.report import Summary
from tiebreak.server.access import restrictions
from tiebreak.server.access.roles import Principal
from tiebreak.server.comparisons import catalog
from tiebreak.server.comparisons.catalog import Comparison
from tiebreak.server.core.context import Server
from tiebreak.server.policies.store import StoredPolicy
from tiebreak.server.releases import history, offers
from tiebreak.server.releases.history import ReleaseMove
from tiebreak.server.releases.offers import Advance, Retreat
from tiebreak.server.releases.readings import Readings
from tiebreak.server.releases.status import ReleaseStatus, release_status
from tiebreak.templates.references import CANARY

_LEAST_LISTED = 3


@dataclass(frozen=True)
class Overview:
    status: ReleaseStatus
    comparisons: dict[UUID, Comparison]
    """Those of the status's candidates."""
    advances: dict[UUID, Advance]
    """For the candidates that passed, by comparison."""
    retreats: dict[str, Retreat]
    evidence: dict[str, ReleaseMove | None]
    """By tag, the promotion of what it holds."""
    canary_reference: str
    seen_move: int
    earlier: list[tuple[Comparison, Summary]]
    """Recent comparisons that have shipped or gone stale, to fill a short list of candidates."""
    hidden_reports: set[UUID]


def overview(server: Server, conn: sa.Connection, who: Principal, stored: StoredPolicy) -> Overview:
    readings, workspace_id = server.service(Readings), stored.workspace_id
    status = release_status(conn, server.settings.public_url, stored, readings.summary)
    comparisons = {
        each.comparison_id: catalog.get_comparison(conn, workspace_id, each.comparison_id) for each in status.candidates
    }
    passed = (comparisons[each.comparison_id] for each in status.candidates if each.summary.verdict == "pass")
    recent = catalog.list_evidence(conn, workspace_id, _LEAST_LISTED, release=stored.release)
    recent = [each for each in recent if each.dataset_id not in restrictions.hidden()]
    earlier = [each for each in recent if each.id not in comparisons][: max(0, _LEAST_LISTED - len(comparisons))]
    return Overview(
        status,
        comparisons,
        {each.id: found for each in passed if (found := offers.advance(conn, who, readings, stored, each))},
        offers.retreats(conn, stored),
        {
            each.tag: offers.evidence_for(
                history.list_moves(conn, workspace_id, release=stored.release, tag=each.tag), each.commits
            )
            for each in status.tags
            if each.commits
        },
        offers.reference(history.held_by(conn, stored, CANARY)),
        history.last_move_id(conn, stored),
        [(each, readings.summary(conn, each)) for each in earlier],
        offers.hidden_reports(conn, workspace_id),
    )
