"""Taking examples out of a dataset, and erasing them from its history."""

from collections import defaultdict
from collections.abc import Collection
from uuid import UUID

from tiebreak.server.access import audit
from tiebreak.server.access.roles import Principal
from tiebreak.server.core.database import Transaction
from tiebreak.server.datasets import examples, versions
from tiebreak.server.datasets.catalog import Dataset, lock_dataset
from tiebreak.server.datasets.events import ExamplesPurging
from tiebreak.server.datasets.tables import datasets, example_attachments, example_bodies, example_revisions
from tiebreak.server.datasets.writing import end_revisions


def delete_examples(tx: Transaction, who: Principal, ids: Collection[UUID], *, purge: bool = False) -> None:
    """Remove examples in a new version. With `purge`, also blank their content in every earlier one.

    An unknown ID refuses the whole call; one that is already deleted does not.
    """
    homes = examples.homes_of(tx.conn, who.workspace_id, ids)
    by_dataset: dict[UUID, dict[UUID, int]] = defaultdict(dict)
    for example_id in ids:
        if example_id not in homes:
            raise examples.example_not_found(example_id)
        dataset_id, position = homes[example_id]
        by_dataset[dataset_id][example_id] = position
    for dataset_id, positions in sorted(by_dataset.items()):  # locks in one order
        dataset = lock_dataset(tx, who.workspace_id, dataset_id)
        if purge:
            tx.emit(ExamplesPurging(who, dataset.id, dataset.name, list(positions)))
        if present := examples.find_examples(tx.conn, who.workspace_id, positions):
            as_of = versions.add_version(tx, who, dataset, removed=len(present))
            end_revisions(tx.conn, dataset.id, [example.position for example in present], as_of)
        if purge:
            _blank(tx, dataset, list(positions.values()))
        if purge or present:
            action = "examples.purge" if purge else "examples.delete"
            audit.record(tx, who, action, dataset.name, dataset_id=dataset.id, example_ids=list(positions))


def _blank(tx: Transaction, dataset: Dataset, positions: list[int]) -> None:
    statements = (
        example_bodies.update().values(inputs=b"{}", outputs=None, metadata=b"{}", attachments=None),
        example_revisions.update().values(digest=b""),  # a digest would confirm a guess at the content
        example_attachments.delete(),
    )
    for batch in examples.in_batches(positions):
        for statement in statements:
            columns = statement.table.c
            tx.conn.execute(statement.where(columns.dataset_id == dataset.id, columns.position.in_(batch)))
    tx.conn.execute(datasets.update().filter_by(id=dataset.id).values(erasures=dataset.erasures + 1))
