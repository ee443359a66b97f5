"""Routes for datasets themselves."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Query, Response
from pydantic import BaseModel

from tiebreak import jsoncodec
from tiebreak.server import clock
from tiebreak.server.access import Editor, Reader
from tiebreak.server.context import CurrentServer, Server
from tiebreak.server.datasets import catalog, lifecycle, versions
from tiebreak.server.datasets.wire import DataType, PageSize, dataset_json, datasets_json, json_object
from tiebreak.server.errors import Invalid
from tiebreak.server.http.router import JsonObject, JsonReply, Name, Offset, api_router
from tiebreak.server.http.stale_edits import Seen

router = api_router("datasets")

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


class OffsetQuery(DatasetQuery):
    sort_by_desc: bool = True
    offset: Offset = 0
    limit: PageSize = 100


class CursorQuery(DatasetQuery):
    sort_order: Literal["asc", "desc"] = "desc"
    cursor: str | None = None
    page_size: PageSize = 100


@router.post("/datasets")
def create_dataset(server: CurrentServer, who: Editor, new: NewDataset) -> Response:
    with server.db.write() as tx:
        return JsonReply(dataset_json(tx.conn, lifecycle.create_dataset(tx, who, new.name, new.id, **new.settings())))


@router.get("/datasets")
def list_datasets(server: CurrentServer, who: Reader, query: Annotated[OffsetQuery, Query()]) -> Response:
    ranked = _ranked(server, who.workspace_id, query, query.sort_by_desc)
    return JsonReply([dataset for _, dataset in ranked[query.offset : query.offset + query.limit]])


@router.get("/v2/datasets")
def list_datasets_by_cursor(server: CurrentServer, who: Reader, query: Annotated[CursorQuery, Query()]) -> Response:
    descending = query.sort_order == "desc"
    ranked = _ranked(server, who.workspace_id, query, descending)
    if query.cursor:  # the rank of the last dataset sent, so that additions and deletions shift nothing
        try:
            last = jsoncodec.loads(urlsafe_b64decode(query.cursor))
            ranked = [(rank, dataset) for rank, dataset in ranked if (rank < last if descending else rank > last)]
        except (ValueError, TypeError) as error:
            raise Invalid("cursor: it is not one that this listing returned.") from error
    page = ranked[: query.page_size]
    cursor = urlsafe_b64encode(jsoncodec.dumps(page[-1][0])).decode() if len(ranked) > len(page) else None
    return JsonReply({"items": [dataset for _, dataset in page], "next_cursor": cursor})


@router.get("/datasets/resolve")
def resolve_version(server: CurrentServer, who: Reader, ref: str) -> Response:
    """Pin `name`, `name:tag` or an ID to one version."""
    with server.db.read() as conn:
        return JsonReply(versions.resolve_version(conn, who.workspace_id, ref))


@router.get("/datasets/{dataset_id}")
def read_dataset(server: CurrentServer, who: Reader, dataset_id: UUID) -> Response:
    with server.db.read() as conn:
        return JsonReply(dataset_json(conn, catalog.get_dataset(conn, who.workspace_id, dataset_id)))


@router.patch("/datasets/{dataset_id}")
def update_dataset(
    server: CurrentServer, who: Editor, dataset_id: UUID, changes: DatasetChanges, seen: Seen
) -> Response:
    settings = changes.settings() | ({"name": changes.name} if changes.name else {})
    with server.db.write() as tx:
        lifecycle.lock_names(tx, who)
        seen.check(catalog.lock_dataset(tx, who.workspace_id, dataset_id).settings)
        return JsonReply(dataset_json(tx.conn, lifecycle.update_dataset(tx, who, dataset_id, **settings)))


@router.delete("/datasets/{dataset_id}")
def delete_dataset(server: CurrentServer, who: Editor, dataset_id: UUID) -> Response:
    server.db.write_giving_way(lambda tx: lifecycle.delete_dataset(tx, who, dataset_id))
    return JsonReply({})


def _ranked(
    server: Server, workspace_id: UUID, query: DatasetQuery, descending: bool
) -> list[tuple[list[Any], dict[str, Any]]]:
    """Return the matching datasets in order, each after its sort key. Those without the value come last."""

    def rank(dataset: dict[str, Any]) -> list[Any]:
        value = dataset[query.sort_by]
        value = clock.to_micros(value) if isinstance(value, datetime) else value
        return [(value is None) != descending, value or 0, str(dataset["id"])]

    with server.db.read() as conn:
        found = catalog.list_datasets(
            conn,
            workspace_id,
            ids=query.id,
            name=query.name,
            name_contains=query.name_contains,
            data_types=query.data_type,
            metadata=json_object(query.metadata, "metadata") if query.metadata else None,
        )
        ranked = [(rank(dataset), dataset) for dataset in datasets_json(conn, found)]
    return sorted(ranked, key=lambda pair: pair[0], reverse=descending)
