"""Routes for feedback, its configs, and the links that let an application's users give it."""

from typing import Annotated, Any
from uuid import UUID

from fastapi import Body, Query, Response

from tiebreak.server.access import PUBLIC, Editor, FeedbackWriter, Principal, Reader
from tiebreak.server.context import CurrentServer
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import ApiError
from tiebreak.server.feedback import configs, queries, schemas, tokens, writing
from tiebreak.server.feedback.queries import find_feedback
from tiebreak.server.feedback.schemas import FeedbackConfigReply, FeedbackReply, feedback_reply, token_reply
from tiebreak.server.http.router import Done, JsonReply, Limit, Offset, api_router
from tiebreak.server.http.stale_edits import Seen, SeenState
from tiebreak.server.validation import validate

router = api_router("feedback")


_LARGEST_ANSWER_BYTES = 2**20
# The application's own pages post to the link, which carries no cookie and reveals nothing.
_ANY_ORIGIN = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "*"}


# These come first, or "tokens" would be read as the ID of some feedback.
@router.post("/feedback/tokens")
def create_tokens(
    server: CurrentServer, who: FeedbackWriter, body: Annotated[Any, Body()]
) -> JsonReply[schemas.FeedbackTokenReply | list[schemas.FeedbackTokenReply]]:
    """Takes one token's description or a list of them, and answers in kind."""
    is_list = isinstance(body, list)
    wanted = [validate(schemas.NewFeedbackToken, each, "body") for each in (body if is_list else [body])]
    with server.db.write() as tx:
        created = [token_reply(server.settings.public_url, token) for token in tokens.create_tokens(tx, who, wanted)]
    return JsonReply(created if is_list else created[0])


@router.get("/feedback/tokens")
def list_tokens(
    server: CurrentServer,
    who: Editor,  # a link lets its holder write
    run_id: UUID,
    offset: Offset = 0,
    limit: Limit = 100,
) -> JsonReply[list[schemas.FeedbackTokenReply]]:
    with server.db.read() as conn:
        found = tokens.list_tokens(conn, who.workspace_id, run_id, offset, limit)
    return JsonReply([token_reply(server.settings.public_url, token) for token in found])


@router.post("/feedback/tokens/{token_id}", dependencies=PUBLIC, max_body_size=_LARGEST_ANSWER_BYTES)
def give_feedback_by_token(
    server: CurrentServer, token_id: UUID, given: schemas.TokenFeedback
) -> JsonReply[schemas.FeedbackReceipt]:
    try:
        with server.db.read() as conn:  # so that a stranger never holds up the writer
            token = tokens.live_token(conn, token_id)
        with server.db.write() as tx:
            tokens.save_token_feedback(tx, token, given)
    except ApiError as error:
        return JsonReply({"detail": str(error)}, error.status, error.headers | _ANY_ORIGIN)
    return JsonReply({"detail": "Thank you. Your feedback is recorded."}, headers=_ANY_ORIGIN)


@router.get("/feedback/tokens/{token_id}", dependencies=PUBLIC)
def give_feedback_by_link(
    server: CurrentServer,
    token_id: UUID,
    score: float | None = None,
    value: str | None = None,
    comment: str | None = None,
    correction: str | None = None,
) -> JsonReply[schemas.FeedbackReceipt]:
    return give_feedback_by_token(
        server, token_id, schemas.TokenFeedback(score=score, value=value, comment=comment, correction=correction)
    )


@router.options("/feedback/tokens/{token_id}", dependencies=PUBLIC, status_code=204, include_in_schema=False)
async def allow_any_origin(token_id: UUID) -> Response:
    return Response(status_code=204, headers=_ANY_ORIGIN)


@router.post("/feedback")
@router.post("/feedback/eager", include_in_schema=False)
def create_feedback(server: CurrentServer, who: FeedbackWriter, item: schemas.NewFeedback) -> JsonReply[FeedbackReply]:
    with server.db.write() as tx:
        writing.save_one_feedback(tx, who, item)
        return JsonReply(feedback_reply(find_feedback(tx.conn, who.workspace_id, item.id)))


@router.post("/feedback/own")
def give_own_score(server: CurrentServer, who: Editor, given: schemas.OwnScore) -> JsonReply[FeedbackReply]:
    """Score a run by hand, in place of the caller's earlier score under that key."""
    with server.db.write() as tx:
        saved = writing.save_own_score(tx, who, given)
        return JsonReply(feedback_reply(find_feedback(tx.conn, who.workspace_id, saved)))


@router.get("/feedback")
def list_feedback(
    server: CurrentServer, who: Reader, asked: Annotated[schemas.FeedbackQuery, Query()]
) -> JsonReply[list[FeedbackReply]]:
    with server.db.read() as conn:
        return JsonReply([feedback_reply(row) for row in queries.list_feedback(conn, who.workspace_id, asked)])


@router.get("/feedback/{feedback_id}")
def read_feedback(server: CurrentServer, who: Reader, feedback_id: UUID) -> JsonReply[FeedbackReply]:
    with server.db.read() as conn:
        return JsonReply(feedback_reply(find_feedback(conn, who.workspace_id, feedback_id)))


@router.patch("/feedback/{feedback_id}")
def change_feedback(
    server: CurrentServer, who: FeedbackWriter, seen: Seen, feedback_id: UUID, change: schemas.FeedbackChange
) -> JsonReply[FeedbackReply]:
    with server.db.write() as tx:
        _check_seen(tx, who, seen, feedback_id)
        writing.change_feedback(tx, who, feedback_id, change)
        return JsonReply(feedback_reply(find_feedback(tx.conn, who.workspace_id, feedback_id)))


@router.delete("/feedback/{feedback_id}")
def delete_feedback(server: CurrentServer, who: FeedbackWriter, seen: Seen, feedback_id: UUID) -> JsonReply[Done]:
    with server.db.write() as tx:
        _check_seen(tx, who, seen, feedback_id)
        writing.delete_feedback(tx, who, feedback_id)
    return JsonReply({})


def _check_seen(tx: Transaction, who: Principal, seen: SeenState, feedback_id: UUID) -> None:
    if seen.stamp:
        tx.lock("feedback", feedback_id)
        seen.check(find_feedback(tx.conn, who.workspace_id, feedback_id).modified_at)


@router.post("/feedback-configs")
def create_config(server: CurrentServer, who: Editor, new: schemas.NewFeedbackConfig) -> JsonReply[FeedbackConfigReply]:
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
    limit: Limit = 100,
) -> JsonReply[list[FeedbackConfigReply]]:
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
def update_config(
    server: CurrentServer, who: Editor, change: schemas.FeedbackConfigChange
) -> JsonReply[FeedbackConfigReply]:
    with server.db.write() as tx:
        return JsonReply(configs.update_config(tx, who, change))


@router.delete("/feedback-configs")
def delete_config(
    server: CurrentServer, who: Editor, feedback_key: str | None = None, id: UUID | None = None
) -> JsonReply[Done]:
    with server.db.write() as tx:
        configs.delete_config(tx, who, feedback_key, id)
    return JsonReply({})
