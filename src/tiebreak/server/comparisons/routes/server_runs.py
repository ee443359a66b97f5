"""Routes for the comparisons that the server runs itself."""

from typing import Annotated
from uuid import UUID

from fastapi import Response

from tiebreak.server.access import Editor, Principal
from tiebreak.server.comparisons.server_runs import launching
from tiebreak.server.comparisons.server_runs.launching import AdHocRun, GateRun
from tiebreak.server.context import CurrentServer, Server
from tiebreak.server.evidence import comparison_url
from tiebreak.server.http.router import JsonReply, api_router, body_of

router = api_router("playground")


@router.post("/playground/comparisons")
def compare_commits(server: CurrentServer, who: Editor, wanted: Annotated[AdHocRun, body_of(AdHocRun)]) -> Response:
    """Have the server compare two commits. Follow it at `/comparisons/{id}`."""
    return _started(server, who, wanted)


@router.post("/playground/gate-runs")
def run_gate(server: CurrentServer, who: Editor, wanted: Annotated[GateRun, body_of(GateRun)]) -> Response:
    """Have the server run, or resume, the gate of a policy that needs no code of yours."""
    return _started(server, who, wanted)


@router.post("/playground/comparisons/{comparison_id}/resume")
def resume_comparison(server: CurrentServer, who: Editor, comparison_id: UUID) -> Response:
    with server.db.write() as tx:
        return JsonReply({"id": launching.resume(tx, who, comparison_id).id})


def _started(server: Server, who: Principal, wanted: AdHocRun | GateRun) -> Response:
    comparison, note = launching.launch_comparison(server, who, wanted)
    return JsonReply({"id": comparison.id, "url": comparison_url(server.settings.public_url, comparison), "note": note})
