"""Routes by which a runner starts and fills a comparison, and anyone reads its report."""

from typing import Annotated
from uuid import UUID

from fastapi import Query, Response

from tiebreak.gate.protocol import Acceptance, ComparisonRequest, Results, SuiteEnded
from tiebreak.server.access import Editor, Reader
from tiebreak.server.comparisons import backtests, recording, suites, verdict
from tiebreak.server.comparisons.report import assembly
from tiebreak.server.comparisons.starting import assignments, forecasts
from tiebreak.server.context import CurrentServer
from tiebreak.server.evidence import find_comparisons, get_comparison
from tiebreak.server.http.router import JsonReply, Offset, api_router, body_of

router = api_router("comparisons")

Requested = Annotated[ComparisonRequest, body_of(ComparisonRequest)]
Limit = Annotated[int, Query(ge=1, le=200)]


@router.post("/comparisons")
def start_comparison(server: CurrentServer, who: Editor, request: Requested) -> Response:
    return JsonReply(assignments.start_and_assign(server, who, request))


@router.post("/comparisons/forecast")
def forecast_comparison(server: CurrentServer, who: Reader, request: Requested) -> Response:
    with server.db.read() as conn:
        return JsonReply(forecasts.forecast(conn, who.workspace_id, request))


@router.post("/comparisons/{comparison_id}/results")
def record_results(
    server: CurrentServer, who: Editor, comparison_id: UUID, results: Annotated[Results, body_of(Results)]
) -> Response:
    """With no results, this tells the server that the runner is still at work."""
    recording.record_results(server, who, comparison_id, results)
    return JsonReply({})


@router.post("/comparisons/{comparison_id}/suites")
def record_suite(
    server: CurrentServer, who: Editor, comparison_id: UUID, ended: Annotated[SuiteEnded, body_of(SuiteEnded)]
) -> Response:
    """The server reads the result itself, from the experiments that the suite recorded."""
    with server.db.write() as tx:
        suites.record_suite(tx, who, comparison_id, ended)
    return JsonReply({})


@router.post("/comparisons/{comparison_id}/finish")
def finish_comparison(server: CurrentServer, who: Editor, comparison_id: UUID) -> Response:
    with server.db.write() as tx:
        recording.finish_comparison(tx, who, comparison_id)
    return read_report(server, who, comparison_id)


@router.post("/comparisons/{comparison_id}/accept")
def accept_losses(
    server: CurrentServer, who: Editor, comparison_id: UUID, given: Annotated[Acceptance, body_of(Acceptance)]
) -> Response:
    """In a release with no tag to promote, say why the candidate's losses on critical examples are acceptable."""
    with server.db.write() as tx:
        verdict.accept_losses(tx, who, comparison_id, given.reason.strip())
    return read_report(server, who, comparison_id)


@router.get("/comparisons")
def list_comparisons(
    server: CurrentServer, who: Reader, release: str | None = None, offset: Offset = 0, limit: Limit = 20
) -> Response:
    with server.db.read() as conn:
        only = {"release": release} if release else {}
        found = find_comparisons(conn, who.workspace_id, limit=limit, offset=offset, **only)
        return JsonReply([assembly.build_report(conn, server.settings.public_url, each) for each in found])


@router.get("/comparisons/{comparison_id}")
def read_report(server: CurrentServer, who: Reader, comparison_id: UUID) -> Response:
    return JsonReply(assembly.read_report(server, who, comparison_id))


@router.get("/comparisons/{comparison_id}/examples")
def list_examples(
    server: CurrentServer, who: Reader, comparison_id: UUID, offset: Offset = 0, limit: Limit = 50
) -> Response:
    """Worst first. Held-out examples are left out."""
    with server.db.read() as conn:
        comparison = get_comparison(conn, who.workspace_id, comparison_id)
        outcomes = verdict.assess(conn, comparison)[1]
        items = assembly.example_views(conn, comparison, outcomes[offset : offset + limit])
        return JsonReply({"items": items, "total": len(outcomes)})


@router.post("/releases/{name}/backtests")
def create_backtest(server: CurrentServer, who: Editor, name: str, body: backtests.BacktestRequest) -> Response:
    """Make a dataset of the live commit's recent traces, and an experiment of what it answered."""
    return JsonReply(backtests.create_backtest(server, who, name, body))
