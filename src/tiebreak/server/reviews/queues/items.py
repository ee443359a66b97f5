"""A queue's items: reading them one section at a time, and putting runs and threads in or taking them out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import chain
from typing import Any, cast
from uuid import UUID, uuid4

import sqlalchemy as sa
from msgspec import Struct, structs

from tiebreak.server import clock
from tiebreak.server.access import Principal, record_audit
from tiebreak.server.db.bulk import in_batches
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Invalid, NotFound
from tiebreak.server.reviews.queues.progress import IS_OPEN, in_section
from tiebreak.server.reviews.queues.store import Queue, lock_single_queue
from tiebreak.server.reviews.schemas.replies import ItemPage, ItemPlacement, ItemSource, ItemType, QueueItemReply
from tiebreak.server.reviews.schemas.requests import ItemFilter, ItemPageQuery, NewQueueItem, QueueSection
from tiebreak.server.reviews.tables import item_reviews, review_items
from tiebreak.server.traces import RetentionExtending, Run, RunQuery, get_project, mask_for_review, run_store

Item = sa.Row[Any]

_NEWEST_FIRST = ("needs_others_review", "archived", "completed")
_ORDER = (review_items.c.added_at, review_items.c.id)


def get_item(conn: sa.Connection, workspace_id: UUID, item_id: UUID, queue_id: UUID | None = None) -> Item:
    item = conn.execute(review_items.select().filter_by(workspace_id=workspace_id, id=item_id)).first()
    if item is None or queue_id not in (None, item.queue_id):
        raise NotFound(f"No queue item has the ID {item_id}.")
    return item


def count_items(conn: sa.Connection, who: Principal, queue: Queue, asked: ItemFilter) -> int:
    return count_where(conn, _matching(who, queue, asked))


def slice_items(
    conn: sa.Connection, who: Principal, queue: Queue, asked: ItemFilter, offset: int = 0, limit: int | None = None
) -> Sequence[Item]:
    query = _ordered(_matching(who, queue, asked), descending=asked.status in _NEWEST_FIRST)
    return conn.execute(query.offset(offset).limit(limit)).all()


def page_items(conn: sa.Connection, who: Principal, queue: Queue, asked: ItemPageQuery) -> ItemPage:
    """Unlike an offset, a cursor skips nothing when earlier items are completed between two pages."""
    backward = asked.direction == "backward"
    descending = (asked.status in _NEWEST_FIRST) != backward
    query = _ordered(_matching(who, queue, asked), descending)
    if asked.cursor:
        query = query.where(_beyond(asked.cursor, descending))
    rows = conn.execute(query.limit(asked.page_size + 1)).all()
    if not (found := rows[: asked.page_size]):
        return ItemPage(items=[], previous_cursor=None, next_cursor=None)
    behind = _cursor(found[0]) if asked.cursor else None
    ahead = _cursor(found[-1]) if len(rows) > len(found) else None
    if backward:
        found, behind, ahead = found[::-1], ahead, behind
    return ItemPage(items=shown_items(conn, found), previous_cursor=behind, next_cursor=ahead)


def placement(conn: sa.Connection, who: Principal, queue: Queue, item: Item) -> ItemPlacement:
    """Return an item's section, its position there, and the cursor of a page that starts with it."""
    sections: tuple[QueueSection, ...] = ("needs_my_review", "needs_others_review", "waiting_on_others", "archived")
    this = review_items.c.id == item.id
    section = next(each for each in sections if count_where(conn, this & in_section(queue, who.user_id, each)))
    backwards = section not in _NEWEST_FIRST
    earlier = in_section(queue, who.user_id, section) & _beyond(_cursor(item), backwards)
    previous = conn.execute(_ordered(earlier, backwards).limit(1)).first()
    return {
        "section": section,
        "position": count_where(conn, earlier),
        "cursor": _cursor(previous) if previous else None,
        "item_type": _type_of(item),
        "has_unresolved_keys": item.has_unresolved_keys if item.completed_at else None,
    }


def shown_items(conn: sa.Connection, found: Sequence[Item]) -> list[QueueItemReply]:
    completed, reserved, now = defaultdict(list), defaultdict(list), clock.now()
    taken = item_reviews.select().order_by(item_reviews.c.completed_at)
    batches = (taken.where(item_reviews.c.item_id.in_(ids)) for ids in in_batches([item.id for item in found]))
    for review in chain.from_iterable(map(conn.execute, batches)):
        if review.completed_at:
            completed[review.item_id].append(review.user_id)
        elif review.reserved_until > now:
            reserved[review.item_id].append(review.user_id)
    shown = [
        {name: value for name, value in item._asdict().items() if name != "workspace_id"}
        | {
            "item_type": _type_of(item),
            "effective_added_at": item.added_at,
            "completed_by": completed[item.id],
            "reserved_by": reserved[item.id],
        }
        for item in found
    ]
    return cast(list[QueueItemReply], shown)


def masked_runs(conn: sa.Connection, queue: Queue, found: Iterable[Item]) -> Sequence[Run]:
    """Return these items' runs as a reviewer may see them, in any order."""
    query = RunQuery(ids=[item.run_id for item in found])
    return mask_for_review(conn, list(run_store(conn, queue.workspace_id).iter_runs(query)))


def _type_of(item: Item) -> ItemType:
    return "RUN" if item.run_id else "THREAD" if item.thread_id else "PAIR"


def _matching(who: Principal, queue: Queue, asked: ItemFilter) -> sa.ColumnElement[bool]:
    conditions = [in_section(queue, who.user_id, asked.status)]
    if asked.item_type:
        conditions.append(review_items.c["run_id" if asked.item_type == "RUN" else "thread_id"].is_not(None))
    if asked.agreement:
        conditions.append(review_items.c.agreement_state == asked.agreement)
    if asked.has_unresolved_keys is not None:
        conditions.append(review_items.c.has_unresolved_keys == asked.has_unresolved_keys)
    if asked.source_rule_id:
        conditions.append(review_items.c.source_rule_id == asked.source_rule_id)
    if asked.min_start_time:
        conditions.append(review_items.c.start_time >= asked.min_start_time)
    if asked.max_start_time and asked.max_start_time.year > 1:  # the year 1 stands for "no bound"
        conditions.append(review_items.c.start_time <= asked.max_start_time)
    if asked.start_time:
        conditions.append(review_items.c.completed_at > asked.start_time)
    if asked.end_time:
        conditions.append(review_items.c.completed_at < asked.end_time)
    return sa.and_(*conditions)


def count_where(conn: sa.Connection, condition: sa.ColumnElement[bool]) -> int:
    return conn.execute(sa.select(sa.func.count()).select_from(review_items).where(condition)).scalar_one()


def _ordered(condition: sa.ColumnElement[bool], descending: bool) -> sa.Select[Any]:
    return (
        review_items.select().where(condition).order_by(*(column.desc() if descending else column for column in _ORDER))
    )


def _cursor(item: Item) -> str:
    return f"{clock.to_micros(item.added_at)}_{item.id.hex}"


def _beyond(cursor: str, descending: bool) -> sa.ColumnElement[bool]:
    try:
        micros, item_id = cursor.split("_")
        place = (clock.from_micros(int(micros)), UUID(item_id))
    except (ValueError, OverflowError):
        raise Invalid("cursor: pass a cursor from an earlier page, unchanged.") from None
    return sa.tuple_(*_ORDER) < place if descending else sa.tuple_(*_ORDER) > place


class _Subject(Struct, frozen=True):
    project_id: UUID
    run_id: UUID | None
    thread_id: str | None


def add_queue_items(
    tx: Transaction,
    who: Principal,
    queue_id: UUID,
    wanted: Sequence[NewQueueItem],
    source: ItemSource = "API",
    rule_id: UUID | None = None,
    extend_retention: bool = False,
) -> list[Item]:
    """Add all or none, keeping their order. What is already waiting in the queue is returned, not added again."""
    queue = lock_single_queue(tx, who.workspace_id, queue_id)
    starts = _start_times(tx.conn, who.workspace_id, wanted)
    waiting, now = _waiting_items(tx.conn, queue, list(starts)), clock.now()
    origin = {"workspace_id": who.workspace_id, "queue_id": queue.id, "source_type": source, "source_rule_id": rule_id}
    rows = [
        structs.asdict(subject)
        | origin
        | {"id": uuid4(), "start_time": start, "added_at": now + timedelta(microseconds=n)}
        for n, (subject, start) in enumerate(starts.items())
        if subject not in waiting
    ]
    if rows:
        tx.conn.execute(review_items.insert(), rows)
        waiting = _waiting_items(tx.conn, queue, list(starts))
    if extend_retention:
        tx.emit(RetentionExtending(who.workspace_id, {each.run_id for each in starts if each.run_id}))
    return [waiting[subject] for subject in starts]


def add_experiments(tx: Transaction, who: Principal, queue_id: UUID, experiment_ids: Sequence[UUID]) -> list[Item]:
    wanted = []
    for experiment in (get_project(tx.conn, who.workspace_id, each) for each in experiment_ids):
        if not experiment.is_experiment:
            raise Invalid(f"session_ids: {experiment.name!r} is a tracing project, not an experiment.")
        roots = RunQuery(project_ids=[experiment.id], is_root=True, oldest_first=True)
        found = run_store(tx.conn, who.workspace_id).iter_runs(roots, with_bodies=False)
        wanted += [NewQueueItem(run_id=run.id) for run in found]
    return add_queue_items(tx, who, queue_id, wanted, "BULK_ADD")


def set_times(tx: Transaction, who: Principal, queue_id: UUID, item_id: UUID, **times: datetime | None) -> Item:
    """Change `added_at`, which moves an item within its queue, or `last_reviewed_time`. None keeps one."""
    lock_single_queue(tx, who.workspace_id, queue_id)
    if given := {name: time for name, time in times.items() if time}:
        tx.conn.execute(review_items.update().filter_by(id=item_id, queue_id=queue_id).values(given))
    return get_item(tx.conn, who.workspace_id, item_id, queue_id)


def remove_items(tx: Transaction, who: Principal, queue_id: UUID, ids: Sequence[UUID], *, invert: bool = False) -> int:
    """Remove the items that have, or whose runs have, these IDs; or with `invert`, all the others."""
    queue = lock_single_queue(tx, who.workspace_id, queue_id)
    named = review_items.c.id.in_(ids) | (review_items.c.run_id.is_not(None) & review_items.c.run_id.in_(ids))
    removed = tx.conn.execute(
        review_items.delete().where(review_items.c.queue_id == queue.id, ~named if invert else named)
    ).rowcount
    if removed:
        record_audit(tx, who, "queue.remove_items", queue.name, id=queue.id, items=removed)
    return removed


def _start_times(conn: sa.Connection, workspace_id: UUID, wanted: Sequence[NewQueueItem]) -> dict[_Subject, datetime]:
    runs = {
        run.id: run
        for ids in in_batches([each.run_id for each in wanted if each.run_id])
        for run in run_store(conn, workspace_id).iter_runs(RunQuery(ids=ids), with_bodies=False)
    }
    starts = {}
    for item in wanted:
        run = runs.get(item.run_id) if item.run_id else _first_of_thread(conn, workspace_id, item)
        if run is None:
            absent = f"run with the ID {item.run_id}" if item.run_id else f"thread {item.thread_id!r} in that project"
            raise NotFound(f"There is no {absent}, so nothing was added. If it was just traced, flush the client.")
        starts[_Subject(run.project.id, item.run_id, None if item.run_id else item.thread_id)] = run.start_time
    return starts


def _first_of_thread(conn: sa.Connection, workspace_id: UUID, item: NewQueueItem) -> Run | None:
    assert item.project_id and item.thread_id
    query = RunQuery(project_ids=[item.project_id], thread_ids=[item.thread_id], oldest_first=True)
    return next(iter(run_store(conn, workspace_id).find_runs(query, limit=1, with_bodies=False).runs), None)


def _waiting_items(conn: sa.Connection, queue: Queue, subjects: Sequence[_Subject]) -> dict[_Subject, Item]:
    queued = review_items.select().where(review_items.c.queue_id == queue.id, IS_OPEN)
    found: list[Item] = []
    for column in review_items.c["run_id", "thread_id"]:
        for batch in in_batches([name for each in subjects if (name := getattr(each, column.name))]):
            found += conn.execute(queued.where(column.in_(batch)))
    return {_Subject(item.project_id, item.run_id, item.thread_id): item for item in found}
