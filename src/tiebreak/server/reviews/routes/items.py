"""Routes of the generated clients for a queue's items, reviews and reviewers."""

from typing import Annotated
from uuid import UUID

from fastapi import Query, Response

from tiebreak.server.access import Editor, Reader, Reviewer
from tiebreak.server.context import CurrentServer
from tiebreak.server.http.router import JsonReply, api_router
from tiebreak.server.http.stale_edits import Seen
from tiebreak.server.reviews.queues import items, reviewers
from tiebreak.server.reviews.queues.store import get_queue
from tiebreak.server.reviews.schemas.replies import (
    ItemCount,
    ItemPage,
    ItemPlacement,
    ItemReviews,
    ItemsRemoved,
    ItemStatus,
    KeyAgreement,
    KeyAnswers,
    QueueItemReply,
    QueueItems,
    QueueReviewers,
    ReviewerIdentity,
)
from tiebreak.server.reviews.schemas.requests import (
    ItemFilter,
    ItemPageQuery,
    ItemRemoval,
    ItemStatusChange,
    ItemTimes,
    NewQueueItems,
    NewQueueReviewer,
    RubricAnswer,
)
from tiebreak.server.reviews.single import answers

router = api_router("annotation queues")


_QUEUE = "/platform/annotation-queues/{queue_id}"
_ITEM = _QUEUE + "/items/{item_id}"


@router.post(_QUEUE + "/items")
def add_items(
    server: CurrentServer, who: Editor, queue_id: UUID, new: NewQueueItems, extend_trace_retention: bool = False
) -> JsonReply[QueueItems]:
    with server.db.write() as tx:
        added = items.add_queue_items(tx, who, queue_id, new.items, extend_retention=extend_trace_retention)
        return JsonReply({"items": items.shown_items(tx.conn, added)})


@router.get(_QUEUE + "/items")
def list_items(
    server: CurrentServer, who: Reader, queue_id: UUID, asked: Annotated[ItemPageQuery, Query()]
) -> JsonReply[ItemPage]:
    with server.db.read() as conn:
        return JsonReply(items.page_items(conn, who, get_queue(conn, who.workspace_id, queue_id), asked))


@router.get(_QUEUE + "/items/count")
def count_items(
    server: CurrentServer, who: Reader, queue_id: UUID, asked: Annotated[ItemFilter, Query()]
) -> JsonReply[ItemCount]:
    with server.db.read() as conn:
        return JsonReply({"count": items.count_items(conn, who, get_queue(conn, who.workspace_id, queue_id), asked)})


@router.post(_QUEUE + "/items/delete")
def remove_items(server: CurrentServer, who: Editor, queue_id: UUID, removal: ItemRemoval) -> JsonReply[ItemsRemoved]:
    with server.db.write() as tx:
        removed = items.remove_items(tx, who, queue_id, removal.item_ids or removal.run_ids or [])
    return JsonReply({"message": f"Removed {removed}."})


@router.patch(_ITEM)
@router.patch("/annotation-queues/{queue_id}/runs/{item_id}")
def set_times(
    server: CurrentServer, who: Editor, queue_id: UUID, item_id: UUID, times: ItemTimes
) -> JsonReply[QueueItemReply]:
    with server.db.write() as tx:
        item = items.set_times(tx, who, queue_id, item_id, **vars(times))
        return JsonReply(items.shown_items(tx.conn, [item])[0])


@router.post("/platform/annotation-queues/items/{item_id}/status")
@router.post("/annotation-queues/status/{item_id}")
def set_status(server: CurrentServer, who: Reviewer, item_id: UUID, change: ItemStatusChange) -> JsonReply[ItemStatus]:
    with server.db.write() as tx:
        is_finished = answers.set_status(tx, who, item_id, change.status)
        if added_at := change.override_added_at:  # how a skipped item goes to the back
            queue_id = items.get_item(tx.conn, who.workspace_id, item_id).queue_id
            items.set_times(tx, who, queue_id, item_id, added_at=added_at)
    return JsonReply(
        {"status": change.status, "override_added_at": added_at, "queue_item_id": item_id, "is_archived": is_finished}
    )


@router.get(_ITEM + "/placement")
def read_placement(server: CurrentServer, who: Reader, queue_id: UUID, item_id: UUID) -> JsonReply[ItemPlacement]:
    with server.db.read() as conn:
        item = items.get_item(conn, who.workspace_id, item_id, queue_id)
        return JsonReply(items.placement(conn, who, get_queue(conn, who.workspace_id, queue_id), item))


@router.get(_ITEM + "/reviews")
def read_reviews(server: CurrentServer, who: Reader, queue_id: UUID, item_id: UUID) -> JsonReply[ItemReviews]:
    with server.db.read() as conn:
        item = items.get_item(conn, who.workspace_id, item_id, queue_id)
        return JsonReply(answers.reviews_of(conn, get_queue(conn, who.workspace_id, queue_id), item))


@router.put(_ITEM + "/reviews/{key:path}")
def set_review(
    server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID, key: str, answer: RubricAnswer
) -> JsonReply[KeyAgreement | KeyAnswers]:
    with server.db.write() as tx:
        return JsonReply(answers.set_review(tx, who, *answers.lock_item(tx, who, item_id, queue_id), key, answer))


@router.put(_ITEM + "/finals/{key:path}")
def set_final(
    server: CurrentServer, who: Reviewer, seen: Seen, queue_id: UUID, item_id: UUID, key: str, answer: RubricAnswer
) -> JsonReply[KeyAgreement]:
    with server.db.write() as tx:
        return JsonReply(answers.set_final(tx, who, *answers.lock_item(tx, who, item_id, queue_id), key, answer, seen))


@router.delete(_ITEM + "/finals/{key:path}")
def clear_final(
    server: CurrentServer, who: Reviewer, seen: Seen, queue_id: UUID, item_id: UUID, key: str
) -> JsonReply[KeyAgreement]:
    return set_final(server, who, seen, queue_id, item_id, key, RubricAnswer())


@router.post(_QUEUE + "/reviewers", status_code=201)
def assign_reviewer(
    server: CurrentServer, who: Editor, queue_id: UUID, assignment: NewQueueReviewer
) -> JsonReply[ReviewerIdentity]:
    with server.db.write() as tx:
        reviewers.assign(tx, who, queue_id, assignment.identity_id, assignment.email)
    return JsonReply({"identity_id": assignment.identity_id}, 201)


@router.get(_QUEUE + "/reviewers")
def list_reviewers(server: CurrentServer, who: Reader, queue_id: UUID) -> JsonReply[QueueReviewers]:
    with server.db.read() as conn:
        everyone = reviewers.list_reviewers(conn, get_queue(conn, who.workspace_id, queue_id))
    return JsonReply({"items": everyone, "next_cursor": None})


@router.delete(_QUEUE + "/reviewers/{identity_id}", status_code=204)
def unassign_reviewer(server: CurrentServer, who: Editor, queue_id: UUID, identity_id: UUID) -> Response:
    with server.db.write() as tx:
        reviewers.unassign(tx, who, queue_id, identity_id)
    return Response(status_code=204)
