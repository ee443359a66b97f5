"""Why a comparison that the server ran stopped, or could not start."""

from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.comparisons.tables import runner_failures
from tiebreak.server.datasets import DatasetDeleting, ExamplesPurging
from tiebreak.server.db.database import Transaction
from tiebreak.server.evidence import comparisons
from tiebreak.server.traces import ProjectDeleting

_ERASED = "The reason was erased with an example that it may have quoted."


def save(tx: Transaction, workspace_id: UUID, subject: UUID | str, message: str) -> None:
    forget(tx, workspace_id, subject)
    tx.conn.execute(runner_failures.insert().values(workspace_id=workspace_id, subject=str(subject), message=message))


def forget(tx: Transaction, workspace_id: UUID, subject: UUID | str) -> None:
    tx.conn.execute(runner_failures.delete().filter_by(workspace_id=workspace_id, subject=str(subject)))


def find(conn: sa.Connection, workspace_id: UUID, subject: UUID | str) -> str | None:
    query = sa.select(runner_failures.c.message).filter_by(workspace_id=workspace_id, subject=str(subject))
    message: str | None = conn.scalar(query)
    return message


def examples_purging(tx: Transaction, event: ExamplesPurging) -> None:
    """A provider's refusal may repeat what it was sent. The row stays, since it lets the comparison be resumed."""
    ours = runner_failures.update().filter_by(workspace_id=event.who.workspace_id).values(message=_ERASED)
    ids = tx.conn.scalars(sa.select(comparisons.c.id).filter_by(dataset_id=event.dataset_id))
    tx.execute_in(ours, runner_failures.c.subject, map(str, ids))


def forget_deleted(tx: Transaction, event: DatasetDeleting | ProjectDeleting) -> None:
    """Remove the failures of the comparisons that have just gone with a dataset or an experiment."""
    ours = {"workspace_id": event.who.workspace_id}
    subjects = tx.conn.scalars(sa.select(runner_failures.c.subject).filter_by(**ours))
    if of_comparisons := {each for each in subjects if ":" not in each}:  # the rest are commits'
        for subject in of_comparisons - set(map(str, tx.conn.scalars(sa.select(comparisons.c.id).filter_by(**ours)))):
            forget(tx, event.who.workspace_id, subject)
