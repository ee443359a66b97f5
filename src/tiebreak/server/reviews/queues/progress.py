"""Who may take an item next, and when it is finished. A reviewer is a person, however many keys they hold."""

from datetime import timedelta
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server import clock
from tiebreak.server.access import BLINDING_CHANGED, PERMISSIONS, Permission, Principal, Role
from tiebreak.server.db import changes
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Conflict, Forbidden
from tiebreak.server.reviews.schemas.requests import QueueSection, ReviewStatus
from tiebreak.server.reviews.tables import assignments, item_reviews, review_items

REVIEWING_ROLES = [role for role in Role if Permission.REVIEW in PERMISSIONS[role]]
IS_OPEN = review_items.c.completed_at.is_(None)
_OF_ITEM = item_reviews.c.item_id == review_items.c.id
_DONE = item_reviews.c.completed_at.is_not(None)


def in_section(queue: sa.Row[Any], user_id: UUID, section: QueueSection) -> sa.ColumnElement[bool]:
    done_by_me = sa.exists().where(_OF_ITEM, item_reviews.c.user_id == user_id, _DONE).correlate(review_items)
    mine = ~done_by_me & _has_room_for(queue, user_id)
    sections = {
        "open": IS_OPEN,
        "all": IS_OPEN,
        "needs_my_review": IS_OPEN & mine,
        "needs_others_review": IS_OPEN & done_by_me,
        "waiting_on_others": IS_OPEN & ~mine,
    }
    return sa.and_(review_items.c.queue_id == queue.id, sections.get(section, ~IS_OPEN))


def may_review(conn: sa.Connection, who: Principal, queue: sa.Row[Any]) -> bool:
    """Those who cannot read the workspace review only where they are assigned."""
    is_free_for_all = queue.reviewer_access_mode == "any" and who.can(Permission.READ)
    return bool(is_free_for_all or conn.scalar(sa.select(_is_assigned(queue, who.user_id))))


def require_reviewer(conn: sa.Connection, who: Principal, queue: sa.Row[Any]) -> None:
    if not may_review(conn, who, queue):
        raise Forbidden(f"You are not an assigned reviewer of the queue {queue.name!r}.")


def record_progress(
    tx: Transaction, who: Principal, queue: sa.Row[Any], item_id: UUID, status: ReviewStatus | None
) -> bool:
    """Reserve an item by viewing it, complete it, or with None take either back. Return whether it is finished."""
    require_reviewer(tx.conn, who, queue)
    now, this_item = clock.now(), review_items.c.id == item_id
    own = {"item_id": item_id, "user_id": who.user_id}
    already_done = tx.conn.scalar(sa.select(item_reviews.c.completed_at).filter_by(**own))
    if status is None:
        tx.conn.execute(item_reviews.delete().filter_by(**own))
        if already_done:
            tx.conn.execute(review_items.update().where(this_item, ~_is_finished(queue)).values(completed_at=None))
    elif status == "completed" and not already_done:
        # A review that arrives after its reservation lapsed is kept, even if it is one more than needed.
        _save_progress(tx, who, item_id, reserved_until=None, completed_at=now)
        tx.conn.execute(review_items.update().where(this_item).values(last_reviewed_time=now))
        close_finished(tx, queue, this_item)
    elif status == "viewed" and not already_done and queue.enable_reservations:
        if tx.conn.scalar(sa.select(review_items.c.id).where(this_item, IS_OPEN, ~_has_room_for(queue, who.user_id))):
            raise Conflict("Other reviewers have reserved this item. Take the next one.")
        _save_progress(tx, who, item_id, reserved_until=now + timedelta(minutes=queue.reservation_minutes))
    return tx.conn.scalar(sa.select(review_items.c.completed_at).where(this_item)) is not None


def take_next(tx: Transaction, who: Principal, queue: sa.Row[Any], count: int) -> list[UUID]:
    """Reserve the caller's next items, or renew those that they hold. What they skipped comes last."""
    require_reviewer(tx.conn, who, queue)
    mine = item_reviews.alias()
    query = (
        sa.select(review_items.c.id)
        .outerjoin(mine, (mine.c.item_id == review_items.c.id) & (mine.c.user_id == who.user_id))
        .where(in_section(queue, who.user_id, "needs_my_review"))
        .order_by(
            mine.c.skipped_at.asc().nulls_first(), mine.c.item_id.is_(None), review_items.c.added_at, review_items.c.id
        )
    )
    taken: list[UUID] = list(tx.conn.scalars(query.limit(count)))
    for item_id in taken if queue.enable_reservations else ():
        until = clock.now() + timedelta(minutes=queue.reservation_minutes)
        _save_progress(tx, who, item_id, reserved_until=until)
    return taken


def skip(tx: Transaction, who: Principal, queue: sa.Row[Any], item_id: UUID) -> None:
    """Hand an item to the other reviewers. It keeps its place in the queue, and comes back if nobody takes it."""
    require_reviewer(tx.conn, who, queue)
    now = clock.now()
    _save_progress(tx, who, item_id, reserved_until=now, skipped_at=now)


def close_finished(tx: Transaction, queue: sa.Row[Any], *among: sa.ColumnElement[bool]) -> None:
    finished = review_items.update().where(review_items.c.queue_id == queue.id, IS_OPEN, _is_finished(queue), *among)
    tx.conn.execute(finished.values(completed_at=clock.now()))


def _save_progress(tx: Transaction, who: Principal, item_id: UUID, **state: Any) -> None:
    changes.announce(tx, BLINDING_CHANGED)
    tx.upsert(item_reviews, {"item_id": item_id, "user_id": who.user_id}, state, workspace_id=who.workspace_id)


def _is_assigned(queue: sa.Row[Any], user_id: UUID) -> sa.Exists:
    return sa.exists().where(assignments.c.queue_id == queue.id, assignments.c.user_id == user_id)


def _count_reviews(*conditions: sa.ColumnElement[bool]) -> sa.ScalarSelect[int]:
    counting = sa.select(sa.func.count()).select_from(item_reviews).where(_OF_ITEM, *conditions)
    return counting.correlate(review_items).scalar_subquery()


def _has_room_for(queue: sa.Row[Any], user_id: UUID) -> sa.ColumnElement[bool]:
    if queue.reviewer_access_mode == "assigned":
        return _is_assigned(queue, user_id)
    taken = _DONE | (item_reviews.c.reserved_until > clock.now()) if queue.enable_reservations else _DONE
    return _count_reviews(item_reviews.c.user_id != user_id, taken) < int(queue.num_reviewers_per_item)


def _is_finished(queue: sa.Row[Any]) -> sa.ColumnElement[bool]:
    if queue.reviewer_access_mode == "any":
        return _count_reviews(_DONE) >= int(queue.num_reviewers_per_item)
    roster = sa.select(assignments.c.user_id).filter_by(queue_id=queue.id)
    needed = sa.select(sa.func.count()).select_from(roster.subquery()).scalar_subquery()
    return (needed > 0) & (_count_reviews(_DONE, item_reviews.c.user_id.in_(roster)) >= needed)
