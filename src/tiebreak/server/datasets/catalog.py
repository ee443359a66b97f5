"""Finding a workspace's datasets."""

from bisect import insort
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access import hidden_ids, where_visible
from tiebreak.server.datasets.json_subset import contains
from tiebreak.server.datasets.tables import dataset_tags, datasets
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import NotFound
from tiebreak.server.traces import count_experiments

DataType = Literal["kv", "llm", "chat"]


@dataclass(frozen=True, kw_only=True)
class Dataset:
    id: UUID
    workspace_id: UUID
    name: str
    description: str | None = None
    data_type: DataType = "kv"
    inputs_schema: dict[str, Any] | None = None
    outputs_schema: dict[str, Any] | None = None
    transformations: list[dict[str, Any]] | None = None
    metadata: dict[str, Any] | None = None
    example_count: int = 0
    latest_version: datetime | None = None
    erasures: int = 0
    modified_at: datetime
    created_at: datetime

    @property
    def settings(self) -> tuple[Any, ...]:
        """What its settings page edits."""
        return self.name, self.description, self.inputs_schema, self.outputs_schema, self.transformations


@dataclass
class DatasetSummary:
    tags: list[str] = field(default_factory=list)
    experiment_count: int = 0
    last_experiment_at: datetime | None = None


def find_dataset(conn: sa.Connection, workspace_id: UUID, **identity: UUID | str) -> Dataset | None:
    """Look up by `id` or by `name`."""
    row = conn.execute(datasets.select().filter_by(workspace_id=workspace_id, **identity)).first()
    return Dataset(**row._asdict()) if row and row.id not in hidden_ids() else None


def get_dataset(conn: sa.Connection, workspace_id: UUID, dataset_id: UUID) -> Dataset:
    if dataset := find_dataset(conn, workspace_id, id=dataset_id):
        return dataset
    raise NotFound(f"Dataset not found: {dataset_id}.")  # the SDKs look for the first three words


def lock_dataset(tx: Transaction, workspace_id: UUID, dataset_id: UUID) -> Dataset:
    """Every write to a dataset, its examples or its tags starts here."""
    tx.lock("dataset", dataset_id)
    return get_dataset(tx.conn, workspace_id, dataset_id)


def list_datasets(
    conn: sa.Connection,
    workspace_id: UUID,
    *,
    ids: Collection[UUID] = (),
    name: str | None = None,
    name_contains: str | None = None,
    data_types: Collection[str] = (),
    metadata: dict[str, Any] | None = None,
) -> list[Dataset]:
    """Return the matching datasets, newest first."""
    query = datasets.select().filter_by(workspace_id=workspace_id).order_by(datasets.c.created_at.desc(), datasets.c.id)
    query = query.where(*where_visible(datasets.c.id))
    if name is not None:
        query = query.filter_by(name=name)
    wanted_text = (name_contains or "").casefold()
    return [
        Dataset(**row._asdict())
        for row in conn.execute(query)
        if (not ids or row.id in ids)
        and wanted_text in row.name.casefold()
        and (not data_types or row.data_type in data_types)
        and (not metadata or contains(row.metadata, metadata))
    ]


def summaries(conn: sa.Connection, listed: Sequence[Dataset]) -> dict[UUID, DatasetSummary]:
    found = {dataset.id: DatasetSummary() for dataset in listed}
    for dataset_id, tag in conn.execute(
        sa.select(dataset_tags.c.dataset_id, dataset_tags.c.name).where(dataset_tags.c.dataset_id.in_(found))
    ):
        insort(found[dataset_id].tags, tag)
    for workspace_id in {dataset.workspace_id for dataset in listed}:
        for dataset_id, (count, last) in count_experiments(conn, workspace_id, found).items():
            found[dataset_id].experiment_count, found[dataset_id].last_experiment_at = count, last
    return found
