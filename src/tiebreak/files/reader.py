"""The one way into a user's file: CSV, TSV, JSON, JSON Lines or xlsx."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import PurePath

from tiebreak.files.delimited import DELIMITERS, read_delimited
from tiebreak.files.json_records import read_json
from tiebreak.files.table import ReadChoices, Table, UnreadableFile
from tiebreak.files.text import code_page_remark, decode
from tiebreak.files.tsv_quotes import Quotes

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".pdf", ".zip", ".gz")


@dataclass(frozen=True)
class ReadOptions:
    """Each is found from the file unless given."""

    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    """The number of the header's line, or of its row in a sheet."""
    quotes: Quotes | None = None


def read_table(
    data: bytes,
    filename: str,
    wanted: Collection[str] = (),
    options: ReadOptions | None = None,
    reading: ReadChoices | None = None,
) -> Table:
    """Read a whole file, or raise `UnreadableFile`. The `wanted` column names help to find the header.

    `reading` is told each choice as it is made, so that a wrong one can be shown even if the file is then refused.
    """
    options, reading, suffix = options or ReadOptions(), reading or ReadChoices(), PurePath(filename).suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise UnreadableFile(f"A {suffix} file cannot be read. Save it as CSV, TSV, JSON, JSON Lines or .xlsx.")
    if suffix in (".xlsx", ".xlsm") or data.startswith(b"PK\x03\x04"):
        from tiebreak.files.workbook import read_workbook

        table = read_workbook(data, wanted, options.sheet, options.header_row, reading)
    else:
        decoded = decode(data, options.encoding)
        reading.encoding = decoded.encoding
        reading.encoding_remark = None if options.encoding else code_page_remark(decoded.encoding)
        text = _without_fence(decoded.content)
        if suffix in _JSON_SUFFIXES or (suffix not in (".csv", ".tsv") and text.lstrip().startswith(("{", "["))):
            table = read_json(text, wanted)
        else:
            delimiters = _delimiters(options.delimiter, suffix)
            table = read_delimited(
                text, decoded.original, wanted, delimiters, options.header_row, options.quotes, reading
            )
    if not table.records:
        raise UnreadableFile("The file has a header but no rows." if table.columns else "The file is empty.")
    return table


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
