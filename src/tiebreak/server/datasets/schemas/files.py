"""The form that carries a file of examples, the replies that say what became of it, and what to export."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal, TypedDict, TypeVar, cast
from uuid import UUID

from fastapi import Query
from pydantic import BaseModel, Field

from tiebreak.files.mapping import ColumnMapping, FileExamples, map_examples
from tiebreak.files.reader import ReadOptions, read_table
from tiebreak.files.suggestions import Suggestion, Use
from tiebreak.files.table import MAX_ROWS, ReadChoices, Table, UnreadableCell, is_blank
from tiebreak.files.tsv_quotes import Quotes
from tiebreak.server.datasets.catalog import DataType
from tiebreak.server.datasets.importing import ImportResult
from tiebreak.server.errors import Invalid
from tiebreak.server.http.multipart import FormPart
from tiebreak.server.http.router import Name
from tiebreak.server.validation import validate
from tiebreak.server.web.values import pretty

Shape = TypeVar("Shape")
ColumnField = Literal["input_keys", "output_keys", "metadata_keys", "split_key", "id_key"]
_FIELD_FOR: dict[Use, ColumnField] = {
    "inputs": "input_keys",
    "outputs": "output_keys",
    "metadata": "metadata_keys",
    "split": "split_key",
    "id": "id_key",
}


class ExportQuery(BaseModel):
    as_of: str | None = None
    splits: list[str] = []
    filter: str | None = None


ExportOptions = Annotated[ExportQuery, Query()]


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
    quotes: Quotes | None = None
    delimiter: str | None = None
    sheet: str | None = None
    header_row: Annotated[int, Field(ge=1, le=MAX_ROWS)] | None = None
    dry_run: bool = False

    def settings(self) -> dict[str, Any]:
        return {"description": self.description, "data_type": self.data_type}

    def mapping(self) -> ColumnMapping:
        return ColumnMapping(
            self.input_keys, self.output_keys, self.metadata_keys, self.split_key, self.id_key, self.json_keys
        )


@dataclass(frozen=True)
class Upload:
    form: UploadForm
    file: FormPart
    reading: ReadChoices = field(default_factory=ReadChoices)

    def table(self) -> Table:
        form = self.form
        options = ReadOptions(form.encoding, form.delimiter, form.sheet, form.header_row, form.quotes)
        return read_table(self.file.data, self.file.filename or "", form.mapping().names(), options, self.reading)

    def examples(self) -> FileExamples:
        return map_examples(self.table(), self.form.mapping())


def read_upload(parts: list[FormPart]) -> Upload:
    if (file := next((part for part in parts if part.name == "file"), None)) is None:
        raise Invalid("The form has no part named file.")
    texts = defaultdict(list)
    for part in parts:
        if part is not file and part.data:
            texts[part.name].append(part.data.decode(errors="replace"))
    fields = {name: values if name.endswith("_keys") else values[-1] for name, values in texts.items()}
    return Upload(validate(UploadForm, {"name": file.filename} | fields, "form"), file)


class PossibleHeader(TypedDict):
    number: int
    text: str


class ReadChoicesReply(TypedDict):
    encoding: str | None
    encoding_remark: str | None
    delimiter: str | None
    sheet: str | None
    sheets: list[str]
    header_row: int | None
    first_rows: list[PossibleHeader]


class RewrittenInputsReply(TypedDict):
    origin: str
    old: str
    new: str


class ImportReply(TypedDict):
    """`rewritten` counts the `modified` examples whose inputs became different ones."""

    as_of: datetime | None
    added: int
    modified: int
    unchanged: int
    dataset_id: UUID
    created: bool
    copies: int
    rewritten: int
    first_rewritten: RewrittenInputsReply | None
    unparsed_json: list[str]
    reading: ReadChoicesReply


class PreviewColumn(TypedDict):
    name: str
    sample: str
    suggestion: ColumnField
    key: str | None
    is_json: bool


class PreviewRow(TypedDict):
    origin: str
    inputs: str
    outputs: str
    metadata: str
    splits: str


class FilePreview(TypedDict):
    columns: list[PreviewColumn]
    is_exported: bool
    count: int
    examples: list[PreviewRow]
    problem: str | None


class ImportPreview(FilePreview, ImportReply):
    """Of a file that can be imported."""


class RefusedImportPreview(FilePreview):
    reading: ReadChoicesReply


def import_json(imported: ImportResult, file: FileExamples, reading: ReadChoices) -> ImportReply:
    rewrites = imported.rewrites
    return {
        "as_of": imported.written.as_of,
        "added": imported.written.added,
        "modified": imported.written.modified,
        "unchanged": imported.written.unchanged,
        "dataset_id": imported.dataset_id,
        "created": imported.created,
        "copies": imported.copies,
        "rewritten": len(rewrites),
        "first_rewritten": shortened_fields(rewrites[0], RewrittenInputsReply) if rewrites else None,
        "unparsed_json": file.unparsed,
        "reading": reading_json(reading),
    }


def reading_json(reading: ReadChoices) -> ReadChoicesReply:
    rows = [
        {"number": number, "text": " | ".join(_shortened(cell) for cell in cells[:20] if not is_blank(cell))[:80]}
        for number, cells in reading.first_rows
    ]
    return cast(ReadChoicesReply, vars(reading) | {"first_rows": rows})


def column_json(table: Table, suggestion: Suggestion) -> PreviewColumn:
    name, use = suggestion.column, _FIELD_FOR[suggestion.use]
    sample = next((text for record in table.records[:20] if (text := _shortened(record.values.get(name)).strip())), "")
    return {"name": name, "sample": sample, "suggestion": use, "key": suggestion.key, "is_json": suggestion.is_json}


def shortened_fields(record: object, shape: type[Shape]) -> Shape:
    """Return those of a record's fields that the reply names, each as short text."""
    return cast(Shape, {name: _shortened(getattr(record, name)) for name in shape.__annotations__})


def _shortened(value: Any) -> str:
    value = value.problem if isinstance(value, UnreadableCell) else value
    return "" if value is None else (value if isinstance(value, str) else pretty(value, None))[:300]
