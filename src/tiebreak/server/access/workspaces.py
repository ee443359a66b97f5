"""Workspaces and their first owner."""

from uuid import uuid4

import sqlalchemy as sa

from tiebreak.errors import TiebreakError
from tiebreak.server.access import credentials
from tiebreak.server.access.roles import Principal, Role
from tiebreak.server.access.tables import members, users, workspaces
from tiebreak.server.core.database import Transaction

_SHORTEST_OWNER_KEY = 8


def create_workspace(tx: Transaction, name: str) -> Principal:
    """Create a workspace and return its owner."""
    owner = Principal(workspace_id=uuid4(), user_id=uuid4(), credential_id=None, name="owner", role=Role.OWNER)
    tx.conn.execute(workspaces.insert().values(id=owner.workspace_id, name=name))
    tx.conn.execute(users.insert().values(id=owner.user_id, name=owner.name))
    tx.conn.execute(members.insert().values(workspace_id=owner.workspace_id, user_id=owner.user_id, role=owner.role))
    return owner


def ensure_owner(tx: Transaction, owner_key: str | None) -> Principal:
    """Return the owner of the first workspace, creating both at the first start."""
    tx.lock("first start")
    first = tx.conn.execute(
        sa.select(members.c.workspace_id, members.c.user_id, users.c.name)
        .join_from(members, users)
        .join(workspaces)
        .where(members.c.role == Role.OWNER)
        .order_by(workspaces.c.created_at, users.c.created_at)
    ).first()
    owner = Principal(*first[:2], None, first.name, Role.OWNER) if first else create_workspace(tx, "Default")
    if owner_key and not credentials.list_keys(tx.conn, owner.workspace_id):
        if len(owner_key) < _SHORTEST_OWNER_KEY or not (owner_key.isascii() and owner_key.isprintable()):
            raise TiebreakError(f"TIEBREAK_OWNER_KEY must have at least {_SHORTEST_OWNER_KEY} plain ASCII characters.")
        credentials.issue(tx, owner, credentials.Kind.API_KEY, owner.name, Role.OWNER, secret=owner_key)
    return owner
