"""Weakening the dataset is a way round the gate, so an owner must accept every change that could."""

from contextlib import suppress
from datetime import datetime

from tiebreak.gate.report import DatasetChange
from tiebreak.server.access import Permission, Principal, record_audit
from tiebreak.server.comparisons import accept_dataset, dataset_approvals, pending_dataset_changes, pin_dataset
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Conflict, NotFound
from tiebreak.server.policies import StoredPolicy, lock_policy


def start_afresh(tx: Transaction, stored: StoredPolicy) -> None:
    """Naming a dataset approves it as it stands. One that does not exist yet stands as the first gate run finds it."""
    tx.conn.execute(dataset_approvals.delete().filter_by(workspace_id=stored.workspace_id, release=stored.release))
    with suppress(NotFound):
        accept_dataset(tx, stored, pin_dataset(tx, stored))


def approve(tx: Transaction, who: Principal, name: str, seen_version: datetime | None = None) -> list[DatasetChange]:
    """Accept the pending changes and return them. With `seen_version`, refuse if the dataset has moved on since."""
    who.require(Permission.ADMINISTER)
    stored = lock_policy(tx, who.workspace_id, name)
    dataset = pin_dataset(tx, stored)
    if seen_version and seen_version != dataset.as_of:
        raise Conflict(f"The dataset {dataset.name!r} changed again while you were looking. Look once more.")
    if changes := pending_dataset_changes(tx.conn, stored, dataset):
        accept_dataset(tx, stored, dataset)
        record_audit(
            tx, who, "dataset.approve", stored.release, dataset=dataset.name, version=dataset.as_of, changes=changes
        )
    return changes
