"""The append-only record of who did what."""

from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access.roles import Principal
from tiebreak.server.access.tables import audit_log
from tiebreak.server.core.database import Transaction


def record(tx: Transaction, who: Principal, action: str, subject: str, **details: Any) -> None:
    """Log an action such as `dataset.delete` in the transaction that performs it."""
    entry = {"action": action, "subject": subject, "details": details}
    actor = {"workspace_id": who.workspace_id, "actor": who.name, "credential_id": who.credential_id}
    tx.conn.execute(audit_log.insert(), entry | actor)


def newest_entries(conn: sa.Connection, workspace_id: UUID, before: int | None, limit: int) -> list[dict[str, Any]]:
    query = audit_log.select().filter_by(workspace_id=workspace_id).order_by(audit_log.c.id.desc()).limit(limit)
    if before is not None:
        query = query.where(audit_log.c.id < before)
    return [row._asdict() for row in conn.execute(query)]
