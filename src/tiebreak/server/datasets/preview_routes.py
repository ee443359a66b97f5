"""Shows what importing a file would add, without writing anything."""

from typing import Any

from fastapi import Response

from tiebreak.files.mapping import ColumnMapping, map_examples
from tiebreak.files.reader import read_table
from tiebreak.files.table import Table, UnreadableFile, fold
from tiebreak.server.access.callers import Editor
from tiebreak.server.core.http import JsonReply, api_router
from tiebreak.server.core.web.values import pretty
from tiebreak.server.datasets.file_routes import read_form
from tiebreak.server.datasets.wire import Parts

router = api_router("datasets")

_ROWS_SHOWN = 5
_USUAL_NAMES = {
    "input_keys": ("input", "question", "query", "prompt", "instruction", "messages", "text"),
    "output_keys": ("output", "answer", "expected", "expectedoutput", "reference", "response", "label", "groundtruth"),
    "split_key": ("split", "splits"),
    "id_key": ("id",),
}


@router.post("/datasets/import/preview")
def preview_import(who: Editor, parts: Parts) -> Response:
    """Takes the form of /datasets/import. Values come back as shortened text, and a wrong mapping as `problem`."""
    _, file, mapping, options = read_form(parts)
    table = read_table(file.data, file.filename or "", mapping.names(), options)
    columns = [
        {"name": name, "sample": _sample(table, name), "suggestion": suggestion}
        for name, suggestion in _suggestions(table.columns).items()
    ]
    reply = {"columns": columns, "is_exported": _is_exported(table), "count": 0, "examples": [], "problem": None}
    try:
        found = map_examples(table, mapping).examples
    except UnreadableFile as error:
        return JsonReply(reply | {"problem": str(error)})
    fields = ("origin", "inputs", "outputs", "metadata", "splits")
    shown = [{name: _text(getattr(example, name)) for name in fields} for example in found[:_ROWS_SHOWN]]
    return JsonReply(reply | {"count": len(found), "examples": shown})


def _is_exported(table: Table) -> bool:
    try:
        return bool(map_examples(Table(table.columns, table.records[:1], table.is_grid), ColumnMapping()).examples)
    except UnreadableFile:
        return False


def _suggestions(columns: list[str]) -> dict[str, str]:
    """Name the form's field for each column. What is not recognised is kept as metadata, so that nothing is lost."""
    by_name = {name: field for field, names in _USUAL_NAMES.items() for name in names}
    fields = {column: by_name.get(fold(column), "metadata_keys") for column in columns}
    if "input_keys" not in fields.values():
        fields |= dict.fromkeys([column for column in fields if fields[column] == "metadata_keys"][:1], "input_keys")
    return fields


def _sample(table: Table, column: str) -> str:
    return next((text for record in table.records[:20] if (text := _text(record.values.get(column)))), "")


def _text(value: Any) -> str:
    return "" if value is None else (value if isinstance(value, str) else pretty(value, None))[:300]
