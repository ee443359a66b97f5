"""What depends on a dataset, a project or a trace: listed before it is deleted, and removed with it."""

from collections.abc import Iterator
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access import BLINDING_CHANGED, Principal
from tiebreak.server.datasets import DatasetDeleting, ExamplesPurging
from tiebreak.server.db import changes
from tiebreak.server.db.bulk import in_batches
from tiebreak.server.db.database import Transaction
from tiebreak.server.dependents import DeletionTarget, Dependents
from tiebreak.server.reviews.queues.store import list_queues
from tiebreak.server.reviews.schemas.requests import QueueQuery
from tiebreak.server.reviews.tables import judge_records, labels, pairings_table, queues_table, review_items
from tiebreak.server.traces import ProjectDeleting, RunQuery, TracesDeleting, run_store


def find_queues(conn: sa.Connection, who: Principal, target: DeletionTarget) -> Iterator[Dependents]:
    def names(ids: set[UUID]) -> list[str]:
        return [each.name for each in list_queues(conn, who, QueueQuery(ids=list(ids), limit=1000))]

    used = pairings_table.c["dataset_id", "baseline_experiment", "candidate_experiment"]
    using = sa.select(pairings_table.c.queue_id).where(sa.or_(*(each == target.id for each in used)))
    pairwise = set(conn.scalars(using))
    yield Dependents("Queues that are deleted with it, and their reviews", names(pairwise))
    holding = set(conn.scalars(sa.select(review_items.c.queue_id).filter_by(project_id=target.id).distinct()))
    yield Dependents("Queues that lose its runs", names(holding - pairwise))
    adding = list_queues(conn, who, QueueQuery(dataset_id=target.id, limit=1000))
    yield Dependents("Queues that can no longer add to it", [each.name for each in adding if each.id not in pairwise])


def forget_project(tx: Transaction, event: ProjectDeleting) -> None:
    sides = pairings_table.c["baseline_experiment", "candidate_experiment"]
    _delete_pairwise_queues(tx, sa.or_(*(side == event.project.id for side in sides)))
    tx.conn.execute(review_items.delete().filter_by(project_id=event.project.id))


def forget_traces(tx: Transaction, event: TracesDeleting) -> None:
    in_project = review_items.delete().filter_by(project_id=event.project_id)
    for trace_ids in in_batches(list(event.trace_ids)):
        query = RunQuery(project_ids=[event.project_id], trace_ids=trace_ids)
        run_ids = [run.id for run in run_store(tx.conn, event.who.workspace_id).iter_runs(query, with_bodies=False)]
        tx.execute_in(in_project, review_items.c.run_id, run_ids)


def forget_dataset(tx: Transaction, event: DatasetDeleting) -> None:
    _delete_pairwise_queues(tx, pairings_table.c.dataset_id == event.dataset_id)
    tx.conn.execute(judge_records.delete().filter_by(workspace_id=event.who.workspace_id, dataset_id=event.dataset_id))


def _delete_pairwise_queues(tx: Transaction, which: sa.ColumnElement[bool]) -> None:
    """Where a release's evidence is among these, `releases` vetoes the whole deletion afterwards."""
    changes.announce(tx, BLINDING_CHANGED)
    tx.conn.execute(labels.delete().where(labels.c.batch.in_(sa.select(pairings_table.c.batch).where(which))))
    tx.conn.execute(
        queues_table.delete().where(queues_table.c.id.in_(sa.select(pairings_table.c.queue_id).where(which)))
    )


def erase_comments(tx: Transaction, event: ExamplesPurging) -> None:
    batches = set[UUID](tx.conn.scalars(sa.select(pairings_table.c.batch).filter_by(dataset_id=event.dataset_id)))
    blank = labels.update().values(comment=None).where(labels.c.batch.in_(batches))
    tx.execute_in(blank, labels.c.example, map(str, event.example_ids) if batches else ())
