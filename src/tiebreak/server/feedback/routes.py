"""Routes for feedback and feedback configs."""

from typing import Annotated
from uuid import UUID

from fastapi import Query, Response

from tiebreak.server.access import Editor, FeedbackWriter, Principal, Reader
from tiebreak.server.context import CurrentServer
from tiebreak.server.db.database import Transaction
from tiebreak.server.feedback import configs, own_scores, queries, records
from tiebreak.server.http.router import JsonReply, Offset, api_router
from tiebreak.server.http.stale_edits import Seen, SeenState

router = api_router("feedback")


@router.post("/feedback")
@router.post("/feedback/eager", include_in_schema=False)
def create_feedback(server: CurrentServer, who: FeedbackWriter, item: records.NewFeedback) -> Response:
    with server.db.write() as tx:
        records.save_one_feedback(tx, who, item)
        return JsonReply(queries.feedback_reply(queries.find_feedback(tx.conn, who.workspace_id, item.id)))


@router.post("/feedback/own")
def give_own_score(server: CurrentServer, who: Editor, given: own_scores.OwnScore) -> Response:
    """Score a run by hand, in place of the caller's earlier score under that key."""
    with server.db.write() as tx:
        saved = own_scores.save_own_score(tx, who, given)
        return JsonReply(queries.feedback_reply(queries.find_feedback(tx.conn, who.workspace_id, saved)))


@router.get("/feedback")
def list_feedback(server: CurrentServer, who: Reader, asked: Annotated[queries.FeedbackQuery, Query()]) -> Response:
    with server.db.read() as conn:
        return JsonReply([queries.feedback_reply(row) for row in queries.list_feedback(conn, who.workspace_id, asked)])


@router.get("/feedback/{feedback_id}")
def read_feedback(server: CurrentServer, who: Reader, feedback_id: UUID) -> Response:
    with server.db.read() as conn:
        return JsonReply(queries.feedback_reply(queries.find_feedback(conn, who.workspace_id, feedback_id)))


@router.patch("/feedback/{feedback_id}")
def change_feedback(
    server: CurrentServer, who: FeedbackWriter, seen: Seen, feedback_id: UUID, change: records.FeedbackChange
) -> Response:
    with server.db.write() as tx:
        _check_seen(tx, who, seen, feedback_id)
        records.change_feedback(tx, who, feedback_id, change)
        return JsonReply(queries.feedback_reply(queries.find_feedback(tx.conn, who.workspace_id, feedback_id)))


@router.delete("/feedback/{feedback_id}")
def delete_feedback(server: CurrentServer, who: FeedbackWriter, seen: Seen, feedback_id: UUID) -> Response:
    with server.db.write() as tx:
        _check_seen(tx, who, seen, feedback_id)
        records.delete_feedback(tx, who, feedback_id)
    return JsonReply({})


def _check_seen(tx: Transaction, who: Principal, seen: SeenState, feedback_id: UUID) -> None:
    if seen.stamp:
        tx.lock("feedback", feedback_id)
        seen.check(queries.find_feedback(tx.conn, who.workspace_id, feedback_id).modified_at)


@router.post("/feedback-configs")
def create_config(server: CurrentServer, who: Editor, new: configs.NewFeedbackConfig) -> Response:
    with server.db.write() as tx:
        return JsonReply(configs.create_feedback_config(tx, who, new))


@router.get("/feedback-configs")
def list_configs(
    server: CurrentServer,
    who: Reader,
    key: Annotated[list[str] | None, Query()] = None,
    name_contains: str | None = None,
    is_enforced: bool | None = None,
    include_all_configs: bool = False,
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    with server.db.read() as conn:
        found = configs.list_feedback_configs(
            conn,
            who.workspace_id,
            keys=key,
            name_contains=name_contains,
            is_enforced=is_enforced,
            include_deleted=include_all_configs,
            offset=offset,
            limit=limit,
        )
    return JsonReply(found)


@router.patch("/feedback-configs")
def update_config(server: CurrentServer, who: Editor, change: configs.FeedbackConfigChange) -> Response:
    with server.db.write() as tx:
        return JsonReply(configs.update_config(tx, who, change))


@router.delete("/feedback-configs")
def delete_config(
    server: CurrentServer, who: Editor, feedback_key: str | None = None, id: UUID | None = None
) -> Response:
    with server.db.write() as tx:
        configs.delete_config(tx, who, feedback_key, id)
    return JsonReply({})
