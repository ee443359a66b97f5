"""An owner's links that work once: one invites a person, the other lets a member choose a new password."""

from datetime import timedelta
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server import clock
from tiebreak.server.access import audit, credentials, members
from tiebreak.server.access.roles import Principal, Role
from tiebreak.server.access.schemas import CreatedAccountLink, PendingInvitation
from tiebreak.server.access.sign_in import accounts, passwords
from tiebreak.server.access.sign_in.accounts import User
from tiebreak.server.access.tables import account_links as links
from tiebreak.server.context import Server
from tiebreak.server.db.database import Database, Transaction
from tiebreak.server.errors import Conflict, Forbidden, Invalid, NotFound

INVITATION_LIFETIME = timedelta(days=7)
RESET_LIFETIME = timedelta(hours=24)

AccountLink = sa.Row[Any]


def invite(server: Server, tx: Transaction, who: Principal, email: str, role: Role) -> CreatedAccountLink:
    """Inviting the same email again replaces the earlier link."""
    members.require_peoples_role(role)
    members.lock_members(tx, who.workspace_id)
    if any(member.email == email for member in members.list_members(tx.conn, who.workspace_id)):
        raise Conflict(f"{email} is a member already. `tiebreak user role` changes their role.")
    audit.record_audit(tx, who, "member.invite", email, role=role)
    return _make_link(server, tx, who, INVITATION_LIFETIME, email=email, role=role)


def create_reset_link(server: Server, tx: Transaction, who: Principal, user_id: UUID) -> CreatedAccountLink:
    """The link opens the whole account, so only someone who owns all of its workspaces may make one."""
    member = members.get_member(tx.conn, who.workspace_id, user_id)
    if member.email is None:
        raise Conflict(f"{member.name} has no email to sign in with. They can set one under Settings, Account.")
    mine = accounts.memberships(tx.conn, accounts.get_user(tx.conn, who.user_id)) if who.in_person else [who]
    theirs = accounts.memberships(tx.conn, accounts.get_user(tx.conn, user_id))
    if {each.workspace_id for each in theirs} - {each.workspace_id for each in mine if each.role is Role.OWNER}:
        raise Forbidden(
            f"{member.email} also belongs to other workspaces. Someone who owns all of them, signed in as "
            "themselves, can reset the password."
        )
    audit.record_audit(tx, who, "member.reset_link", member.email)
    return _make_link(server, tx, who, RESET_LIFETIME, email=member.email, user_id=user_id)


def _make_link(
    server: Server, tx: Transaction, who: Principal, lifetime: timedelta, **terms: Any
) -> CreatedAccountLink:
    secret, now = credentials.new_secret(), clock.now()
    same = (links.c.workspace_id == who.workspace_id) & (links.c.email == terms["email"])
    tx.conn.execute(links.delete().where(same | (links.c.expires_at < now)))
    row = {"workspace_id": who.workspace_id, "made_by": who.user_id, "secret_hash": credentials.hashed(secret)}
    insert = links.insert().values(expires_at=now + lifetime, **row, **terms)
    made = tx.conn.execute(insert.returning(*links.c["id", "email", "role", "expires_at"])).one()
    return CreatedAccountLink(**made._asdict(), url=f"{server.settings.public_url}/join/{secret}")


def pending(conn: sa.Connection, **columns: object) -> list[PendingInvitation]:
    """Return the invitations that can still be accepted."""
    query = sa.select(*links.c["id", "workspace_id", "email", "role", "created_at", "expires_at"])
    query = query.filter_by(user_id=None, **columns).where(links.c.expires_at > clock.now())
    return [PendingInvitation(**row._asdict()) for row in conn.execute(query.order_by(links.c.created_at))]


def withdraw(tx: Transaction, who: Principal, invitation_id: UUID) -> None:
    removal = links.delete().filter_by(workspace_id=who.workspace_id, id=invitation_id)
    if (email := tx.conn.scalar(removal.returning(links.c.email))) is None:
        raise NotFound(f"No invitation has the ID {invitation_id}.")
    audit.record_audit(tx, who, "member.withdraw_invitation", email)


def open_link(conn: sa.Connection, secret: str) -> AccountLink:
    query = links.select().filter_by(secret_hash=credentials.hashed(secret)).where(links.c.expires_at > clock.now())
    if (link := conn.execute(query).first()) is None:
        raise _unusable()
    return link


def accept(tx: Transaction, link: AccountLink | PendingInvitation, user: User) -> Principal:
    tx.lock("email", link.email)
    _use_up(tx, link.id)
    return members.join(tx, link.workspace_id, user, Role(link.role), "invitation")


def redeem(db: Database, secret: str, name: str | None, password: str, address: str) -> Principal:
    """Use a link with a password: a new one, unless it invites an account in use, which must prove itself."""
    with db.read() as conn:
        link = open_link(conn, secret)
        user = accounts.find_user(conn, email=link.email)
        is_in_use = user and accounts.memberships(conn, user)
    if user and not link.user_id:
        if not is_in_use:
            return _rejoin(db, link, user, password)
        user = passwords.verify(db, link.email, password, address)
        with db.write() as tx:
            return accept(tx, link, user)
    if not (name or link.user_id):
        raise Invalid("name: Say what your colleagues should see you as.")
    password_hash = passwords.hash_password(password)
    with db.write() as tx:
        if link.user_id:
            _use_up(tx, link.id)
            return accounts.first_membership(tx.conn, accounts.store_password(tx, link.user_id, password_hash))
        return accept(tx, link, accounts.create_user(tx, name or "", link.email, password_hash=password_hash))


def _rejoin(db: Database, link: AccountLink, user: User, password: str) -> Principal:
    """Nobody can reset an account that has left all its workspaces, so the invitation does, as for a new email."""
    new_hash = None if passwords.matches(user.password_hash, password) else passwords.hash_password(password)
    with db.write() as tx:
        tx.lock("email", link.email)
        if accounts.get_user(tx.conn, user.id) != user or accounts.memberships(tx.conn, user):
            raise Conflict("The account has changed meanwhile. Open the link again.")
        if new_hash is None:
            return accept(tx, link, user)
        user = accounts.reclaim(tx, user, link.workspace_id)
        who = accept(tx, link, user)
        accounts.store_password(tx, user.id, new_hash)
        return who


def _use_up(tx: Transaction, link_id: UUID) -> None:
    if not tx.conn.execute(links.delete().filter_by(id=link_id)).rowcount:
        raise _unusable()


def _unusable() -> NotFound:
    return NotFound("This link was used already, was withdrawn or has expired. Ask an owner for another.")
