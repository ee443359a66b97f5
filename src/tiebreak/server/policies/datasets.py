"""The datasets that policies test on, and the splits that they hold out."""

from collections.abc import Iterator
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.datasets import HeldOutSplits, PinnedDataset, revisions_at
from tiebreak.server.policies.store import list_policies


def held_out_splits(conn: sa.Connection, workspace_id: UUID) -> HeldOutSplits:
    return HeldOutSplits(each.policy.held_out_split for each in list_policies(conn, workspace_id))


def examples_not_held_out(
    conn: sa.Connection, workspace_id: UUID, dataset: PinnedDataset, split: str = ""
) -> Iterator[UUID]:
    """Yield the IDs of a version's examples that are neither held out nor erased."""
    hidden = held_out_splits(conn, workspace_id)
    for each in revisions_at(conn, dataset.dataset_id, dataset.as_of):
        if each.digest and not hidden.hold(each.splits) and (not split or split in each.splits):
            yield each.id
