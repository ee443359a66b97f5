"""API keys. A CI or application key is the workspace's; any other acts as the person who made it."""

from datetime import datetime, timedelta
from uuid import UUID, uuid4

import sqlalchemy as sa

from tiebreak.server import clock
from tiebreak.server.access import audit, credentials
from tiebreak.server.access.credentials import CredentialKind
from tiebreak.server.access.events import ACCESS_CHANGED
from tiebreak.server.access.roles import PEOPLES_ROLES, Permission, Principal, Role, lesser_role
from tiebreak.server.access.schemas import ApiKey, CreatedApiKey
from tiebreak.server.access.tables import credentials as table
from tiebreak.server.access.tables import members_table, users_table
from tiebreak.server.db import changes
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Forbidden, NotFound

_LONGEST_LIFETIME = timedelta(days=36_500)


def create_key(tx: Transaction, who: Principal, name: str, role: Role, expires_at: datetime | None) -> CreatedApiKey:
    _require_manager(who)
    user_id = who.user_id
    if role not in PEOPLES_ROLES:
        who.require(Permission.ADMINISTER)
        user_id = uuid4()
        tx.conn.execute(users_table.insert().values(id=user_id, name=name))
        tx.conn.execute(members_table.insert().values(workspace_id=who.workspace_id, user_id=user_id, role=role))
    elif lesser_role(role, who.role) is not role:
        raise Forbidden(f"Your role is {who.role}, so your keys cannot have the role {role}.")
    return _issue(tx, who, user_id, name, role, expires_at)


def list_keys(conn: sa.Connection, workspace_id: UUID, user_id: UUID | None = None) -> list[ApiKey]:
    holder = sa.case((table.c.role.in_(PEOPLES_ROLES), users_table.c.name)).label("holder")
    query = sa.select(*table.c["id", "name", "role", "user_id", "created_at", "expires_at"], holder)
    query = query.filter_by(
        workspace_id=workspace_id, kind=CredentialKind.API_KEY, **({"user_id": user_id} if user_id else {})
    )
    query = query.join_from(table, users_table).order_by(table.c.created_at)
    return [ApiKey(**row._asdict()) for row in conn.execute(query)]


def keys_managed_by(conn: sa.Connection, who: Principal) -> list[ApiKey]:
    _require_manager(who)
    return list_keys(conn, who.workspace_id, None if who.can(Permission.ADMINISTER) else who.user_id)


def revoke_key(tx: Transaction, who: Principal, key_id: UUID) -> None:
    key = _lock_key(tx, who, key_id)
    credentials.remove(tx, id=key_id)
    audit.record_audit(tx, who, "key.revoke", key.name, id=key_id)


def rotate_key(tx: Transaction, who: Principal, key_id: UUID, grace: timedelta) -> CreatedApiKey:
    """Return a key with the same name, role, user and lifetime. The old one works for the period of grace."""
    old, now = _lock_key(tx, who, key_id), clock.now()
    if old.holder is not None and old.user_id != who.user_id:
        raise Forbidden(f"This key acts as {old.holder}, so only they can rotate it. You can revoke it.")
    lifetime = tx.conn.execute(sa.select(table.c.lifetime).filter_by(id=key_id)).scalar_one()
    expires_at = None if lifetime is None else now + timedelta(seconds=lifetime)
    new = _issue(tx, who, old.user_id, old.name, Role(old.role), expires_at)
    if grace:
        outlasts = table.c.expires_at.is_(None) | (table.c.expires_at > now + grace)
        with_its_sessions = (table.c.id == key_id) | (table.c.parent_id == key_id)
        tx.conn.execute(table.update().where(with_its_sessions, outlasts).values(expires_at=now + grace))
        changes.announce(tx, ACCESS_CHANGED)
    else:
        credentials.remove(tx, id=key_id)
    audit.record_audit(tx, who, "key.rotate", old.name, id=key_id, new_id=new.id, old_key_ends=now + grace)
    return new


def _issue(
    tx: Transaction, who: Principal, user_id: UUID, name: str, role: Role, expires_at: datetime | None
) -> CreatedApiKey:
    key_id, secret = credentials.issue(tx, who, CredentialKind.API_KEY, name, role, expires_at, user_id=user_id)
    if expires_at:
        lifetime = min(max(expires_at - clock.now(), timedelta()), _LONGEST_LIFETIME)
        tx.conn.execute(table.update().filter_by(id=key_id).values(lifetime=round(lifetime.total_seconds())))
    return CreatedApiKey(key_id, secret, name, role, user_id, expires_at)


def _lock_key(tx: Transaction, who: Principal, key_id: UUID) -> ApiKey:
    tx.lock("key", key_id)
    for key in keys_managed_by(tx.conn, who):
        if key.id == key_id:
            return key
    raise NotFound(f"No key has the ID {key_id}. `tiebreak key list` shows them.")


def _require_manager(who: Principal) -> None:
    if not (who.in_person or who.can(Permission.ADMINISTER)):
        raise Forbidden("Managing keys with a key takes the role owner. For your own keys, sign in and open Settings.")
