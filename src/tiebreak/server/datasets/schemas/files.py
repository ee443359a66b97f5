"""The form that carries a file of examples, and the reply that says what became of it."""

from collections import defaultdict
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any
from uuid import UUID

from pydantic import BaseModel, Field

from tiebreak.files.mapping import ColumnMapping, FileExamples, map_examples
from tiebreak.files.reader import ReadOptions, read_table
from tiebreak.files.table import MAX_ROWS, ReadChoices, Table, UnreadableCell, is_blank
from tiebreak.files.tsv_quotes import Quotes
from tiebreak.server.datasets.importing import ImportResult
from tiebreak.server.datasets.schemas.examples import DataType
from tiebreak.server.errors import Invalid
from tiebreak.server.http.multipart import FormPart
from tiebreak.server.http.router import Name
from tiebreak.server.validation import validate
from tiebreak.server.web.values import pretty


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


def import_json(imported: ImportResult, file: FileExamples, reading: ReadChoices) -> dict[str, Any]:
    """`rewritten` counts the `modified` examples whose inputs became different ones."""
    copies, rewrites = imported.effects
    first = rewrites[0]._asdict() if rewrites else None
    return asdict(imported.written) | {
        "dataset_id": imported.dataset_id,
        "created": imported.created,
        "copies": copies,
        "rewritten": len(rewrites),
        "first_rewritten": first and {name: shortened(value) for name, value in first.items()},
        "unparsed_json": file.unparsed,
        "reading": reading_json(reading),
    }


def reading_json(reading: ReadChoices) -> dict[str, Any]:
    rows = [
        {"number": number, "text": " | ".join(shortened(cell) for cell in cells[:20] if not is_blank(cell))[:80]}
        for number, cells in reading.first_rows
    ]
    return vars(reading) | {"first_rows": rows}


def shortened(value: Any) -> str:
    value = value.problem if isinstance(value, UnreadableCell) else value
    return "" if value is None else (value if isinstance(value, str) else pretty(value, None))[:300]
