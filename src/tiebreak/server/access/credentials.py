"""API keys, sign-in links and browser sessions: random secrets of which only a hash is stored."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any
from uuid import UUID, uuid4

import sqlalchemy as sa

from tiebreak.server.access import audit
from tiebreak.server.access.roles import Principal, Role
from tiebreak.server.access.tables import credentials
from tiebreak.server.core import changes, clock
from tiebreak.server.core.database import Transaction
from tiebreak.server.core.errors import NotFound

REVOKED = "credentials"
"""The topic announced when a credential stops being valid."""


class Kind(StrEnum):
    API_KEY = "api_key"
    LOCAL_KEY = "local_key"  # lets commands on the server's own machine in, while that server runs
    SIGN_IN_LINK = "sign_in_link"
    SESSION = "session"


@dataclass(frozen=True)
class Credential:
    kind: Kind
    principal: Principal
    expires_at: datetime | None

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= clock.now()


def _hash(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def issue(
    tx: Transaction,
    who: Principal,
    kind: Kind,
    name: str,
    role: Role,
    expires_at: datetime | None = None,
    secret: str | None = None,
) -> tuple[UUID, str]:
    """Return the new credential's ID and its secret, which cannot be read again."""
    credential_id, secret = uuid4(), secret or f"tb_{secrets.token_urlsafe(32)}"
    owner = {"id": credential_id, "workspace_id": who.workspace_id, "user_id": who.user_id}
    terms = {"kind": kind, "name": name, "role": role, "expires_at": expires_at, "secret_hash": _hash(secret)}
    tx.conn.execute(
        credentials.delete().where(credentials.c.kind != Kind.API_KEY, credentials.c.expires_at < clock.now())
    )
    tx.conn.execute(credentials.insert(), owner | terms)
    if kind is Kind.API_KEY:
        audit.record(tx, who, "key.create", name, role=role, id=credential_id)
    return credential_id, secret


def find(conn: sa.Connection, secret: str) -> Credential | None:
    row = conn.execute(credentials.select().filter_by(secret_hash=_hash(secret))).first()
    if row is None:
        return None
    return Credential(
        Kind(row.kind), Principal(row.workspace_id, row.user_id, row.id, row.name, Role(row.role)), row.expires_at
    )


def list_keys(conn: sa.Connection, workspace_id: UUID) -> list[dict[str, Any]]:
    shown = sa.select(*credentials.c["id", "name", "role", "created_at", "expires_at"])
    query = shown.filter_by(workspace_id=workspace_id, kind=Kind.API_KEY).order_by(credentials.c.created_at)
    return [row._asdict() for row in conn.execute(query)]


def revoke(tx: Transaction, who: Principal, credential_id: UUID) -> None:
    removal = credentials.delete().filter_by(workspace_id=who.workspace_id, id=credential_id)
    removed = tx.conn.execute(removal.returning(credentials.c.kind, credentials.c.name)).first()
    if removed is None:
        raise NotFound(f"No key has the ID {credential_id}. `tiebreak key list` shows them.")
    if removed.kind == Kind.API_KEY:
        audit.record(tx, who, "key.revoke", removed.name, id=credential_id)
    changes.announce(tx, REVOKED)


def revoke_all_of(tx: Transaction, workspace_id: UUID, user_id: UUID) -> None:
    tx.conn.execute(credentials.delete().filter_by(workspace_id=workspace_id, user_id=user_id))
    changes.announce(tx, REVOKED)


def replace_local_key(tx: Transaction, owner: Principal) -> str:
    tx.conn.execute(credentials.delete().filter_by(kind=Kind.LOCAL_KEY))
    return issue(tx, owner, Kind.LOCAL_KEY, owner.name, owner.role)[1]
