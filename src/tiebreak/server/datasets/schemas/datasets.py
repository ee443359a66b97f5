"""Datasets, versions and splits, as they are asked for and sent."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, TypedDict
from uuid import UUID

import sqlalchemy as sa
from pydantic import BaseModel, Field

from tiebreak.server.datasets import catalog
from tiebreak.server.datasets.catalog import Dataset, DataType
from tiebreak.server.datasets.examples.metadata_edits import SplitAction
from tiebreak.server.errors import Invalid
from tiebreak.server.http.router import JsonObject, Name, Offset, UtcTime

PageSize = Annotated[int, Field(ge=1, le=10_000)]
SortKey = Literal["name", "created_at", "modified_at", "example_count", "session_count", "last_session_start_time"]


class DatasetFields(BaseModel):
    description: str | None = None
    data_type: DataType | None = None
    inputs_schema_definition: JsonObject | None = None
    outputs_schema_definition: JsonObject | None = None
    transformations: list[JsonObject] | None = None
    metadata: JsonObject | None = None
    extra: JsonObject | None = None

    def settings(self) -> dict[str, Any]:
        """Return the fields of `Dataset` that were given. Null means "keep", as everywhere in this API."""
        metadata = (self.extra or {}).get("metadata") if self.metadata is None else self.metadata
        if not isinstance(metadata, dict | None):
            raise Invalid("extra.metadata must be a JSON object.")
        settings = {
            "description": self.description,
            "data_type": self.data_type,
            "inputs_schema": self.inputs_schema_definition,
            "outputs_schema": self.outputs_schema_definition,
            "transformations": self.transformations,
            "metadata": metadata,
        }
        return {name: value for name, value in settings.items() if value is not None}


class NewDataset(DatasetFields):
    name: Name
    id: UUID | None = None


class DatasetChanges(DatasetFields):
    name: Name | None = None


class DatasetQuery(BaseModel):
    id: list[UUID] = []
    name: str | None = None
    name_contains: str | None = None
    data_type: list[DataType] = []
    metadata: str | None = None
    sort_by: SortKey = "created_at"


class DatasetOffsetQuery(DatasetQuery):
    sort_by_desc: bool = True
    offset: Offset = 0
    limit: PageSize = 100


class DatasetCursorQuery(DatasetQuery):
    sort_order: Literal["asc", "desc"] = "desc"
    cursor: str | None = None
    page_size: PageSize = 100


class DatasetTagMove(BaseModel):
    tag: Name
    as_of: Name
    """A time, or another tag."""


class SplitChange(BaseModel):
    split_name: Name
    examples: list[UUID]
    remove: bool = False
    action: SplitAction = "add"
    """`move` also takes the examples out of their other splits, but for `critical`."""
    seen_version: UtcTime | None = None
    """The version that the caller saw. If these examples' splits have changed since, the request is refused."""


class DatasetReply(TypedDict):
    id: UUID
    tenant_id: UUID
    name: str
    description: str | None
    data_type: DataType
    inputs_schema_definition: dict[str, Any] | None
    outputs_schema_definition: dict[str, Any] | None
    transformations: list[dict[str, Any]] | None
    metadata: dict[str, Any] | None
    example_count: int
    latest_version: datetime | None
    version_tags: list[str]
    session_count: int
    last_session_start_time: datetime | None
    created_at: datetime
    modified_at: datetime


class VersionDiffReply(TypedDict):
    examples_added: list[UUID]
    examples_modified: list[UUID]
    examples_removed: list[UUID]


def datasets_json(conn: sa.Connection, datasets: Sequence[Dataset]) -> list[DatasetReply]:
    summaries = catalog.summaries(conn, datasets)
    return [
        {
            "id": dataset.id,
            "tenant_id": dataset.workspace_id,
            "name": dataset.name,
            "description": dataset.description,
            "data_type": dataset.data_type,
            "inputs_schema_definition": dataset.inputs_schema,
            "outputs_schema_definition": dataset.outputs_schema,
            "transformations": dataset.transformations,
            "metadata": dataset.metadata,
            "example_count": dataset.example_count,
            "latest_version": dataset.latest_version,
            "version_tags": summaries[dataset.id].tags,
            "session_count": summaries[dataset.id].experiment_count,
            "last_session_start_time": summaries[dataset.id].last_experiment_at,
            "created_at": dataset.created_at,
            "modified_at": dataset.modified_at,
        }
        for dataset in datasets
    ]


def dataset_json(conn: sa.Connection, dataset: Dataset) -> DatasetReply:
    return datasets_json(conn, [dataset])[0]
