"""Routes that read, add, edit and delete examples. Writes come as multipart or as JSON."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Query, Response
from pydantic import BaseModel, BeforeValidator, Field

from tiebreak.server.access import PUBLIC, Editor, Principal, Reader
from tiebreak.server.context import CurrentServer, Server
from tiebreak.server.datasets import versions
from tiebreak.server.datasets.catalog import get_dataset, lock_dataset
from tiebreak.server.datasets.examples import attachments, reading, writing
from tiebreak.server.datasets.examples.drafts import ExampleWrite
from tiebreak.server.datasets.examples.metadata_edits import MetadataEdit, edit_metadata
from tiebreak.server.datasets.examples.planning import WriteMode, plan_write
from tiebreak.server.datasets.examples.reading import StoredExample
from tiebreak.server.datasets.examples.selection import ExamplePager, ExampleSelection
from tiebreak.server.datasets.examples.writing import ExamplesWritten, write_examples
from tiebreak.server.datasets.schemas.examples import (
    ExampleFields,
    FormParts,
    PageSize,
    drafts_from_parts,
    example_json,
    json_object,
)
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Invalid
from tiebreak.server.http.downloads import file_reply
from tiebreak.server.http.router import JsonReply, Offset, api_router
from tiebreak.server.http.stale_edits import Seen, SeenState

router = api_router("examples")


class ExampleQuery(BaseModel):
    dataset: UUID | None = None
    id: list[UUID] = []
    as_of: str | None = None
    splits: list[str] = []
    metadata: str | None = None
    filter: str | None = None
    select: list[str] = []
    exclude_default_fields: bool = False
    offset: Offset = 0
    limit: PageSize = 100

    def selection(self) -> ExampleSelection:
        metadata = json_object(self.metadata, "metadata") if self.metadata else None
        return ExampleSelection(self.id, self.splits, metadata, self.filter)


@router.get("/examples")
def list_examples(server: CurrentServer, who: Reader, query: Annotated[ExampleQuery, Query()]) -> Response:
    if not (query.dataset or query.id):
        raise Invalid("Name a dataset, or the IDs of the examples.")
    pager, selection = server.service(ExamplePager), query.selection()
    found: list[StoredExample] = []
    with server.db.read() as conn:
        if query.dataset:
            dataset = get_dataset(conn, who.workspace_id, query.dataset)
            if as_of := versions.dataset_version_at(conn, dataset, query.as_of or None):
                found = pager.page(conn, dataset, as_of, selection, query.offset, query.limit)
        else:
            found = list(filter(selection.test(), reading.find_at(conn, who.workspace_id, query.id, query.as_of)))
            found = found[query.offset : query.offset + query.limit]
    replies = [example_json(server, example) for example in found]
    if "attachment_urls" not in query.select:  # the Python SDK downloads every file that it is told of
        for reply in replies:
            del reply["attachment_urls"]
    if query.exclude_default_fields:
        replies = [{key: reply[key] for key in ("id", *query.select) if key in reply} for reply in replies]
    return JsonReply(replies)


@router.get("/examples/{example_id}")
def read_example(server: CurrentServer, who: Reader, example_id: UUID, as_of: str | None = None) -> Response:
    with server.db.read() as conn:
        if not (found := reading.find_at(conn, who.workspace_id, [example_id], as_of)):
            raise reading.example_not_found(example_id)
    return JsonReply(example_json(server, found[0]))


@router.get("/example-attachments/{dataset_id}/{position}/{digest}", dependencies=PUBLIC)
def download_attachment(server: CurrentServer, dataset_id: UUID, position: int, digest: str, token: str) -> Response:
    with server.db.read() as conn:
        file = attachments.read_linked_attachment(server, conn, dataset_id, position, digest, token)
    return file_reply(file.data, file.mime_type)


class ExampleUpdate(ExampleFields):
    id: UUID


class ExampleDeletion(BaseModel):
    example_ids: list[UUID]
    hard_delete: bool = False


class MetadataOperation(BaseModel):
    key: str
    operation: Annotated[Literal["set", "array_add", "array_remove"], BeforeValidator(lambda name: str(name).lower())]
    value: Any = None
    values: Annotated[list[str], Field(max_length=1000)] = []

    def edit(self) -> MetadataEdit:
        return MetadataEdit(self.key, self.operation, self.value if self.operation == "set" else self.values)


class MetadataChange(BaseModel):
    example_ids: list[UUID]
    operations: Annotated[list[MetadataOperation], Field(max_length=50)]


@router.post("/platform/datasets/{dataset_id}/examples")
def upload_examples(server: CurrentServer, who: Editor, dataset_id: UUID, parts: FormParts) -> Response:
    drafts = [(dataset_id, draft) for _, draft in drafts_from_parts(parts)]
    return JsonReply(_write(server, who, drafts, WriteMode.CREATE))


@router.patch("/platform/datasets/{dataset_id}/examples")
def upload_updates(server: CurrentServer, who: Editor, dataset_id: UUID, parts: FormParts) -> Response:
    drafts = [(dataset_id, draft) for _, draft in drafts_from_parts(parts)]
    return JsonReply(_write(server, who, drafts, WriteMode.UPDATE))


@router.post("/platform/examples/multipart")
def upsert_examples(server: CurrentServer, who: Editor, parts: FormParts) -> Response:
    return JsonReply(_write(server, who, drafts_from_parts(parts), WriteMode.UPSERT))


@router.post("/examples")
def create_example(server: CurrentServer, who: Editor, new: ExampleFields) -> Response:
    return JsonReply(_create(server, who, [new])[0])


@router.post("/examples/bulk")
def create_examples(server: CurrentServer, who: Editor, new: list[ExampleFields]) -> Response:
    return JsonReply(_create(server, who, new))


@router.patch("/examples/bulk")
def update_examples(server: CurrentServer, who: Editor, updates: list[ExampleUpdate]) -> Response:
    return JsonReply(_write(server, who, [(each.dataset_id, each.draft()) for each in updates], WriteMode.UPDATE))


@router.patch("/examples/{example_id}")
def update_example(server: CurrentServer, who: Editor, example_id: UUID, update: ExampleFields, seen: Seen) -> Response:
    update.id = example_id
    return JsonReply(_write(server, who, [(update.dataset_id, update.draft())], WriteMode.UPDATE, seen))


@router.patch("/platform/datasets/{dataset_id}/examples/metadata")
def change_metadata(server: CurrentServer, who: Editor, dataset_id: UUID, change: MetadataChange) -> Response:
    edits = [each.edit() for each in change.operations]
    found = set(edit_metadata(server.db, who, dataset_id, change.example_ids, edits))
    missing = {"status": "NOT_FOUND", "description": "The dataset does not hold this example."}
    statuses = [{"id": each, **({"status": "UPDATED"} if each in found else missing)} for each in change.example_ids]
    return JsonReply({"statuses": statuses}, 207)


@router.delete("/examples/{example_id}")
def delete_example(server: CurrentServer, who: Editor, example_id: UUID, seen: Seen) -> Response:
    with server.db.write() as tx:
        _check_seen(tx, who, example_id, seen)
        writing.delete_examples(tx, who, [example_id])
    return JsonReply({"count": 1, "example_ids": [example_id]})


@router.delete("/examples")
def delete_examples(server: CurrentServer, who: Editor, example_ids: Annotated[list[UUID], Query()] = []) -> Response:  # noqa: B006
    return delete_or_purge_examples(server, who, ExampleDeletion(example_ids=example_ids))


@router.post("/platform/datasets/examples/delete")
def delete_or_purge_examples(server: CurrentServer, who: Editor, deletion: ExampleDeletion) -> Response:
    with server.db.write() as tx:
        writing.delete_examples(tx, who, deletion.example_ids, purge=deletion.hard_delete)
    return JsonReply({"count": len(deletion.example_ids), "example_ids": deletion.example_ids})


@router.delete("/platform/datasets/{dataset_id}/examples/{example_id}", status_code=204)
def delete_from_dataset(server: CurrentServer, who: Editor, dataset_id: UUID, example_id: UUID) -> Response:
    with server.db.write() as tx:
        dataset = get_dataset(tx.conn, who.workspace_id, dataset_id)
        if reading.dataset_of(tx.conn, who.workspace_id, example_id) != dataset.id:
            raise reading.example_not_found(example_id)
        writing.delete_examples(tx, who, [example_id])
    return Response(status_code=204)


def _create(server: Server, who: Principal, new: Sequence[ExampleFields]) -> list[dict[str, Any]]:
    written = _write(server, who, [(each.dataset_id, each.draft()) for each in new], WriteMode.CREATE)
    with server.db.read() as conn:
        found = reading.find_examples(conn, who.workspace_id, written["example_ids"])
    by_id = {example.id: example for example in found}
    if gone := [example_id for example_id in written["example_ids"] if example_id not in by_id]:
        raise reading.example_not_found(gone[0])
    return [example_json(server, by_id[example_id]) for example_id in written["example_ids"]]


def _check_seen(tx: Transaction, who: Principal, example_id: UUID, seen: SeenState) -> None:
    if seen.stamp:
        lock_dataset(tx, who.workspace_id, reading.dataset_of(tx.conn, who.workspace_id, example_id))
        for example in reading.find_examples(tx.conn, who.workspace_id, [example_id]):
            seen.check(example.modified_at)


def _write(
    server: Server,
    who: Principal,
    drafts: Sequence[tuple[UUID | None, ExampleWrite]],
    mode: WriteMode,
    seen: SeenState | None = None,
) -> dict[str, Any]:
    """`seen` is about the first of the drafts."""

    def store(tx: Transaction) -> list[ExamplesWritten]:
        if seen:
            _check_seen(tx, who, drafts[0][1].id, seen)
        return [write_examples(tx, who, key, by_dataset[key], mode, plan) for key, plan in sorted(plans.items())]

    by_dataset: dict[UUID, list[ExampleWrite]] = defaultdict(list)
    with server.db.read() as conn:
        homes = reading.locate_examples(conn, who.workspace_id, (draft.id for named, draft in drafts if named is None))
        for dataset_id, draft in drafts:
            if dataset_id is None and mode is not WriteMode.UPDATE:
                raise draft.invalid("dataset_id is missing.")
            if dataset_id is None and draft.id not in homes:
                raise reading.example_not_found(draft.id)
            by_dataset[dataset_id or homes[draft.id][0]].append(draft)
        plans = {
            key: plan_write(conn, get_dataset(conn, who.workspace_id, key), its, mode)
            for key, its in by_dataset.items()
        }
    results = server.db.write_giving_way(store)
    as_of = max((result.as_of for result in results if result.as_of), default=None)
    return {
        "count": len(drafts),
        "example_ids": [draft.id for _, draft in drafts],
        "as_of": as_of and as_of.isoformat(timespec="microseconds"),  # the SDK compares these as text
    }
