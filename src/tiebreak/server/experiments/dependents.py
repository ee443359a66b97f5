"""The experiments that depend on a dataset."""

from collections.abc import Iterator

import sqlalchemy as sa

from tiebreak.server.access import Principal
from tiebreak.server.datasets import DatasetDeleting
from tiebreak.server.db.database import Transaction
from tiebreak.server.dependents import DeletionTarget, Dependents
from tiebreak.server.experiments.comparative import delete_comparative, list_comparatives
from tiebreak.server.traces import list_projects


def find_dependents(conn: sa.Connection, who: Principal, target: DeletionTarget) -> Iterator[Dependents]:
    if target.kind == "dataset":
        experiments = list_projects(conn, who.workspace_id, reference_dataset_ids=[target.id])
        yield Dependents("Experiments that lose their examples", [each.name for each in experiments])
        pairwise = list_comparatives(conn, who.workspace_id, target.id)
        yield Dependents(
            "Pairwise experiments that are deleted with it", [each.name or str(each.id) for each in pairwise]
        )


def dataset_deleting(tx: Transaction, event: DatasetDeleting) -> None:
    for comparative in list_comparatives(tx.conn, event.who.workspace_id, event.dataset_id):
        delete_comparative(tx, event.who, comparative)
