"""The one way into a user's file: CSV, TSV, JSON, JSON Lines or xlsx."""

import io
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import PurePath

from tiebreak.files.delimited import DELIMITERS, read_delimited
from tiebreak.files.json_records import read_json
from tiebreak.files.table import Table, UnreadableFile

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".pdf", ".zip", ".gz")


@dataclass(frozen=True)
class ReadOptions:
    encoding: str | None = None
    """UTF-8, with or without a byte-order mark, unless given."""
    delimiter: str | None = None
    sheet: str | None = None


def read_table(data: bytes, filename: str, wanted: Collection[str] = (), options: ReadOptions | None = None) -> Table:
    """Read a whole file, or raise `UnreadableFile`. The `wanted` column names help to find the header."""
    options, suffix = options or ReadOptions(), PurePath(filename).suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise UnreadableFile(f"A {suffix} file cannot be read. Save it as CSV, TSV, JSON, JSON Lines or .xlsx.")
    if suffix in (".xlsx", ".xlsm") or data.startswith(b"PK\x03\x04"):
        from tiebreak.files.workbook import read_workbook

        table = read_workbook(data, wanted, options.sheet)
    else:
        text = _without_fence(_text(data, options.encoding or "utf-8-sig"))
        if suffix in _JSON_SUFFIXES or (suffix not in (".csv", ".tsv") and text.lstrip().startswith(("{", "["))):
            table = read_json(text, wanted)
        else:
            table = read_delimited(text, wanted, _delimiters(options.delimiter, suffix))
    if not table.records:
        raise UnreadableFile("The file has a header but no rows." if table.columns else "The file is empty.")
    return table


def _text(data: bytes, encoding: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UnreadableFile(
            f"Line {line} is not {error.encoding.upper()} text. Save the file as UTF-8, "
            "or name its encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from error
    except (LookupError, ValueError) as error:
        raise UnreadableFile(f"The file cannot be read in the encoding {encoding!r}: {error}") from error


def _without_fence(text: str) -> str:
    """Drop the Markdown fence around what was copied from a chat, keeping the line numbers."""
    fenced = re.fullmatch(r"```\w*(\n.*\n)```\s*", text, re.DOTALL)
    return fenced[1] if fenced else text


def _delimiters(chosen: str | None, suffix: str) -> str:
    if chosen in ("tab", r"\t"):
        return "\t"
    if chosen and (len(chosen) != 1 or chosen in '"\r\n '):
        raise UnreadableFile(f"The delimiter must be one character, such as ; or the word tab, unlike {chosen!r}.")
    return chosen or ("\t" + DELIMITERS if suffix == ".tsv" else DELIMITERS)
