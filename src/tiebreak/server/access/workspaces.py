"""Workspaces and their first owners."""

from typing import Any
from uuid import UUID, uuid4

import sqlalchemy as sa

from tiebreak.errors import TiebreakError
from tiebreak.server.access import audit, credentials
from tiebreak.server.access.roles import Principal, Role
from tiebreak.server.access.schemas import AuditFilters, WorkspaceMembership
from tiebreak.server.access.tables import members_table, users_table, workspaces
from tiebreak.server.db.database import Transaction

_SHORTEST_OWNER_KEY = 8


def create_workspace(tx: Transaction, name: str, founder: Principal | None = None) -> Principal:
    """Create a workspace and return its owner: the founder, or else a new user."""
    user_id, user_name = (founder.user_id, founder.name) if founder else (uuid4(), "owner")
    owner = Principal(uuid4(), user_id, None, user_name, Role.OWNER)
    tx.conn.execute(workspaces.insert().values(id=owner.workspace_id, name=name))
    if founder:
        for who in (founder, owner):
            audit.record_audit(tx, who, "workspace.create", name, id=owner.workspace_id)
    else:
        tx.conn.execute(users_table.insert().values(id=user_id, name=user_name))
    tx.conn.execute(members_table.insert().values(workspace_id=owner.workspace_id, user_id=user_id, role=owner.role))
    return owner


def get_workspace(conn: sa.Connection, workspace_id: UUID) -> sa.Row[Any]:
    return conn.execute(workspaces.select().filter_by(id=workspace_id)).one()


def rename_workspace(tx: Transaction, who: Principal, name: str) -> None:
    audit.record_audit(tx, who, "workspace.rename", name, previous=get_workspace(tx.conn, who.workspace_id).name)
    tx.conn.execute(workspaces.update().filter_by(id=who.workspace_id).values(name=name))


def workspaces_of(conn: sa.Connection, who: Principal) -> list[WorkspaceMembership]:
    """Return those that the caller can enter. A key belongs to one."""
    query = sa.select(workspaces.c.id, workspaces.c.name, members_table.c.role).join_from(workspaces, members_table)
    query = query.where(members_table.c.user_id == who.user_id).order_by(workspaces.c.created_at)
    if who.in_person:
        return [WorkspaceMembership(*row) for row in conn.execute(query)]
    return [WorkspaceMembership(who.workspace_id, get_workspace(conn, who.workspace_id).name, who.role)]


def ensure_owner(tx: Transaction) -> Principal:
    """Return the owner of the first workspace, creating both at the first start."""
    tx.lock("first start")
    first = tx.conn.execute(
        sa.select(members_table.c.workspace_id, members_table.c.user_id, users_table.c.name)
        .join_from(members_table, users_table)
        .join(workspaces)
        .where(members_table.c.role == Role.OWNER)
        .order_by(workspaces.c.created_at, users_table.c.created_at)
    ).first()
    return Principal(*first[:2], None, first.name, Role.OWNER) if first else create_workspace(tx, "Default")


def issue_first_key(tx: Transaction, owner: Principal, chosen: str | None) -> str | None:
    """Only if the workspace never had a key: a restart must neither revive one that was revoked nor print another."""
    tx.lock("first start")
    if audit.newest_entries(tx.conn, owner.workspace_id, AuditFilters(action="key.create"), limit=1):
        return None
    if chosen and (len(chosen) < _SHORTEST_OWNER_KEY or not (chosen.isascii() and chosen.isprintable())):
        raise TiebreakError(f"TIEBREAK_OWNER_KEY must have at least {_SHORTEST_OWNER_KEY} plain ASCII characters.")
    return credentials.issue(tx, owner, credentials.CredentialKind.API_KEY, owner.name, Role.OWNER, secret=chosen)[1]
