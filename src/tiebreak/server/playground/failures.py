"""Why a comparison that the server ran stopped, or could not start."""

from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.core.database import Transaction
from tiebreak.server.playground.tables import runner_failures


def note(tx: Transaction, workspace_id: UUID, subject: UUID | str, message: str) -> None:
    forget(tx, workspace_id, subject)
    tx.conn.execute(runner_failures.insert().values(workspace_id=workspace_id, subject=str(subject), message=message))


def forget(tx: Transaction, workspace_id: UUID, subject: UUID | str) -> None:
    tx.conn.execute(runner_failures.delete().filter_by(workspace_id=workspace_id, subject=str(subject)))


def find(conn: sa.Connection, workspace_id: UUID, subject: UUID | str) -> str | None:
    query = sa.select(runner_failures.c.message).filter_by(workspace_id=workspace_id, subject=str(subject))
    message: str | None = conn.scalar(query)
    return message
