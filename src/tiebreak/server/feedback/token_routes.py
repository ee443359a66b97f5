"""Routes that issue feedback links, and the public ones that a link leads to."""

from typing import Annotated, Any
from uuid import UUID

from fastapi import Body, Query, Response

from tiebreak.server.access import PUBLIC, Editor, FeedbackWriter
from tiebreak.server.context import CurrentServer, Server
from tiebreak.server.errors import ApiError
from tiebreak.server.feedback import tokens
from tiebreak.server.http.router import JsonReply, Offset, api_router
from tiebreak.server.validation import validate

router = api_router("feedback")

_LARGEST_ANSWER_BYTES = 2**20
# The application's own pages post to the link, which carries no cookie and reveals nothing.
_ANY_ORIGIN = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "*"}


def _shown(server: Server, token: dict[str, Any]) -> dict[str, Any]:
    url = f"{server.settings.public_url}/api/v1/feedback/tokens/{token['id']}"
    return {"id": token["id"], "url": url, "expires_at": token["expires_at"], "feedback_key": token["key"]}


@router.post("/feedback/tokens")
def create_tokens(server: CurrentServer, who: FeedbackWriter, body: Annotated[Any, Body()]) -> Response:
    """Takes one token's description or a list of them, and answers in kind."""
    is_list = isinstance(body, list)
    wanted = [validate(tokens.NewFeedbackToken, each, "body") for each in (body if is_list else [body])]
    with server.db.write() as tx:
        created = [_shown(server, token) for token in tokens.create_tokens(tx, who, wanted)]
    return JsonReply(created if is_list else created[0])


@router.get("/feedback/tokens")
def list_tokens(
    server: CurrentServer,
    who: Editor,  # a link lets its holder write
    run_id: UUID,
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    with server.db.read() as conn:
        found = tokens.list_tokens(conn, who.workspace_id, run_id, offset, limit)
    return JsonReply([_shown(server, token) for token in found])


@router.post("/feedback/tokens/{token_id}", dependencies=PUBLIC, max_body_size=_LARGEST_ANSWER_BYTES)
def answer(server: CurrentServer, token_id: UUID, given: tokens.TokenFeedback) -> Response:
    try:
        with server.db.read() as conn:  # so that a stranger never holds up the writer
            token = tokens.live_token(conn, token_id)
        with server.db.write() as tx:
            tokens.save_token_feedback(tx, token, given)
    except ApiError as error:
        return JsonReply({"detail": str(error)}, error.status, error.headers | _ANY_ORIGIN)
    return JsonReply({"detail": "Thank you. Your feedback is recorded."}, headers=_ANY_ORIGIN)


@router.get("/feedback/tokens/{token_id}", dependencies=PUBLIC)
def answer_by_link(
    server: CurrentServer,
    token_id: UUID,
    score: float | None = None,
    value: str | None = None,
    comment: str | None = None,
    correction: str | None = None,
) -> Response:
    return answer(
        server, token_id, tokens.TokenFeedback(score=score, value=value, comment=comment, correction=correction)
    )


@router.options("/feedback/tokens/{token_id}", dependencies=PUBLIC, include_in_schema=False)
async def allow_any_origin(token_id: UUID) -> Response:
    return Response(status_code=204, headers=_ANY_ORIGIN)
