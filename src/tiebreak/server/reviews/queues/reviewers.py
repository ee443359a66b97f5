"""The people assigned to a queue, and the links that make a guest a reviewer of that queue and of nothing else.

The API's identity ID is the user's ID.
"""

from datetime import timedelta
from typing import Any, cast
from uuid import UUID, uuid4

import sqlalchemy as sa

from tiebreak.server import clock
from tiebreak.server.access import (
    PERMISSIONS,
    Permission,
    Principal,
    Role,
    RoleChanging,
    members_table,
    record_audit,
    revoke_credentials,
    users_table,
)
from tiebreak.server.context import Server
from tiebreak.server.db import dialects
from tiebreak.server.db.database import Transaction
from tiebreak.server.delivery.mail import check_address
from tiebreak.server.errors import BadRequest, Forbidden, NotFound
from tiebreak.server.reviews.queues import notices, progress
from tiebreak.server.reviews.queues.items import count_where
from tiebreak.server.reviews.queues.store import Queue, lock_queue
from tiebreak.server.reviews.schemas.replies import GuestInvitation, GuestInvitationLink, QueueReviewer
from tiebreak.server.reviews.tables import (
    assignments,
    invitations,
    item_reviews,
    pairings_table,
    queues_table,
    review_items,
)

INVITATION_LIFETIME = timedelta(days=14)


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
    team = sa.select(members_table.c.user_id).filter_by(workspace_id=queue.workspace_id)
    team = team.where(members_table.c.role.in_(progress.REVIEWING_ROLES))
    return _names(conn, users_table.c.id.in_(team.except_(roster, sa.select(invitations.c.user_id))))


def _names(conn: sa.Connection, which: sa.ColumnElement[bool]) -> list[tuple[UUID, str]]:
    query = sa.select(users_table.c.id, users_table.c.name).where(which).order_by(users_table.c.name)
    return [(row.id, row.name) for row in conn.execute(query)]


def list_reviewers(conn: sa.Connection, queue: Queue) -> list[QueueReviewer]:
    """Everyone who is assigned or has completed a review, with what each has done and has left."""
    roster = set(conn.scalars(sa.select(assignments.c.user_id).filter_by(queue_id=queue.id)))
    completions = (
        sa.select(item_reviews.c.user_id, sa.func.count(), sa.func.max(item_reviews.c.completed_at))
        .join_from(item_reviews, review_items)
        .where(review_items.c.queue_id == queue.id, item_reviews.c.completed_at.is_not(None))
        .group_by(item_reviews.c.user_id)
    )
    done = {user_id: (count, last) for user_id, count, last in conn.execute(completions)}
    return [
        {
            "identity_id": user_id,
            "name": name,
            "is_on_roster": user_id in roster,
            "completed_count": done.get(user_id, (0, None))[0],
            "last_active_at": done.get(user_id, (0, None))[1],
            "pending_count": count_where(conn, progress.in_section(queue, user_id, "needs_my_review")),
        }
        for user_id, name in _names(conn, users_table.c.id.in_(roster | done.keys()))
    ]


def may_invite(conn: sa.Connection, who: Principal, queue_id: UUID) -> bool:
    return who.can(Permission.ADMINISTER) or (who.can(Permission.EDIT) and not _needs_several_people(conn, queue_id))


def invite(
    server: Server, tx: Transaction, who: Principal, queue_id: UUID, name: str, email: str | None
) -> GuestInvitationLink:
    """The link works until it expires, since chat and mail programs open links before people do."""
    who.require(Permission.REVIEW)  # or a CI key could label by inviting itself
    queue, guest = lock_queue(tx, who.workspace_id, queue_id), uuid4()
    if not may_invite(tx.conn, who, queue.id):
        raise Forbidden("A verdict here needs several people's answers, so only an owner may invite. Ask one to.")
    tx.conn.execute(users_table.insert().values(id=guest, name=name))
    tx.conn.execute(members_table.insert().values(workspace_id=who.workspace_id, user_id=guest, role=Role.REVIEWER))
    ends = clock.now() + INVITATION_LIFETIME
    row = GuestInvitation(id=uuid4(), name=name, user_id=guest, invited_by=who.name, expires_at=ends)
    tx.conn.execute(
        invitations.insert().values(workspace_id=who.workspace_id, queue_id=queue.id, inviter_id=who.user_id, **row)
    )
    assign(tx, who, queue.id, guest, email)
    record_audit(tx, who, "queue.invite", queue.name, guest=name, id=row["id"])
    token = server.signer.sign(f"invitation/{row['id']}", INVITATION_LIFETIME)
    return {**row, "url": f"{server.settings.public_url}/review-invitations/{row['id']}/{token}"}


def accept_invitation(
    server: Server, tx: Transaction, invitation_id: UUID, token: str, before: Principal | None
) -> tuple[Principal, sa.Row[Any]]:
    """Return the guest and their invitation. `before` is who the browser was signed in as, if anyone."""
    server.signer.verify(f"invitation/{invitation_id}", token)
    found = tx.conn.execute(invitations.select().filter_by(id=invitation_id)).first()
    if found is None or not tx.conn.scalar(sa.select(members_table.c.role).filter_by(user_id=found.user_id)):
        raise Forbidden("This invitation was withdrawn. Ask for a new one.")
    if before and before.user_id != found.user_id and _needs_several_people(tx.conn, found.queue_id):
        answered = sa.select(item_reviews).join(review_items).where(review_items.c.queue_id == found.queue_id)
        answered = answered.where(item_reviews.c.user_id == before.user_id, item_reviews.c.completed_at.is_not(None))
        if tx.conn.scalar(sa.select(answered.exists())):
            raise Forbidden(f"You have answered here as {before.name}. This link is for someone else.")
    return Principal(found.workspace_id, found.user_id, None, found.name, Role.REVIEWER), found


def _needs_several_people(conn: sa.Connection, queue_id: UUID) -> bool:
    """There one person with two links would count as two."""
    query = (
        sa.select(queues_table.c.num_reviewers_per_item > 1)
        .join(pairings_table)
        .where(queues_table.c.id == queue_id, pairings_table.c.decides)
    )
    return bool(conn.scalar(query))


def list_invitations(conn: sa.Connection, workspace_id: UUID, queue_id: UUID) -> list[GuestInvitation]:
    query = sa.select(*invitations.c["id", "name", "user_id", "invited_by", "expires_at"])
    query = query.filter_by(workspace_id=workspace_id, queue_id=queue_id).order_by(invitations.c.created_at)
    return [cast(GuestInvitation, row._asdict()) for row in conn.execute(query)]


def withdraw_invitation(tx: Transaction, who: Principal, queue_id: UUID, invitation_id: UUID) -> None:
    """Sign the guest out for good. The answers that they gave stay."""
    queue = lock_queue(tx, who.workspace_id, queue_id)
    removal = invitations.delete().filter_by(queue_id=queue.id, id=invitation_id)
    if (found := tx.conn.execute(removal.returning(invitations)).first()) is None:
        raise NotFound(f"The queue {queue.name!r} has no invitation {invitation_id}.")
    unassign(tx, who, queue.id, found.user_id)
    revoke_credentials(tx, who.workspace_id, found.user_id)
    tx.conn.execute(members_table.delete().filter_by(workspace_id=who.workspace_id, user_id=found.user_id))
    record_audit(tx, who, "queue.withdraw_invitation", queue.name, guest=found.name, id=found.id)


def role_changing(tx: Transaction, event: RoleChanging) -> None:
    """A member may hold their guests' links, which must not outlast their own right to invite."""
    who, kept = event.who, PERMISSIONS[event.role] if event.role else set()
    if Permission.EDIT not in kept:
        made = invitations.select().filter_by(workspace_id=who.workspace_id, inviter_id=event.user_id)
        for each in tx.conn.execute(made).all():
            withdraw_invitation(tx, who, each.queue_id, each.id)
    if Permission.REVIEW not in kept:  # or a queue would wait for them for ever
        rosters = sa.select(assignments.c.queue_id).filter_by(workspace_id=who.workspace_id, user_id=event.user_id)
        for queue_id in tx.conn.scalars(rosters).all():
            unassign(tx, who, queue_id, event.user_id)
