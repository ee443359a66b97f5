"""Routes that show and move a release's tags."""

from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel, Field

from tiebreak.server.access import Editor, Owner, Reader
from tiebreak.server.comparisons import approve_dataset_changes
from tiebreak.server.context import CurrentServer
from tiebreak.server.http.router import JsonReply, Name, UtcTime, api_router
from tiebreak.server.policies import get_policy, list_moves, list_policies, next_tag
from tiebreak.server.prompts import MoveReason
from tiebreak.server.releases import promotion, rollback, status
from tiebreak.server.releases.promotion import resolve_commits

router = api_router("releases")

Reference = Annotated[str, Field(min_length=1, max_length=10_000)]
_SEEN_MOVE = "The ID of the release's last move that the caller knows of, or 0. After a later one, this is refused."


class ReleaseMoveRequest(BaseModel):
    reason: MoveReason = None
    seen_move: Annotated[int | None, Field(ge=0, description=_SEEN_MOVE)] = None


class PromotionRequest(ReleaseMoveRequest):
    commit: Reference
    to: Name | None = None


class CanaryRequest(ReleaseMoveRequest):
    commit: Reference | None = None
    percent: Annotated[float, Field(ge=0, le=100, description="0 pauses the canary, and keeps its evidence.")]


class RollbackRequest(ReleaseMoveRequest):
    to: Reference | None = None
    tag: Name | None = None


class ApprovalRequest(BaseModel):
    dataset_version: UtcTime | None = None


@router.get("/releases")
def list_releases(server: CurrentServer, who: Reader) -> Response:
    with server.db.read() as conn:
        stored = list_policies(conn, who.workspace_id)
        return JsonReply([status.release_status(conn, server.settings.public_url, each) for each in stored])


@router.get("/releases/{name}")
def read_release(server: CurrentServer, who: Reader, name: str) -> Response:
    with server.db.read() as conn:
        return JsonReply(
            status.release_status(conn, server.settings.public_url, get_policy(conn, who.workspace_id, name))
        )


@router.get("/releases/{name}/moves")
def list_release_moves(
    server: CurrentServer, who: Reader, name: str, limit: Annotated[int, Query(ge=1, le=1000)] = 100
) -> Response:
    with server.db.read() as conn:
        release = get_policy(conn, who.workspace_id, name).release
        return JsonReply(list_moves(conn, who.workspace_id, limit, release=release))


@router.get("/releases/{name}/next-tag")
def read_next_tag(server: CurrentServer, who: Reader, name: str, commit: Reference) -> Response:
    """Naming the tag makes a promotion safe to retry: without one, each call moves the next."""
    with server.db.read() as conn:
        stored = get_policy(conn, who.workspace_id, name)
        return JsonReply({"tag": next_tag(conn, stored, resolve_commits(conn, stored, commit))})


@router.post("/releases/{name}/promote")
def promote(server: CurrentServer, who: Editor, name: str, body: PromotionRequest) -> Response:
    with server.db.write() as tx:
        return JsonReply(promotion.promote(tx, who, name, **body.model_dump()))


@router.put("/releases/{name}/canary")
def start_canary(server: CurrentServer, who: Editor, name: str, body: CanaryRequest) -> Response:
    with server.db.write() if body.percent else server.db.write_urgently() as tx:
        return JsonReply(promotion.start_canary(tx, who, name, **body.model_dump()))


@router.post("/releases/{name}/canary/stop")
def stop_canary(server: CurrentServer, who: Editor, name: str, body: ReleaseMoveRequest | None = None) -> Response:
    with server.db.write_urgently() as tx:
        return JsonReply(rollback.stop_canary(tx, who, name, **(body or ReleaseMoveRequest()).model_dump()))


@router.post("/releases/{name}/rollback")
def roll_back(server: CurrentServer, who: Editor, name: str, body: RollbackRequest | None = None) -> Response:
    with server.db.write_urgently() as tx:
        return JsonReply(rollback.roll_back(tx, who, name, **(body or RollbackRequest()).model_dump()))


@router.post("/releases/{name}/approve")
def approve(server: CurrentServer, who: Owner, name: str, body: ApprovalRequest | None = None) -> Response:
    with server.db.write() as tx:
        return JsonReply({"approved": approve_dataset_changes(tx, who, name, body.dataset_version if body else None)})
