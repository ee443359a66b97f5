"""Asks every feature what depends on something, for the confirmation of its deletion."""

from uuid import UUID

from fastapi import Response

from tiebreak.server.access.callers import Editor
from tiebreak.server.comparisons.server_runs import dependents as playground
from tiebreak.server.core.context import CurrentServer
from tiebreak.server.core.dependents import Doomed, Kind
from tiebreak.server.core.http import JsonReply, api_router
from tiebreak.server.evaluators import connection_dependents as judges
from tiebreak.server.evaluators import dependents as evaluators
from tiebreak.server.evidence import dependents as comparisons
from tiebreak.server.experiments import dependents as experiments
from tiebreak.server.monitoring import dependents as monitoring
from tiebreak.server.monitoring import watched_projects
from tiebreak.server.policies import dependents as policies
from tiebreak.server.reviews import dependents as reviews

router = api_router("server")

_FINDERS = (
    policies.find,
    comparisons.find,
    experiments.find,
    reviews.find,
    evaluators.find,
    monitoring.find,
    watched_projects.find,
    playground.find,
    judges.find,
)
_MOST_NAMED = 8


@router.get("/dependents")
def list_dependents(server: CurrentServer, who: Editor, kind: Kind, id: UUID) -> Response:
    """What deleting something of this `kind` would affect. Each group has its first `names`, and a `count`."""
    with server.db.read() as conn:
        found = [group for find in _FINDERS for group in find(conn, who, Doomed(kind, id)) if group.names]
    return JsonReply([each._asdict() | {"names": each.names[:_MOST_NAMED], "count": len(each.names)} for each in found])
