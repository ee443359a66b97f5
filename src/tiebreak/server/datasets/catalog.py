"""Finding a workspace's datasets."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.core.database import Transaction
from tiebreak.server.core.errors import NotFound
from tiebreak.server.datasets.matching import contains
from tiebreak.server.datasets.tables import datasets


@dataclass(frozen=True)
class Dataset:
    id: UUID
    workspace_id: UUID
    name: str
    description: str | None
    data_type: str
    inputs_schema: dict[str, Any] | None
    outputs_schema: dict[str, Any] | None
    transformations: list[dict[str, Any]] | None
    metadata: dict[str, Any] | None
    example_count: int
    latest_version: datetime | None
    erasures: int
    modified_at: datetime
    created_at: datetime


def find_dataset(conn: sa.Connection, workspace_id: UUID, **identity: UUID | str) -> Dataset | None:
    """Look up by `id` or by `name`."""
    row = conn.execute(datasets.select().filter_by(workspace_id=workspace_id, **identity)).first()
    return Dataset(**row._asdict()) if row else None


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
