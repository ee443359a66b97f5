"""Routes for datasets themselves."""

from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Query, Response
from pydantic import BaseModel

from tiebreak.server.access.callers import Editor, Reader
from tiebreak.server.core.context import CurrentServer
from tiebreak.server.core.errors import Invalid
from tiebreak.server.core.http import JsonObject, JsonReply, Name, Offset, api_router
from tiebreak.server.datasets import catalog, lifecycle, versions
from tiebreak.server.datasets.wire import PageSize, dataset_json, json_object

router = api_router("datasets")

DataType = Literal["kv", "llm", "chat"]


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
    offset: Offset = 0
    limit: PageSize = 100


@router.post("/datasets")
def create_dataset(server: CurrentServer, who: Editor, new: NewDataset) -> Response:
    with server.db.write() as tx:
        return JsonReply(dataset_json(lifecycle.create_dataset(tx, who, new.name, new.id, **new.settings())))


@router.get("/datasets")
def list_datasets(server: CurrentServer, who: Reader, query: Annotated[DatasetQuery, Query()]) -> Response:
    with server.db.read() as conn:
        found = catalog.list_datasets(
            conn,
            who.workspace_id,
            ids=query.id,
            name=query.name,
            name_contains=query.name_contains,
            data_types=query.data_type,
            metadata=json_object(query.metadata, "metadata") if query.metadata else None,
        )
    return JsonReply([dataset_json(each) for each in found[query.offset : query.offset + query.limit]])


@router.get("/datasets/resolve")
def resolve_version(server: CurrentServer, who: Reader, ref: str) -> Response:
    """Pin `name`, `name:tag` or an ID to one version."""
    with server.db.read() as conn:
        return JsonReply(versions.resolve_version(conn, who.workspace_id, ref))


@router.get("/datasets/{dataset_id}")
def read_dataset(server: CurrentServer, who: Reader, dataset_id: UUID) -> Response:
    with server.db.read() as conn:
        return JsonReply(dataset_json(catalog.get_dataset(conn, who.workspace_id, dataset_id)))


@router.patch("/datasets/{dataset_id}")
def update_dataset(server: CurrentServer, who: Editor, dataset_id: UUID, changes: DatasetChanges) -> Response:
    settings = changes.settings() | ({"name": changes.name} if changes.name else {})
    with server.db.write() as tx:
        return JsonReply(dataset_json(lifecycle.update_dataset(tx, who, dataset_id, **settings)))


@router.delete("/datasets/{dataset_id}")
def delete_dataset(server: CurrentServer, who: Editor, dataset_id: UUID) -> Response:
    with server.db.write() as tx:
        lifecycle.delete_dataset(tx, who, dataset_id)
    return JsonReply({})
