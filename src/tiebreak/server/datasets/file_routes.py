"""Routes that read a file into a dataset, and write one from it."""

from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Annotated
from urllib.parse import quote
from uuid import UUID

from fastapi import Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from tiebreak.server.access import Editor, Principal, Reader
from tiebreak.server.context import CurrentServer, Server
from tiebreak.server.datasets import lifecycle
from tiebreak.server.datasets.catalog import get_dataset
from tiebreak.server.datasets.exporting import Format, export_examples
from tiebreak.server.datasets.importing import import_examples, rehearse_import
from tiebreak.server.datasets.selection import Selection
from tiebreak.server.datasets.uploads import import_json, read_upload
from tiebreak.server.datasets.wire import Parts, dataset_json
from tiebreak.server.http.router import JsonReply, api_router

router = api_router("datasets")

_IN_MEMORY_BYTES = 8 * 2**20


class ExportQuery(BaseModel):
    as_of: str | None = None
    splits: list[str] = []
    filter: str | None = None


@router.post("/datasets/upload")
def create_from_file(server: CurrentServer, who: Editor, parts: Parts) -> Response:
    """Create a dataset from the form's `file`."""
    form = (upload := read_upload(parts)).form
    imported = import_examples(
        server.db, who, upload.examples(), lifecycle.new_dataset(who, form.name, form.id, **form.settings())
    )
    with server.db.read() as conn:
        return JsonReply(dataset_json(conn, get_dataset(conn, who.workspace_id, imported.dataset_id)))


@router.post("/datasets/import")
def import_file(server: CurrentServer, who: Editor, parts: Parts) -> Response:
    """Add the form's `file` to the dataset that it names, creating that if need be. `dry_run` only counts."""
    upload = read_upload(parts)
    file, new = upload.examples(), lifecycle.new_dataset(who, upload.form.name, **upload.form.settings())
    if upload.form.dry_run:
        with server.db.read() as conn:
            return JsonReply(import_json(rehearse_import(conn, who, file, new.name), file, upload.reading))
    return JsonReply(import_json(import_examples(server.db, who, file, new, or_existing=True), file, upload.reading))


@router.get("/datasets/{dataset_id}/jsonl")
def export_lines(
    server: CurrentServer, who: Reader, dataset_id: UUID, query: Annotated[ExportQuery, Query()]
) -> Response:
    return _download(server, who, dataset_id, query, "jsonl")


@router.get("/datasets/{dataset_id}/csv")
def export_csv(
    server: CurrentServer, who: Reader, dataset_id: UUID, query: Annotated[ExportQuery, Query()]
) -> Response:
    return _download(server, who, dataset_id, query, "csv")


@router.get("/datasets/{dataset_id}/openai_ft")
def export_for_fine_tuning(
    server: CurrentServer, who: Reader, dataset_id: UUID, query: Annotated[ExportQuery, Query()]
) -> Response:
    return _download(server, who, dataset_id, query, "openai_ft")


def _download(server: Server, who: Principal, dataset_id: UUID, query: ExportQuery, format: Format) -> Response:
    """Write it whole first: a failure is then an error, never a short file, and no slow reader holds the store."""
    file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
    with server.db.read() as conn:
        dataset, selection = (
            get_dataset(conn, who.workspace_id, dataset_id),
            Selection((), query.splits, None, query.filter),
        )
        for line in export_examples(conn, dataset, query.as_of or None, selection, format):
            file.write(line)

    def chunks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            while chunk := file.read(2**20):
                yield chunk

    suffix, media_type = ("csv", "text/csv") if format == "csv" else ("jsonl", "application/jsonl")
    disposition = f"attachment; filename*=UTF-8''{quote(dataset.name, safe='', errors='replace')}.{suffix}"
    headers = {"Content-Length": str(file.tell()), "Content-Disposition": disposition}
    return StreamingResponse(chunks(), media_type=media_type, headers=headers)
