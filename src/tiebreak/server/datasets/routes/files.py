"""Routes that import a file, preview an import, and export a dataset."""

from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Annotated, Any
from urllib.parse import quote
from uuid import UUID

from fastapi import Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from tiebreak.files.mapping import ColumnMapping, is_exported, map_examples
from tiebreak.files.suggestions import Suggestion, suggest
from tiebreak.files.table import Table, UnreadableFile
from tiebreak.server.access import Editor, Principal, Reader
from tiebreak.server.context import CurrentServer, Server
from tiebreak.server.datasets import lifecycle
from tiebreak.server.datasets.catalog import get_dataset
from tiebreak.server.datasets.examples.selection import ExampleSelection
from tiebreak.server.datasets.exporting import ExportFormat, export_examples
from tiebreak.server.datasets.importing import dry_run_import, import_examples
from tiebreak.server.datasets.schemas.examples import FormParts, dataset_json
from tiebreak.server.datasets.schemas.files import import_json, read_upload, reading_json, shortened
from tiebreak.server.errors import Invalid
from tiebreak.server.http.router import JsonReply, api_router

router = api_router("datasets")

_IN_MEMORY_BYTES = 8 * 2**20


class ExportQuery(BaseModel):
    as_of: str | None = None
    splits: list[str] = []
    filter: str | None = None


@router.post("/datasets/upload")
def create_from_file(server: CurrentServer, who: Editor, parts: FormParts) -> Response:
    """Create a dataset from the form's `file`."""
    form = (upload := read_upload(parts)).form
    imported = import_examples(
        server.db, who, upload.examples(), lifecycle.new_dataset(who, form.name, form.id, **form.settings())
    )
    with server.db.read() as conn:
        return JsonReply(dataset_json(conn, get_dataset(conn, who.workspace_id, imported.dataset_id)))


@router.post("/datasets/import")
def import_file(server: CurrentServer, who: Editor, parts: FormParts) -> Response:
    """Add the form's `file` to the dataset that it names, creating that if need be. `dry_run` only counts."""
    upload = read_upload(parts)
    file, new = upload.examples(), lifecycle.new_dataset(who, upload.form.name, **upload.form.settings())
    if upload.form.dry_run:
        with server.db.read() as conn:
            return JsonReply(import_json(dry_run_import(conn, who, file, new.name), file, upload.reading))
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


def _download(server: Server, who: Principal, dataset_id: UUID, query: ExportQuery, format: ExportFormat) -> Response:
    """Write it whole first: a failure is then an error, never a short file, and no slow reader holds the store."""
    file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
    with server.db.read() as conn:
        dataset, selection = (
            get_dataset(conn, who.workspace_id, dataset_id),
            ExampleSelection((), query.splits, None, query.filter),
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


_ROWS_SHOWN = 5
_PARTS_SHOWN = ("origin", "inputs", "outputs", "metadata", "splits")
_FIELDS = {
    "inputs": "input_keys",
    "outputs": "output_keys",
    "metadata": "metadata_keys",
    "split": "split_key",
    "id": "id_key",
}


@router.post("/datasets/import/preview")
def preview_import(server: CurrentServer, who: Editor, parts: FormParts) -> Response:
    """Takes the form of /datasets/import, and follows its own suggestions if that names no column.

    Values come back as shortened text. What would refuse the import is the `problem`, beside the choices to correct.
    """
    upload = read_upload(parts)
    reply: dict[str, Any] = {"columns": [], "is_exported": False, "count": 0, "examples": [], "problem": None}
    try:
        table, mapping = upload.table(), upload.form.mapping()
        suggestions = suggest(table)
        reply |= {"columns": [_column(table, each) for each in suggestions], "is_exported": is_exported(table)}
        if not (mapping.names() or reply["is_exported"]):
            mapping = ColumnMapping.suggested(suggestions)
        elif not (mapping.inputs or reply["is_exported"]):
            raise Invalid("Use at least one column as an input.")
        file = map_examples(table, mapping)
        with server.db.read() as conn:
            reply |= import_json(dry_run_import(conn, who, file, upload.form.name), file, upload.reading)
    except (UnreadableFile, Invalid) as error:
        return JsonReply(reply | {"problem": str(error), "reading": reading_json(upload.reading)})
    shown = [{name: shortened(getattr(each, name)) for name in _PARTS_SHOWN} for each in file.examples[:_ROWS_SHOWN]]
    return JsonReply(reply | {"count": len(file.examples), "examples": shown})


def _column(table: Table, suggestion: Suggestion) -> dict[str, Any]:
    name, use, key, is_json = suggestion.column, suggestion.use, suggestion.key, suggestion.is_json
    sample = next((text for record in table.records[:20] if (text := shortened(record.values.get(name)).strip())), "")
    return {"name": name, "sample": sample, "suggestion": _FIELDS[use], "key": key, "is_json": is_json}
