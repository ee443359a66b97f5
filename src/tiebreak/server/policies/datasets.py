"""The datasets that policies test on, and the splits that they hold out."""

from collections.abc import Iterator
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.datasets import HeldOutSplits, PinnedDataset, resolve_dataset, revisions_at
from tiebreak.server.errors import ApiError
from tiebreak.server.policies.schemas import StoredPolicy
from tiebreak.server.policies.store import list_policies


def policy_dataset(conn: sa.Connection, stored: StoredPolicy) -> PinnedDataset | None:
    try:
        return resolve_dataset(conn, stored.workspace_id, stored.policy.dataset)
    except ApiError:
        return None


def policies_on_dataset(conn: sa.Connection, workspace_id: UUID, dataset_id: UUID) -> list[StoredPolicy]:
    stored = list_policies(conn, workspace_id)
    return [each for each in stored if (found := policy_dataset(conn, each)) and found.dataset_id == dataset_id]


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
