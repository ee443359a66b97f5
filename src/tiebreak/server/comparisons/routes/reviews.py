"""The routes of a review queue that can end a comparison's review. The rest are in `reviews.routes.reviewing`."""

from typing import Annotated
from uuid import UUID

from fastapi import Query, Response

from tiebreak.server.access import Reviewer
from tiebreak.server.comparisons import reviewing
from tiebreak.server.context import CurrentServer
from tiebreak.server.http.router import JsonReply, api_router
from tiebreak.server.reviews import AnswerReceipt, PairChoice

router = api_router("review")

_QUEUE = "/annotation-queues/{queue_id}"
_ANSWER = _QUEUE + "/pairs/{item_id}/answer"


@router.post(_QUEUE + "/next")
def take_next(
    server: CurrentServer, who: Reviewer, queue_id: UUID, count: Annotated[int, Query(ge=1, le=10)] = 1
) -> Response:
    """Reserve the caller's next items. Ask again within `heartbeat_seconds` to keep them."""
    with server.db.write() as tx:
        return JsonReply(reviewing.take_next(tx, who, queue_id, count))


@router.put(_ANSWER)
def answer_pair(server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID, given: PairChoice) -> Response:
    try:
        with server.db.write() as tx:
            return JsonReply(reviewing.answer_pair(tx, who, queue_id, item_id, given))
    except reviewing.WouldDecide:
        return JsonReply(AnswerReceipt(counted=False, needs_confirmation=True))


@router.delete(_ANSWER)
def undo_answer(server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID) -> Response:
    with server.db.write() as tx:
        reviewing.undo_answer(tx, who, queue_id, item_id)
    return JsonReply({})
