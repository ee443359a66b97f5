"""The LangSmith SDKs' routes for annotation queues: their runs, items, reviews and reviewers."""

from collections.abc import Sequence
from typing import Annotated, Final, cast
from uuid import UUID

import sqlalchemy as sa
from fastapi import Body, Path, Query, Response

from tiebreak.server.access import Editor, Reader, Reviewer
from tiebreak.server.context import CurrentServer, Server
from tiebreak.server.errors import NotFound
from tiebreak.server.http.router import Done, JsonReply, Limit, Offset, api_router
from tiebreak.server.http.stale_edits import Seen
from tiebreak.server.reviews.pairwise import pairings
from tiebreak.server.reviews.queues import items, reviewers, store
from tiebreak.server.reviews.queues.store import Queue, get_queue
from tiebreak.server.reviews.schemas import replies, requests
from tiebreak.server.reviews.single import answers
from tiebreak.server.traces import classic_runs

router = api_router("annotation queues")

_QUEUE = "/annotation-queues/{queue_id}"
_PLATFORM = "/platform/annotation-queues/{queue_id}"
_ITEM = _PLATFORM + "/items/{item_id}"
_PROGRESS: Final = ("added_at", "effective_added_at", "last_reviewed_time", "completed_by", "reserved_by")


@router.post("/annotation-queues")
def create_queue(server: CurrentServer, who: Editor, new: requests.QueueRequest) -> JsonReply[replies.QueueReply]:
    experiments = new.session_ids or []
    with server.db.write() as tx:
        if new.comparison_id:
            queue = pairings.open_on_comparison(tx, who, new, new.comparison_id)
        elif len(experiments) > 1:
            queue = pairings.open_on_experiments(tx, who, new, experiments)
        else:
            queue = store.create_queue(tx, who, new)
            items.add_experiments(tx, who, queue.id, experiments)
        return JsonReply(store.shown_queues(tx.conn, [queue])[0])


@router.get("/annotation-queues")
def list_queues(
    server: CurrentServer, who: Reader, asked: Annotated[requests.QueueQuery, Query()]
) -> JsonReply[list[replies.QueueReply]]:
    with server.db.read() as conn:
        return JsonReply(store.shown_queues(conn, store.list_queues(conn, who, asked)))


@router.post("/annotation-queues/populate")
def add_experiments(
    server: CurrentServer, who: Editor, population: requests.ExperimentsToQueue
) -> JsonReply[replies.ItemCount]:
    with server.db.write() as tx:
        added = items.add_experiments(tx, who, population.queue_id, population.session_ids)
    return JsonReply({"count": len(added)})


@router.get("/annotation-queues/{run_id}/queues")
def list_queues_of_run(server: CurrentServer, who: Reader, run_id: UUID) -> JsonReply[list[replies.QueueReply]]:
    with server.db.read() as conn:
        return JsonReply(store.shown_queues(conn, store.queues_holding(conn, who.workspace_id, run_id)))


@router.get(_QUEUE)
def read_queue(server: CurrentServer, who: Reader, queue_id: UUID) -> JsonReply[replies.QueueReply]:
    with server.db.read() as conn:
        return JsonReply(store.shown_queues(conn, [store.get_queue(conn, who.workspace_id, queue_id)])[0])


@router.patch(_QUEUE)
def update_queue(
    server: CurrentServer, who: Editor, seen: Seen, queue_id: UUID, change: requests.QueueChange
) -> JsonReply[replies.QueueReply]:
    with server.db.write() as tx:
        seen.check(store.lock_queue(tx, who.workspace_id, queue_id).updated_at)
        return JsonReply(store.shown_queues(tx.conn, [store.update_queue(tx, who, queue_id, change)])[0])


@router.delete(_QUEUE)
def delete_queue(server: CurrentServer, who: Editor, queue_id: UUID) -> JsonReply[Done]:
    with server.db.write() as tx:
        store.delete_queue(tx, who, queue_id)
    return JsonReply({})


@router.post(_QUEUE + "/runs")
@router.post(_QUEUE + "/runs/by-key")
def add_runs(
    server: CurrentServer,
    who: Editor,
    queue_id: UUID,
    runs: Annotated[list[UUID | requests.NewQueueItem], Body(max_length=requests.MOST_ITEMS)],
    extend_trace_retention: bool = False,
) -> JsonReply[list[replies.QueueItemReply]]:
    wanted = [requests.NewQueueItem(run_id=each) if isinstance(each, UUID) else each for each in runs]
    with server.db.write() as tx:
        added = items.add_queue_items(tx, who, queue_id, wanted, extend_retention=extend_trace_retention)
        return JsonReply(items.shown_items(tx.conn, added))


@router.get(_QUEUE + "/runs")
def list_runs(
    server: CurrentServer,
    who: Reader,
    queue_id: UUID,
    status: requests.QueueSection = "open",
    archived: bool = False,
    offset: Offset = 0,
    limit: Limit = 100,
) -> JsonReply[list[replies.QueuedRun]]:
    asked = requests.ItemFilter(status="archived" if archived else status, item_type="RUN")
    with server.db.read() as conn:
        queue = store.get_queue(conn, who.workspace_id, queue_id)
        return JsonReply(_shown_runs(server, conn, queue, items.slice_items(conn, who, queue, asked, offset, limit)))


@router.get(_QUEUE + "/run/{index}")
def read_run(
    server: CurrentServer, who: Reader, queue_id: UUID, index: Annotated[int, Path(ge=0, lt=2**31)]
) -> JsonReply[replies.QueuedRun]:
    with server.db.read() as conn:
        queue = store.get_queue(conn, who.workspace_id, queue_id)
        found = items.slice_items(conn, who, queue, requests.ItemFilter(item_type="RUN"), index, limit=1)
        if not (shown := _shown_runs(server, conn, queue, found)):
            raise NotFound(f"The queue {queue.name!r} has no waiting run at index {index}.")
    return JsonReply(shown[0])


@router.delete(_QUEUE + "/runs/{run_id}")
def remove_run(server: CurrentServer, who: Editor, queue_id: UUID, run_id: UUID) -> JsonReply[replies.ItemCount]:
    return remove_runs(server, who, queue_id, requests.QueuedRunRemoval(run_ids=[run_id]))


@router.post(_QUEUE + "/runs/delete")
def remove_runs(
    server: CurrentServer, who: Editor, queue_id: UUID, removal: requests.QueuedRunRemoval
) -> JsonReply[replies.ItemCount]:
    ids = removal.exclude_run_ids if removal.delete_all else removal.run_ids
    with server.db.write() as tx:
        return JsonReply({"count": items.remove_items(tx, who, queue_id, ids or [], invert=removal.delete_all)})


@router.get(_QUEUE + "/size")
@router.get(_QUEUE + "/total_size")
def read_size(
    server: CurrentServer, who: Reader, queue_id: UUID, asked: Annotated[requests.ItemFilter, Query()]
) -> JsonReply[replies.QueueSize]:
    with server.db.read() as conn:
        queue = store.get_queue(conn, who.workspace_id, queue_id)
        return JsonReply({"size": items.count_items(conn, who, queue, asked)})


@router.get(_QUEUE + "/total_archived")
def count_archived(
    server: CurrentServer, who: Reader, queue_id: UUID, period: Annotated[requests.CompletionPeriod, Query()]
) -> JsonReply[replies.QueueSize]:
    return read_size(server, who, queue_id, requests.ItemFilter(status="archived", **vars(period)))


@router.post(_QUEUE + "/export")
def export_reviews(
    server: CurrentServer, who: Reader, queue_id: UUID, period: requests.CompletionPeriod
) -> JsonReply[list[replies.ReviewedItem]]:
    """Every finished item, with its reviewers' answers."""
    with server.db.read() as conn:
        queue = store.get_queue(conn, who.workspace_id, queue_id)
        found = items.slice_items(conn, who, queue, requests.ItemFilter(status="archived", **vars(period)))
        shown = zip(items.shown_items(conn, found), found, strict=True)
        return JsonReply([{**fields, **answers.reviews_of(conn, queue, item)} for fields, item in shown])


@router.post(_PLATFORM + "/items")
def add_items(
    server: CurrentServer,
    who: Editor,
    queue_id: UUID,
    new: requests.NewQueueItems,
    extend_trace_retention: bool = False,
) -> JsonReply[replies.QueueItems]:
    with server.db.write() as tx:
        added = items.add_queue_items(tx, who, queue_id, new.items, extend_retention=extend_trace_retention)
        return JsonReply({"items": items.shown_items(tx.conn, added)})


@router.get(_PLATFORM + "/items")
def list_items(
    server: CurrentServer, who: Reader, queue_id: UUID, asked: Annotated[requests.ItemPageQuery, Query()]
) -> JsonReply[replies.ItemPage]:
    with server.db.read() as conn:
        return JsonReply(items.page_items(conn, who, get_queue(conn, who.workspace_id, queue_id), asked))


@router.get(_PLATFORM + "/items/count")
def count_items(
    server: CurrentServer, who: Reader, queue_id: UUID, asked: Annotated[requests.ItemFilter, Query()]
) -> JsonReply[replies.ItemCount]:
    with server.db.read() as conn:
        return JsonReply({"count": items.count_items(conn, who, get_queue(conn, who.workspace_id, queue_id), asked)})


@router.post(_PLATFORM + "/items/delete")
def remove_items(
    server: CurrentServer, who: Editor, queue_id: UUID, removal: requests.ItemRemoval
) -> JsonReply[replies.ItemsRemoved]:
    with server.db.write() as tx:
        removed = items.remove_items(tx, who, queue_id, removal.item_ids or removal.run_ids or [])
    return JsonReply({"message": f"Removed {removed}."})


@router.patch(_ITEM)
@router.patch("/annotation-queues/{queue_id}/runs/{item_id}")
def set_times(
    server: CurrentServer, who: Editor, queue_id: UUID, item_id: UUID, times: requests.ItemTimes
) -> JsonReply[replies.QueueItemReply]:
    with server.db.write() as tx:
        item = items.set_times(tx, who, queue_id, item_id, **vars(times))
        return JsonReply(items.shown_items(tx.conn, [item])[0])


@router.post("/platform/annotation-queues/items/{item_id}/status")
@router.post("/annotation-queues/status/{item_id}")
def set_status(
    server: CurrentServer, who: Reviewer, item_id: UUID, change: requests.ItemStatusChange
) -> JsonReply[replies.ItemStatus]:
    with server.db.write() as tx:
        is_finished = answers.set_status(tx, who, item_id, change.status)
        if added_at := change.override_added_at:  # how a skipped item goes to the back
            queue_id = items.get_item(tx.conn, who.workspace_id, item_id).queue_id
            items.set_times(tx, who, queue_id, item_id, added_at=added_at)
    return JsonReply(
        {"status": change.status, "override_added_at": added_at, "queue_item_id": item_id, "is_archived": is_finished}
    )


@router.get(_ITEM + "/placement")
def read_placement(
    server: CurrentServer, who: Reader, queue_id: UUID, item_id: UUID
) -> JsonReply[replies.ItemPlacement]:
    with server.db.read() as conn:
        item = items.get_item(conn, who.workspace_id, item_id, queue_id)
        return JsonReply(items.placement(conn, who, get_queue(conn, who.workspace_id, queue_id), item))


@router.get(_ITEM + "/reviews")
def read_reviews(server: CurrentServer, who: Reader, queue_id: UUID, item_id: UUID) -> JsonReply[replies.ItemReviews]:
    with server.db.read() as conn:
        item = items.get_item(conn, who.workspace_id, item_id, queue_id)
        return JsonReply(answers.reviews_of(conn, get_queue(conn, who.workspace_id, queue_id), item))


@router.put(_ITEM + "/reviews/{key:path}")
def set_review(
    server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID, key: str, answer: requests.RubricAnswer
) -> JsonReply[replies.KeyAgreement | replies.KeyAnswers]:
    with server.db.write() as tx:
        return JsonReply(answers.set_review(tx, who, *answers.lock_item(tx, who, item_id, queue_id), key, answer))


@router.put(_ITEM + "/finals/{key:path}")
def set_final(
    server: CurrentServer,
    who: Reviewer,
    seen: Seen,
    queue_id: UUID,
    item_id: UUID,
    key: str,
    answer: requests.RubricAnswer,
) -> JsonReply[replies.KeyAgreement]:
    with server.db.write() as tx:
        return JsonReply(answers.set_final(tx, who, *answers.lock_item(tx, who, item_id, queue_id), key, answer, seen))


@router.delete(_ITEM + "/finals/{key:path}")
def clear_final(
    server: CurrentServer, who: Reviewer, seen: Seen, queue_id: UUID, item_id: UUID, key: str
) -> JsonReply[replies.KeyAgreement]:
    return set_final(server, who, seen, queue_id, item_id, key, requests.RubricAnswer())


@router.post(_PLATFORM + "/reviewers", status_code=201)
def assign_reviewer(
    server: CurrentServer, who: Editor, queue_id: UUID, assignment: requests.NewQueueReviewer
) -> JsonReply[replies.ReviewerIdentity]:
    with server.db.write() as tx:
        reviewers.assign(tx, who, queue_id, assignment.identity_id, assignment.email)
    return JsonReply({"identity_id": assignment.identity_id}, 201)


@router.get(_PLATFORM + "/reviewers")
def list_reviewers(server: CurrentServer, who: Reader, queue_id: UUID) -> JsonReply[replies.QueueReviewers]:
    with server.db.read() as conn:
        everyone = reviewers.list_reviewers(conn, get_queue(conn, who.workspace_id, queue_id))
    return JsonReply({"items": everyone, "next_cursor": None})


@router.delete(_PLATFORM + "/reviewers/{identity_id}", status_code=204)
def unassign_reviewer(server: CurrentServer, who: Editor, queue_id: UUID, identity_id: UUID) -> Response:
    with server.db.write() as tx:
        reviewers.unassign(tx, who, queue_id, identity_id)
    return Response(status_code=204)


def _shown_runs(
    server: Server, conn: sa.Connection, queue: Queue, found: Sequence[items.Item]
) -> list[replies.QueuedRun]:
    by_id = {run["id"]: run for run in classic_runs(server, conn, items.masked_runs(conn, queue, found))}
    shown = [
        {**by_id[item["run_id"]], "queue_run_id": item["id"], **{key: item[key] for key in _PROGRESS}}
        for item in items.shown_items(conn, found)
        if item["run_id"]
    ]
    return cast(list[replies.QueuedRun], shown)
