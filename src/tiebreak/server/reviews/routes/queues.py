"""Routes for annotation queues and the runs in them."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Final, cast
from uuid import UUID

import sqlalchemy as sa
from fastapi import Body, Path, Query

from tiebreak.server.access import Editor, Reader
from tiebreak.server.context import CurrentServer, Server
from tiebreak.server.errors import NotFound
from tiebreak.server.http.router import Done, JsonReply, Offset, api_router
from tiebreak.server.http.stale_edits import Seen
from tiebreak.server.reviews.pairwise import pairings
from tiebreak.server.reviews.queues import items, store
from tiebreak.server.reviews.queues.store import Queue
from tiebreak.server.reviews.schemas.replies import (
    ItemCount,
    QueuedRun,
    QueueItemReply,
    QueueReply,
    QueueSize,
    ReviewedItem,
)
from tiebreak.server.reviews.schemas.requests import (
    MOST_ITEMS,
    CompletionPeriod,
    ExperimentsToQueue,
    ItemFilter,
    NewQueueItem,
    QueueChange,
    QueuedRunRemoval,
    QueueQuery,
    QueueRequest,
    QueueSection,
)
from tiebreak.server.reviews.single import answers
from tiebreak.server.traces import classic_runs

router = api_router("annotation queues")

_QUEUE = "/annotation-queues/{queue_id}"
_PROGRESS: Final = ("added_at", "effective_added_at", "last_reviewed_time", "completed_by", "reserved_by")


@router.post("/annotation-queues")
def create_queue(server: CurrentServer, who: Editor, new: QueueRequest) -> JsonReply[QueueReply]:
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
    server: CurrentServer, who: Reader, asked: Annotated[QueueQuery, Query()]
) -> JsonReply[list[QueueReply]]:
    with server.db.read() as conn:
        return JsonReply(store.shown_queues(conn, store.list_queues(conn, who, asked)))


@router.post("/annotation-queues/populate")
def add_experiments(server: CurrentServer, who: Editor, population: ExperimentsToQueue) -> JsonReply[ItemCount]:
    with server.db.write() as tx:
        added = items.add_experiments(tx, who, population.queue_id, population.session_ids)
    return JsonReply({"count": len(added)})


@router.get("/annotation-queues/{run_id}/queues")
def list_queues_of_run(server: CurrentServer, who: Reader, run_id: UUID) -> JsonReply[list[QueueReply]]:
    with server.db.read() as conn:
        return JsonReply(store.shown_queues(conn, store.queues_holding(conn, who.workspace_id, run_id)))


@router.get(_QUEUE)
def read_queue(server: CurrentServer, who: Reader, queue_id: UUID) -> JsonReply[QueueReply]:
    with server.db.read() as conn:
        return JsonReply(store.shown_queues(conn, [store.get_queue(conn, who.workspace_id, queue_id)])[0])


@router.patch(_QUEUE)
def update_queue(
    server: CurrentServer, who: Editor, seen: Seen, queue_id: UUID, change: QueueChange
) -> JsonReply[QueueReply]:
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
    runs: Annotated[list[UUID | NewQueueItem], Body(max_length=MOST_ITEMS)],
    extend_trace_retention: bool = False,
) -> JsonReply[list[QueueItemReply]]:
    wanted = [NewQueueItem(run_id=each) if isinstance(each, UUID) else each for each in runs]
    with server.db.write() as tx:
        added = items.add_queue_items(tx, who, queue_id, wanted, extend_retention=extend_trace_retention)
        return JsonReply(items.shown_items(tx.conn, added))


@router.get(_QUEUE + "/runs")
def list_runs(
    server: CurrentServer,
    who: Reader,
    queue_id: UUID,
    status: QueueSection = "open",
    archived: bool = False,
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> JsonReply[list[QueuedRun]]:
    asked = ItemFilter(status="archived" if archived else status, item_type="RUN")
    with server.db.read() as conn:
        queue = store.get_queue(conn, who.workspace_id, queue_id)
        return JsonReply(_shown_runs(server, conn, queue, items.slice_items(conn, who, queue, asked, offset, limit)))


@router.get(_QUEUE + "/run/{index}")
def read_run(
    server: CurrentServer, who: Reader, queue_id: UUID, index: Annotated[int, Path(ge=0, lt=2**31)]
) -> JsonReply[QueuedRun]:
    with server.db.read() as conn:
        queue = store.get_queue(conn, who.workspace_id, queue_id)
        found = items.slice_items(conn, who, queue, ItemFilter(item_type="RUN"), index, limit=1)
        if not (shown := _shown_runs(server, conn, queue, found)):
            raise NotFound(f"The queue {queue.name!r} has no waiting run at index {index}.")
    return JsonReply(shown[0])


@router.delete(_QUEUE + "/runs/{run_id}")
def remove_run(server: CurrentServer, who: Editor, queue_id: UUID, run_id: UUID) -> JsonReply[ItemCount]:
    return remove_runs(server, who, queue_id, QueuedRunRemoval(run_ids=[run_id]))


@router.post(_QUEUE + "/runs/delete")
def remove_runs(server: CurrentServer, who: Editor, queue_id: UUID, removal: QueuedRunRemoval) -> JsonReply[ItemCount]:
    ids = removal.exclude_run_ids if removal.delete_all else removal.run_ids
    with server.db.write() as tx:
        return JsonReply({"count": items.remove_items(tx, who, queue_id, ids or [], invert=removal.delete_all)})


@router.get(_QUEUE + "/size")
@router.get(_QUEUE + "/total_size")
def read_size(
    server: CurrentServer, who: Reader, queue_id: UUID, asked: Annotated[ItemFilter, Query()]
) -> JsonReply[QueueSize]:
    with server.db.read() as conn:
        queue = store.get_queue(conn, who.workspace_id, queue_id)
        return JsonReply({"size": items.count_items(conn, who, queue, asked)})


@router.get(_QUEUE + "/total_archived")
def count_archived(
    server: CurrentServer, who: Reader, queue_id: UUID, period: Annotated[CompletionPeriod, Query()]
) -> JsonReply[QueueSize]:
    return read_size(server, who, queue_id, ItemFilter(status="archived", **vars(period)))


@router.post(_QUEUE + "/export")
def export_reviews(
    server: CurrentServer, who: Reader, queue_id: UUID, period: CompletionPeriod
) -> JsonReply[list[ReviewedItem]]:
    """Every finished item, with its reviewers' answers."""
    with server.db.read() as conn:
        queue = store.get_queue(conn, who.workspace_id, queue_id)
        found = items.slice_items(conn, who, queue, ItemFilter(status="archived", **vars(period)))
        shown = zip(items.shown_items(conn, found), found, strict=True)
        return JsonReply([{**fields, **answers.reviews_of(conn, queue, item)} for fields, item in shown])


def _shown_runs(server: Server, conn: sa.Connection, queue: Queue, found: Sequence[items.Item]) -> list[QueuedRun]:
    by_id: dict[UUID | None, Mapping[str, object]] = {
        run["id"]: run for run in classic_runs(server, conn, items.masked_runs(conn, queue, found))
    }
    return [
        cast(QueuedRun, {**by_id[item["run_id"]], "queue_run_id": item["id"], **{key: item[key] for key in _PROGRESS}})
        for item in items.shown_items(conn, found)
    ]
