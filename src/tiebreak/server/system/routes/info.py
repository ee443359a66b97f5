"""Routes about the server itself: is it ready, what may an SDK send it, and how is it doing."""

from typing import Any

from fastapi import Request, Response

from tiebreak.server.access import PUBLIC, Identified, Reader
from tiebreak.server.context import CurrentServer
from tiebreak.server.http.metrics import Metrics
from tiebreak.server.http.router import JsonReply, api_router, replies_with

router = api_router("server")

_INFO = {
    # The SDKs choose routes by this number, so it is the LangSmith version that we match, not our own.
    "version": "0.18.5",
    "server": "tiebreak",
    # All or nothing: a partial configuration kills the SDK's tracing thread.
    "batch_ingest_config": {
        "use_multipart_endpoint": True,
        "size_limit": 500,
        "size_limit_bytes": 20 * 2**20,
        "scale_up_qsize_trigger": 1000,
        "scale_up_nthreads_limit": 4,
        "scale_down_nempty_trigger": 4,
    },
    "instance_flags": {
        "zstd_compression_enabled": True,
        "gzip_body_enabled": True,
        "dataset_examples_multipart_enabled": True,
        "examples_multipart_enabled": True,
    },
}


@router.get("/health", dependencies=PUBLIC)
def health(server: CurrentServer) -> Response:
    """Answers 503 while the database does not. For liveness, ask /info."""
    with server.db.read() as conn:
        conn.exec_driver_sql("SELECT 1")
    return JsonReply({"status": "ok"})


@router.get("/info", dependencies=PUBLIC)
async def info() -> Response:
    return JsonReply(_INFO)


@router.get("/openapi.json", include_in_schema=False)
def openapi_document(request: Request, who: Identified) -> JsonReply[dict[str, Any]]:
    return JsonReply(request.app.state.routes.openapi)


@router.get("/metrics", responses=replies_with("text/plain"))
def metrics(server: CurrentServer, who: Reader) -> Response:
    """This replica's figures, in Prometheus's text format."""
    return Response(server.service(Metrics).as_text(), media_type="text/plain; version=0.0.4")
