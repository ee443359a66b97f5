"""Links that make a guest a reviewer of one queue, and of nothing else."""

from datetime import datetime, timedelta
from typing import Any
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
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Forbidden, NotFound
from tiebreak.server.reviews import reviewers
from tiebreak.server.reviews.queues import lock_queue
from tiebreak.server.reviews.tables import assignments, invitations, pairings, queues_table, review_items, turns

LIFETIME = timedelta(days=14)


def may_invite(conn: sa.Connection, who: Principal, queue_id: UUID) -> bool:
    return who.can(Permission.ADMINISTER) or (who.can(Permission.EDIT) and not _needs_several_people(conn, queue_id))


def invite(
    server: Server, tx: Transaction, who: Principal, queue_id: UUID, name: str, email: str | None
) -> dict[str, Any]:
    """The link works until it expires, since chat and mail programs open links before people do."""
    who.require(Permission.REVIEW)  # or a CI key could label by inviting itself
    queue, guest = lock_queue(tx, who.workspace_id, queue_id), uuid4()
    if not may_invite(tx.conn, who, queue.id):
        raise Forbidden("A verdict here needs several people's answers, so only an owner may invite. Ask one to.")
    tx.conn.execute(users_table.insert().values(id=guest, name=name))
    tx.conn.execute(members_table.insert().values(workspace_id=who.workspace_id, user_id=guest, role=Role.REVIEWER))
    row = {"id": uuid4(), "name": name, "user_id": guest, "invited_by": who.name, "expires_at": clock.now() + LIFETIME}
    tx.conn.execute(
        invitations.insert().values(workspace_id=who.workspace_id, queue_id=queue.id, inviter_id=who.user_id, **row)
    )
    reviewers.assign(tx, who, queue.id, guest, email)
    record_audit(tx, who, "queue.invite", queue.name, guest=name, id=row["id"])
    token = server.signer.sign(f"invitation/{row['id']}", LIFETIME)
    return row | {"url": f"{server.settings.public_url}/review-invitations/{row['id']}/{token}"}


def accept(
    server: Server, tx: Transaction, invitation_id: UUID, token: str, before: Principal | None
) -> tuple[Principal, UUID, datetime]:
    """Return the guest, their queue and when it ends. `before` is who the browser was signed in as, if anyone."""
    server.signer.verify(f"invitation/{invitation_id}", token)
    found = tx.conn.execute(invitations.select().filter_by(id=invitation_id)).first()
    if found is None or not tx.conn.scalar(sa.select(members_table.c.role).filter_by(user_id=found.user_id)):
        raise Forbidden("This invitation was withdrawn. Ask for a new one.")
    if before and before.user_id != found.user_id and _needs_several_people(tx.conn, found.queue_id):
        answered = sa.select(turns).join(review_items).where(review_items.c.queue_id == found.queue_id)
        answered = answered.where(turns.c.user_id == before.user_id, turns.c.completed_at.is_not(None))
        if tx.conn.scalar(sa.select(answered.exists())):
            raise Forbidden(f"You have answered here as {before.name}. This link is for someone else.")
    return (
        Principal(found.workspace_id, found.user_id, None, found.name, Role.REVIEWER),
        found.queue_id,
        found.expires_at,
    )


def _needs_several_people(conn: sa.Connection, queue_id: UUID) -> bool:
    """There one person with two links would count as two."""
    query = (
        sa.select(queues_table.c.num_reviewers_per_item > 1)
        .join(pairings)
        .where(queues_table.c.id == queue_id, pairings.c.decides)
    )
    return bool(conn.scalar(query))


def list_invitations(conn: sa.Connection, workspace_id: UUID, queue_id: UUID) -> list[dict[str, Any]]:
    query = sa.select(*invitations.c["id", "name", "user_id", "invited_by", "expires_at"])
    query = query.filter_by(workspace_id=workspace_id, queue_id=queue_id).order_by(invitations.c.created_at)
    return [row._asdict() for row in conn.execute(query)]


def withdraw(tx: Transaction, who: Principal, queue_id: UUID, invitation_id: UUID) -> None:
    """Sign the guest out for good. The answers that they gave stay."""
    queue = lock_queue(tx, who.workspace_id, queue_id)
    removal = invitations.delete().filter_by(queue_id=queue.id, id=invitation_id)
    if (found := tx.conn.execute(removal.returning(invitations)).first()) is None:
        raise NotFound(f"The queue {queue.name!r} has no invitation {invitation_id}.")
    reviewers.unassign(tx, who, queue.id, found.user_id)
    revoke_credentials(tx, who.workspace_id, found.user_id)
    tx.conn.execute(members_table.delete().filter_by(workspace_id=who.workspace_id, user_id=found.user_id))
    record_audit(tx, who, "queue.withdraw_invitation", queue.name, guest=found.name, id=found.id)


def role_changing(tx: Transaction, event: RoleChanging) -> None:
    """A member may hold their guests' links, which must not outlast their own right to invite."""
    who, kept = event.who, PERMISSIONS[event.role] if event.role else set()
    if Permission.EDIT not in kept:
        made = invitations.select().filter_by(workspace_id=who.workspace_id, inviter_id=event.user_id)
        for each in tx.conn.execute(made).all():
            withdraw(tx, who, each.queue_id, each.id)
    if Permission.REVIEW not in kept:  # or a queue would wait for them for ever
        rosters = sa.select(assignments.c.queue_id).filter_by(workspace_id=who.workspace_id, user_id=event.user_id)
        for queue_id in tx.conn.scalars(rosters).all():
            reviewers.unassign(tx, who, queue_id, event.user_id)
