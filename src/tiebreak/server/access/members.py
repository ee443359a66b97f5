"""Who belongs to a workspace, in which role, and whom a restriction names."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access import audit, credentials
from tiebreak.server.access.credentials import CredentialKind
from tiebreak.server.access.events import ACCESS_CHANGED, RoleChanging
from tiebreak.server.access.roles import PEOPLES_ROLES, Principal, Role
from tiebreak.server.access.schemas import Member
from tiebreak.server.access.tables import account_links, members_table, users_table
from tiebreak.server.access.tables import credentials as credentials_table
from tiebreak.server.access.visibility import restrictions
from tiebreak.server.access.visibility.restrictions import RestrictedKind
from tiebreak.server.db import changes
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Conflict, Invalid, NotFound


def lock_members(tx: Transaction, workspace_id: UUID) -> None:
    """Every change to members or restrictions starts here."""
    tx.lock("members", workspace_id)


def list_members(conn: sa.Connection, workspace_id: UUID, with_services: bool = False) -> list[Member]:
    """`with_services` adds the users of CI keys, which a restriction can name too."""
    logins = (
        users_table.c.password_hash.is_not(None).label("has_password"),
        users_table.c.oidc_subject.is_not(None).label("has_sso"),
    )
    query = sa.select(*users_table.c["id", "name", "email"], members_table.c.role, *logins)
    wanted = members_table.c.role.in_(PEOPLES_ROLES) | sa.false()
    if with_services:
        wanted |= (members_table.c.role == Role.CI) & sa.exists().where(credentials_table.c.user_id == users_table.c.id)
    query = query.join_from(members_table, users_table).where(members_table.c.workspace_id == workspace_id, wanted)
    query = query.order_by(users_table.c.created_at, users_table.c.id)
    return [Member(**row._asdict()) for row in conn.execute(query)]


def get_member(conn: sa.Connection, workspace_id: UUID, user_id: UUID) -> Member:
    for member in list_members(conn, workspace_id):
        if member.id == user_id:
            return member
    raise NotFound(f"No member has the ID {user_id}. `tiebreak user list` shows them.")


def require_peoples_role(role: Role) -> None:
    if role not in PEOPLES_ROLES:
        raise Invalid(f"role: {role} is for keys. A person is one of: {', '.join(PEOPLES_ROLES)}.")


def join(tx: Transaction, workspace_id: UUID, user: sa.Row[Any], role: Role, how: str) -> Principal:
    """Someone who is a member already keeps their role."""
    lock_members(tx, workspace_id)
    membership = {"workspace_id": workspace_id, "user_id": user.id}
    held = tx.conn.scalar(sa.select(members_table.c.role).filter_by(**membership))
    who = Principal(workspace_id, user.id, None, user.name, Role(held or role), in_person=True)
    if held is None:
        tx.conn.execute(members_table.insert().values(role=role, **membership))
        # Whoever could reset this password had no say over the new workspace.
        tx.conn.execute(account_links.delete().filter_by(user_id=user.id))
        audit.record_audit(tx, who, "member.join", user.email, role=role, through=how)
    return who


def change_role(tx: Transaction, who: Principal, user_id: UUID, role: Role) -> None:
    require_peoples_role(role)
    lock_members(tx, who.workspace_id)
    member = get_member(tx.conn, who.workspace_id, user_id)
    if member.role == role:
        return
    if member.role == Role.REVIEWER and member.email is None:
        raise Conflict(f"{member.name} is a guest of one queue. Invite them by email to give them a role.")
    _end_ownership(tx, who.workspace_id, member)
    tx.emit(RoleChanging(who, user_id, role))
    tx.conn.execute(members_table.update().filter_by(workspace_id=who.workspace_id, user_id=user_id).values(role=role))
    changes.announce(tx, ACCESS_CHANGED)
    audit.record_audit(tx, who, "member.role", member.label, role=role, previous=member.role)


def remove_member(tx: Transaction, who: Principal, user_id: UUID) -> None:
    """Their sessions and personal keys end. What they wrote stays, under their name."""
    lock_members(tx, who.workspace_id)
    member = get_member(tx.conn, who.workspace_id, user_id)
    _end_ownership(tx, who.workspace_id, member)
    tx.emit(RoleChanging(who, user_id, None))
    credentials.revoke_credentials(tx, who.workspace_id, user_id)
    tx.conn.execute(members_table.delete().filter_by(workspace_id=who.workspace_id, user_id=user_id))
    tx.conn.execute(account_links.delete().filter_by(workspace_id=who.workspace_id, user_id=user_id))
    for (kind, resource_id), named in restrictions.list_restrictions(tx.conn, who.workspace_id).items():
        if user_id in named:
            restrictions.store_restriction(tx, who.workspace_id, kind, resource_id, named - {user_id})
    audit.record_audit(tx, who, "member.remove", member.label, role=member.role)


def _end_ownership(tx: Transaction, workspace_id: UUID, member: Member) -> None:
    if member.role != Role.OWNER:
        return
    others = [each for each in list_members(tx.conn, workspace_id) if each.role == Role.OWNER and each != member]
    if not others:
        raise Conflict(f"{member.label} is the workspace's last owner. Make someone else an owner first.")
    tx.conn.execute(account_links.delete().filter_by(workspace_id=workspace_id, made_by=member.id))
    local_key = credentials_table.update().filter_by(workspace_id=workspace_id, kind=CredentialKind.LOCAL_KEY)
    tx.conn.execute(local_key.filter_by(user_id=member.id).values(user_id=others[0].id))


def restrict_to_members(
    tx: Transaction, who: Principal, kind: RestrictedKind, resource_id: UUID, name: str, people: Collection[UUID] | None
) -> None:
    """Call after `lock_members`. Owners need no naming, so an empty list leaves it to them. None opens it to all."""
    everyone = {each.id: each for each in list_members(tx.conn, who.workspace_id, with_services=True)}
    for stranger in set(people or ()) - everyone.keys():
        raise Invalid(f"people: {stranger} is neither a member of this workspace nor the user of a CI key.")
    if kind == "dataset" or people is None:  # a prompt's named owners say nothing of who may read it
        restrictions.detach_copy(
            tx, who.workspace_id, resource_id, restrictions.all_restricted_ids(tx.conn, who.workspace_id)
        )
    restrictions.store_restriction(tx, who.workspace_id, kind, resource_id, people)
    if people is None:
        audit.record_audit(tx, who, f"{kind}.unrestrict", name, id=resource_id)
    else:
        named = [everyone[each].label for each in people]
        audit.record_audit(tx, who, f"{kind}.restrict", name, id=resource_id, to=named)
