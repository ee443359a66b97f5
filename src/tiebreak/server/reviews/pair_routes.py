"""Routes for working through a queue, for blind answers to pairs, and for what those answers show."""

from typing import Annotated
from uuid import UUID

from fastapi import Query, Response

from tiebreak.server.access.callers import Reader, Reviewer
from tiebreak.server.core.context import CurrentServer
from tiebreak.server.core.http import JsonReply, api_router
from tiebreak.server.reviews import findings, labelling, listing, pair_contents, pairings, progress
from tiebreak.server.reviews.queues import get_queue, lock_queue

router = api_router("review")

_QUEUE = "/annotation-queues/{queue_id}"
_PAIR = _QUEUE + "/pairs/{item_id}"


@router.post(_QUEUE + "/next")
def take_next(
    server: CurrentServer, who: Reviewer, queue_id: UUID, count: Annotated[int, Query(ge=1, le=10)] = 1
) -> Response:
    """Reserve the caller's next items. Ask again within `heartbeat_seconds` to keep them."""
    with server.db.write() as tx:
        return JsonReply(labelling.next_work(tx, who, queue_id, count))


@router.post(_QUEUE + "/items/{item_id}/skip")
def skip_item(server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID) -> Response:
    with server.db.write() as tx:
        queue = lock_queue(tx, who.workspace_id, queue_id)
        progress.skip(tx, who, queue, listing.get_item(tx.conn, who.workspace_id, item_id, queue_id).id)
    return JsonReply({})


@router.get(_PAIR)
def read_pair(server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID) -> Response:
    with server.db.read() as conn:
        return JsonReply(pair_contents.blind_pair(conn, who, queue_id, item_id))


@router.put(_PAIR + "/answer")
def answer_pair(
    server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID, given: labelling.Choice
) -> Response:
    with server.db.write() as tx:
        return JsonReply(labelling.answer(tx, who, queue_id, item_id, given))


@router.delete(_PAIR + "/answer")
def undo_answer(server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID) -> Response:
    with server.db.write() as tx:
        labelling.undo(tx, who, queue_id, item_id)
    return JsonReply({})


@router.get(_QUEUE + "/findings")
def read_findings(server: CurrentServer, who: Reader, queue_id: UUID) -> Response:
    with server.db.read() as conn:
        pairing = pairings.get_pairing(conn, who.workspace_id, queue_id)
        found = findings.findings_of(conn, get_queue(conn, who.workspace_id, queue_id), pairing)
    return JsonReply(found.figures | {"comparison_id": pairing.comparison_id, "closed_because": pairing.closed_because})
