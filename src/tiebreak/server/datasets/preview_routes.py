"""Shows what importing a file would do, without writing anything."""

from typing import Any

from fastapi import Response

from tiebreak.files.mapping import ColumnMapping, is_exported, map_examples
from tiebreak.files.suggestions import Suggestion, suggest
from tiebreak.files.table import Table, UnreadableFile
from tiebreak.server.access import Editor
from tiebreak.server.context import CurrentServer
from tiebreak.server.datasets.importing import rehearse_import
from tiebreak.server.datasets.uploads import import_json, read_upload, reading_json, shortened
from tiebreak.server.datasets.wire import Parts
from tiebreak.server.errors import Invalid
from tiebreak.server.http.router import JsonReply, api_router

router = api_router("datasets")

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
def preview_import(server: CurrentServer, who: Editor, parts: Parts) -> Response:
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
            reply |= import_json(rehearse_import(conn, who, file, upload.form.name), file, upload.reading)
    except (UnreadableFile, Invalid) as error:
        return JsonReply(reply | {"problem": str(error), "reading": reading_json(upload.reading)})
    shown = [{name: shortened(getattr(each, name)) for name in _PARTS_SHOWN} for each in file.examples[:_ROWS_SHOWN]]
    return JsonReply(reply | {"count": len(file.examples), "examples": shown})


def _column(table: Table, suggestion: Suggestion) -> dict[str, Any]:
    name, use, key, is_json = suggestion.column, suggestion.use, suggestion.key, suggestion.is_json
    sample = next((text for record in table.records[:20] if (text := shortened(record.values.get(name)).strip())), "")
    return {"name": name, "sample": sample, "suggestion": _FIELDS[use], "key": key, "is_json": is_json}
