"""Routes that read a file into a dataset, and write one from it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from tempfile import SpooledTemporaryFile
from typing import Annotated, Any
from urllib.parse import quote
from uuid import UUID

from fastapi import Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from tiebreak.files.mapping import ColumnMapping, FileExamples, read_examples
from tiebreak.files.reader import ReadOptions
from tiebreak.server.access.callers import Editor, Reader
from tiebreak.server.access.roles import Principal
from tiebreak.server.core.context import CurrentServer, Server
from tiebreak.server.core.errors import Invalid
from tiebreak.server.core.http import JsonReply, Name, api_router
from tiebreak.server.core.multipart_parts import Part
from tiebreak.server.core.validation import validate
from tiebreak.server.datasets import lifecycle
from tiebreak.server.datasets.catalog import get_dataset
from tiebreak.server.datasets.exporting import Format, export_examples
from tiebreak.server.datasets.importing import import_examples
from tiebreak.server.datasets.selection import Selection
from tiebreak.server.datasets.wire import DataType, Parts, dataset_json

router = api_router("datasets")

_IN_MEMORY_BYTES = 8 * 2**20


class UploadForm(BaseModel):
    name: Name
    id: UUID | None = None
    description: str | None = None
    data_type: DataType = "kv"
    input_keys: list[str] = []
    output_keys: list[str] = []
    metadata_keys: list[str] = []
    json_keys: list[str] = []
    split_key: str | None = None
    id_key: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None

    def settings(self) -> dict[str, Any]:
        return {"description": self.description, "data_type": self.data_type}


class ExportQuery(BaseModel):
    as_of: str | None = None
    splits: list[str] = []
    filter: str | None = None


@router.post("/datasets/upload")
def create_from_file(server: CurrentServer, who: Editor, parts: Parts) -> Response:
    """Create a dataset from the form's `file`."""
    form, file = _read_upload(parts)
    imported = import_examples(server.db, who, file, lifecycle.new_dataset(who, form.name, form.id, **form.settings()))
    with server.db.read() as conn:
        return JsonReply(dataset_json(conn, get_dataset(conn, who.workspace_id, imported.dataset_id)))


@router.post("/datasets/import")
def import_file(server: CurrentServer, who: Editor, parts: Parts) -> Response:
    """Add the form's `file` to the dataset that it names, creating that if need be."""
    form, file = _read_upload(parts)
    new = lifecycle.new_dataset(who, form.name, **form.settings())
    dataset_id, created, written = import_examples(server.db, who, file, new, or_existing=True)
    return JsonReply({"dataset_id": dataset_id, "created": created} | asdict(written))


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


def _read_upload(parts: list[Part]) -> tuple[UploadForm, FileExamples]:
    form, file, mapping, options = read_form(parts)
    return form, read_examples(file.data, file.filename or "", mapping, options)


def read_form(parts: list[Part]) -> tuple[UploadForm, Part, ColumnMapping, ReadOptions]:
    if (file := next((part for part in parts if part.name == "file"), None)) is None:
        raise Invalid("The form has no part named file.")
    texts = defaultdict(list)
    for part in parts:
        if part is not file and part.data:
            texts[part.name].append(part.data.decode(errors="replace"))
    fields = {name: values if name.endswith("_keys") else values[-1] for name, values in texts.items()}
    form = validate(UploadForm, {"name": file.filename} | fields, "form")
    columns = (form.input_keys, form.output_keys, form.metadata_keys, form.split_key, form.id_key, form.json_keys)
    return form, file, ColumnMapping(*columns), ReadOptions(form.encoding, form.delimiter, form.sheet)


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
