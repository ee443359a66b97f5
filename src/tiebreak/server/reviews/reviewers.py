"""The people assigned to a queue. The API's identity ID is the user's ID."""

from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access import Principal, members_table, users_table
from tiebreak.server.db import dialects
from tiebreak.server.db.database import Transaction
from tiebreak.server.delivery.mail import check_address
from tiebreak.server.errors import BadRequest
from tiebreak.server.reviews import notices, progress
from tiebreak.server.reviews.queues import Queue, lock_queue
from tiebreak.server.reviews.tables import assignments, invitations, review_items, turns


def assign(tx: Transaction, who: Principal, queue_id: UUID, user_id: UUID, email: str | None = None) -> None:
    queue = lock_queue(tx, who.workspace_id, queue_id)
    if tx.conn.scalar(sa.select(invitations.c.id).where(invitations.c.queue_id != queue_id).filter_by(user_id=user_id)):
        raise BadRequest(f"identity_id: {user_id} is a guest of another queue. Invite them to this one too.")
    role = tx.conn.scalar(sa.select(members_table.c.role).filter_by(workspace_id=who.workspace_id, user_id=user_id))
    if role not in progress.REVIEWING_ROLES:
        raise BadRequest(f"identity_id: {user_id} is not a member of this workspace who may review.")
    row = {"queue_id": queue_id, "user_id": user_id, "workspace_id": who.workspace_id}
    insert = dialects.insert(tx.conn, assignments).values(**row, email=email and check_address(email))
    if tx.conn.execute(insert.on_conflict_do_nothing().returning(assignments.c.user_id)).first():
        notices.announce(tx, queue, user_id)


def unassign(tx: Transaction, who: Principal, queue_id: UUID, user_id: UUID) -> None:
    queue = lock_queue(tx, who.workspace_id, queue_id)
    tx.conn.execute(assignments.delete().filter_by(queue_id=queue_id, user_id=user_id))
    progress.close_finished(tx, queue)


def assignable(conn: sa.Connection, queue: Queue) -> list[tuple[UUID, str]]:
    """Return the members who may review and are not yet assigned. Guests belong to their own queues."""
    roster = sa.select(assignments.c.user_id).filter_by(queue_id=queue.id)
    query = (
        sa.select(users_table.c.id, users_table.c.name)
        .join_from(members_table, users_table)
        .order_by(users_table.c.name)
    )
    query = query.where(
        members_table.c.workspace_id == queue.workspace_id, members_table.c.role.in_(progress.REVIEWING_ROLES)
    )
    query = query.where(users_table.c.id.not_in(roster), users_table.c.id.not_in(sa.select(invitations.c.user_id)))
    return [(row.id, row.name) for row in conn.execute(query)]


def list_reviewers(conn: sa.Connection, queue: Queue) -> list[dict[str, Any]]:
    """Everyone who is assigned or has completed a review, with what each has done and has left."""
    roster = set(conn.scalars(sa.select(assignments.c.user_id).filter_by(queue_id=queue.id)))
    completions = (
        sa.select(turns.c.user_id, sa.func.count(), sa.func.max(turns.c.completed_at))
        .join_from(turns, review_items)
        .where(review_items.c.queue_id == queue.id, turns.c.completed_at.is_not(None))
        .group_by(turns.c.user_id)
    )
    done = {user_id: (count, last) for user_id, count, last in conn.execute(completions)}
    people = (
        sa.select(users_table.c.id, users_table.c.name)
        .where(users_table.c.id.in_(roster | done.keys()))
        .order_by(users_table.c.name)
    )
    counting = sa.select(sa.func.count()).select_from(review_items)
    return [
        {
            "identity_id": user_id,
            "name": name,
            "is_on_roster": user_id in roster,
            "completed_count": done.get(user_id, (0, None))[0],
            "last_active_at": done.get(user_id, (0, None))[1],
            "pending_count": conn.scalar(counting.where(progress.in_section(queue, user_id, "needs_my_review"))),
        }
        for user_id, name in conn.execute(people).all()
    ]
