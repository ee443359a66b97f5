"""One example's place in time and in its dataset."""

from datetime import datetime
from typing import NamedTuple
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.datasets.catalog import Dataset
from tiebreak.server.datasets.examples import StoredExample, example_not_found, in_version, revisions
from tiebreak.server.datasets.tables import FOREVER, dataset_versions, example_revisions


class Edit(NamedTuple):
    as_of: datetime
    until: datetime
    author: str

    @property
    def is_current(self) -> bool:
        return self.until == FOREVER


def edits_of(conn: sa.Connection, dataset: Dataset, example_id: UUID) -> list[Edit]:
    """Return the versions that added or changed the example, newest first."""
    made_it = (dataset_versions.c.dataset_id == revisions.dataset_id) & (
        dataset_versions.c.as_of == revisions.valid_from
    )
    query = (
        sa.select(revisions.valid_from, revisions.valid_until, dataset_versions.c.author, revisions.dataset_id)
        .join_from(example_revisions, dataset_versions, made_it)
        .where(revisions.workspace_id == dataset.workspace_id, revisions.example_id == example_id)
    )
    edits = [Edit(*row[:3]) for row in conn.execute(query) if row.dataset_id == dataset.id]
    if not edits:
        raise example_not_found(example_id)
    return sorted(edits, reverse=True)


def neighbours(conn: sa.Connection, example: StoredExample, as_of: datetime | None) -> tuple[UUID | None, UUID | None]:
    """Return the examples before and after it in a version."""
    ids, position = sa.select(revisions.example_id).where(in_version(example.dataset_id, as_of)), revisions.position
    return (
        conn.scalar(ids.where(position < example.position).order_by(position.desc()).limit(1)),
        conn.scalar(ids.where(position > example.position).order_by(position).limit(1)),
    )
