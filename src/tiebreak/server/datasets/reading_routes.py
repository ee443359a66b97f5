"""Routes that read examples."""

from typing import Annotated
from uuid import UUID

from fastapi import Query, Response
from pydantic import BaseModel

from tiebreak.server.access import PUBLIC, Reader
from tiebreak.server.context import CurrentServer
from tiebreak.server.datasets import attachments, examples, versions
from tiebreak.server.datasets.catalog import get_dataset
from tiebreak.server.datasets.examples import StoredExample
from tiebreak.server.datasets.selection import ExamplePager, Selection
from tiebreak.server.datasets.wire import PageSize, example_json, json_object
from tiebreak.server.errors import Invalid
from tiebreak.server.http.downloads import file_reply
from tiebreak.server.http.router import JsonReply, Offset, api_router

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

    def selection(self) -> Selection:
        metadata = json_object(self.metadata, "metadata") if self.metadata else None
        return Selection(self.id, self.splits, metadata, self.filter)


@router.get("/examples")
def list_examples(server: CurrentServer, who: Reader, query: Annotated[ExampleQuery, Query()]) -> Response:
    if not (query.dataset or query.id):
        raise Invalid("Name a dataset, or the IDs of the examples.")
    pager, selection = server.service(ExamplePager), query.selection()
    found: list[StoredExample] = []
    with server.db.read() as conn:
        if query.dataset:
            dataset = get_dataset(conn, who.workspace_id, query.dataset)
            if as_of := versions.version_at(conn, dataset, query.as_of or None):
                found = pager.page(conn, dataset, as_of, selection, query.offset, query.limit)
        else:
            found = list(filter(selection.test(), examples.find_at(conn, who.workspace_id, query.id, query.as_of)))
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
        if not (found := examples.find_at(conn, who.workspace_id, [example_id], as_of)):
            raise examples.example_not_found(example_id)
    return JsonReply(example_json(server, found[0]))


@router.get("/example-attachments/{dataset_id}/{position}/{digest}", dependencies=PUBLIC)
def download_attachment(server: CurrentServer, dataset_id: UUID, position: int, digest: str, token: str) -> Response:
    with server.db.read() as conn:
        file = attachments.follow_link(server, conn, dataset_id, position, digest, token)
    return file_reply(file.data, file.mime_type)
