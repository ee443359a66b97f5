"""A person's account, which is the same in all of their workspaces."""

from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access import audit, credentials
from tiebreak.server.access.events import ACCESS_CHANGED
from tiebreak.server.access.roles import Permission, Principal, Role
from tiebreak.server.access.sign_in import passwords
from tiebreak.server.access.tables import (
    account_links,
    audit_log,
    members_table,
    password_attempts,
    users_table,
    workspaces,
)
from tiebreak.server.db import changes, dialects
from tiebreak.server.db.database import Database, Transaction
from tiebreak.server.errors import Conflict, Forbidden, Invalid

User = sa.Row[Any]


def find_user(conn: sa.Connection, **columns: object) -> User | None:
    return conn.execute(users_table.select().filter_by(**columns)).first()


def get_user(conn: sa.Connection, user_id: UUID) -> User:
    return conn.execute(users_table.select().filter_by(id=user_id)).one()


def create_user(tx: Transaction, name: str, email: str, **login: str) -> User:
    insert = dialects.insert(tx.conn, users_table).values(name=name, email=email, **login)
    if (user := tx.conn.execute(insert.on_conflict_do_nothing().returning(users_table)).first()) is None:
        raise _taken(email)
    return user


def memberships(conn: sa.Connection, user: User) -> list[Principal]:
    """Return the user as a member of each of their workspaces, oldest first."""
    query = members_table.select().filter_by(user_id=user.id).join(workspaces).order_by(workspaces.c.created_at)
    return [Principal(row.workspace_id, user.id, None, user.name, Role(row.role), True) for row in conn.execute(query)]


def first_membership(conn: sa.Connection, user: User) -> Principal:
    if found := memberships(conn, user):
        return found[0]
    raise Forbidden("Your account belongs to no workspace. Ask an owner for an invitation.")


def audit_account(tx: Transaction, user: User, action: str, **details: Any) -> None:
    """Log something about an account in each workspace that it opens."""
    for who in memberships(tx.conn, user):
        audit.record_audit(tx, who, action, user.email or user.name, **details)


def rename(tx: Transaction, who: Principal, name: str) -> None:
    who.require_in_person("change an account")
    audit_account(tx, get_user(tx.conn, who.user_id), "account.rename", name=name)
    tx.conn.execute(users_table.update().filter_by(id=who.user_id).values(name=name))
    changes.announce(tx, ACCESS_CHANGED)


def claim_email(tx: Transaction, who: Principal, email: str) -> None:
    """Give the first owner an email. Everyone else's is the one that they were invited by."""
    who.require(Permission.ADMINISTER)
    tx.lock("email", email)
    if find_user(tx.conn, email=email):
        raise _taken(email)
    tx.conn.execute(users_table.update().filter_by(id=who.user_id, email=None).values(email=email))


def change_password(
    db: Database, who: Principal, password: str, current: str | None, email: str | None, address: str
) -> None:
    who.require_in_person("change a password")
    with db.read() as conn:
        user = get_user(conn, who.user_id)
    if user.password_hash:
        passwords.verify(db, user.email, current or "", address, "current: That is not your password.")
    elif user.email:
        raise Forbidden("You sign in through your organisation. An owner's reset link can give you a password.")
    elif not email:
        raise Invalid("email: Your account has none yet, and you need one to sign in with a password.")
    password_hash = passwords.hash_password(password)
    with db.write() as tx:
        if email and not user.email:
            claim_email(tx, who, email)
        store_password(tx, user.id, password_hash, keep_session=who.credential_id)


def store_password(tx: Transaction, user_id: UUID, password_hash: str, keep_session: UUID | None = None) -> User:
    """Whatever the old password let in is signed out."""
    update = users_table.update().filter_by(id=user_id).values(password_hash=password_hash)
    user = tx.conn.execute(update.returning(users_table)).one()
    credentials.end_sessions(tx, user_id, but=keep_session)
    tx.conn.execute(account_links.delete().filter_by(user_id=user_id))
    tx.conn.execute(password_attempts.delete().filter_by(account=credentials.hashed(user.email)))
    audit_account(tx, user, "account.password")
    return user


def reclaim(tx: Transaction, user: User, workspace_id: UUID) -> User:
    """Return an account for whoever holds this workspace's invitation to the email of one that is in no workspace.

    The holder may be the inviter. So the old logins end, or the person would later open other workspaces for them,
    and an account whose name stands on work in another workspace is not handed over: a new one takes its email.
    """
    closing = users_table.update().filter_by(id=user.id).values(password_hash=None, oidc_issuer=None, oidc_subject=None)
    elsewhere = sa.exists().where(audit_log.c.user_id == user.id, audit_log.c.workspace_id != workspace_id)
    if not tx.conn.scalar(sa.select(elsewhere)):
        return tx.conn.execute(closing.returning(users_table)).one()
    tx.conn.execute(closing.values(email=None))
    return create_user(tx, user.name, user.email)


def _taken(email: str) -> Conflict:
    return Conflict(f"An account for {email} exists already.")
