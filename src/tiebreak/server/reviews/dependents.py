"""The queues that depend on a dataset or a project."""

from collections.abc import Iterator
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access import Principal
from tiebreak.server.dependents import DeletionTarget, Dependents
from tiebreak.server.reviews.queues.store import QueueQuery, list_queues
from tiebreak.server.reviews.tables import pairings_table, review_items


def find(conn: sa.Connection, who: Principal, target: DeletionTarget) -> Iterator[Dependents]:
    def names(ids: set[UUID]) -> list[str]:
        return [each.name for each in list_queues(conn, who, QueueQuery(ids=list(ids), limit=1000))]

    used = pairings_table.c["dataset_id", "baseline_experiment", "candidate_experiment"]
    pairwise = set(
        conn.scalars(sa.select(pairings_table.c.queue_id).where(sa.or_(*(each == target.id for each in used))))
    )
    yield Dependents("Queues that are deleted with it, and their reviews", names(pairwise))
    holding = set(conn.scalars(sa.select(review_items.c.queue_id).filter_by(project_id=target.id).distinct()))
    yield Dependents("Queues that lose its runs", names(holding - pairwise))
    adding = list_queues(conn, who, QueueQuery(dataset_id=target.id, limit=1000))
    yield Dependents("Queues that can no longer add to it", [each.name for each in adding if each.id not in pairwise])
