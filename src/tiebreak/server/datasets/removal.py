"""Taking examples out of a dataset, and erasing them from its history."""

from collections import defaultdict
from collections.abc import Collection
from uuid import UUID

from tiebreak.server.access import Principal, record_audit
from tiebreak.server.datasets import examples, versions
from tiebreak.server.datasets.catalog import Dataset, lock_dataset
from tiebreak.server.datasets.events import ExamplesPurging
from tiebreak.server.datasets.tables import datasets, example_attachments, example_bodies, example_revisions
from tiebreak.server.datasets.writing import end_revisions
from tiebreak.server.db import bulk
from tiebreak.server.db.database import Transaction


def delete_examples(tx: Transaction, who: Principal, ids: Collection[UUID], *, purge: bool = False) -> None:
    """Remove examples in a new version. With `purge`, also blank their content in every earlier one.

    An unknown ID refuses the whole call; one that is already deleted does not.
    """
    homes = examples.locate_examples(tx.conn, who.workspace_id, ids)
    by_dataset: dict[UUID, list[UUID]] = defaultdict(list)
    for example_id in dict.fromkeys(ids):
        if example_id not in homes:
            raise examples.example_not_found(example_id)
        by_dataset[homes[example_id][0]].append(example_id)
    for dataset_id, example_ids in sorted(by_dataset.items()):  # locks in one order
        dataset = lock_dataset(tx, who.workspace_id, dataset_id)
        if purge:
            tx.emit(ExamplesPurging(who, dataset.id, dataset.name, example_ids))
        if present := examples.find_examples(tx.conn, who.workspace_id, example_ids):
            as_of = versions.add_version(tx, who, dataset, removed=len(present))
            end_revisions(tx.conn, present, as_of)
        if purge:
            _blank(tx, dataset, example_ids)
        if purge or present:
            action = "examples.purge" if purge else "examples.delete"
            record_audit(tx, who, action, dataset.name, dataset_id=dataset.id, example_ids=example_ids)


def _blank(tx: Transaction, dataset: Dataset, ids: list[UUID]) -> None:
    history = list(examples.history_of(tx.conn, dataset.workspace_id, ids))
    bodies = example_bodies.update().where(bulk.among(example_bodies.c.key, {row.body_key for row in history}))
    tx.conn.execute(bodies.values(inputs=b"{}", outputs=None, metadata=b"{}", attachments=None))
    revisions = example_revisions.update().where(bulk.among(example_revisions.c.key, [row.key for row in history]))
    tx.conn.execute(revisions.values(digest=b"", imported_as=None))  # a digest would confirm a guess at the content
    theirs = bulk.among(example_attachments.c.position, {row.position for row in history})
    tx.conn.execute(example_attachments.delete().filter_by(dataset_id=dataset.id).where(theirs))
    tx.conn.execute(datasets.update().filter_by(id=dataset.id).values(erasures=dataset.erasures + 1))
