"""Excel workbooks. Numbers and booleans keep their type; dates become ISO text."""

import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any

import openpyxl
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.escape import unescape

from tiebreak.errors import did_you_mean
from tiebreak.files.headers import HEADER_SEARCH_ROWS, HeaderSigns, find_header
from tiebreak.files.table import (
    ReadChoices,
    Row,
    Table,
    UnreadableCell,
    UnreadableFile,
    collect,
    grid_table,
    is_blank,
    no_header_at,
)

MAX_UNPACKED_BYTES = 512 * 2**20

# openpyxl's streaming reader passes over both of these.
_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_FORMULA_WITHOUT_RESULT = re.compile(
    rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


def read_workbook(
    data: bytes, wanted: Collection[str], sheet_name: str | None, header_row: int | None, reading: ReadChoices
) -> Table:
    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_UNPACKED_BYTES:
            raise UnreadableFile(f"The workbook unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MiB.")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions that we do not read
            workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            reading.sheets = [sheet.title for sheet in workbook.worksheets]
            sheet = _choose_sheet(workbook.worksheets, wanted, sheet_name)
            reading.sheet, rows = sheet.title, _all_rows(sheet)
    except UnreadableFile:
        raise
    except Exception as error:  # a damaged workbook raises almost anything
        raise UnreadableFile(f"This is not a readable .xlsx workbook ({error}). Save it again, or as CSV.") from error
    reading.first_rows = rows[:HEADER_SEARCH_ROWS]
    if not (header := find_header(rows, wanted, header_row)):
        raise no_header_at(header_row) if header_row else UnreadableFile(f"The sheet {reading.sheet!r} is empty.")
    start, headings = header.row
    reading.header_row = start
    body = ((f"Row {number}", cells + [""] * (len(headings) - len(cells))) for number, cells in rows if number > start)
    return grid_table(headings, body)


def _choose_sheet(sheets: list[Any], wanted: Collection[str], name: str | None) -> Any:
    titles = [sheet.title for sheet in sheets]
    if name is not None:
        if name not in titles:
            raise UnreadableFile(f"The workbook has no sheet named {name!r}.{did_you_mean(name, titles)}")
        return sheets[titles.index(name)]
    fits = {sheet: _fit(sheet, wanted) for sheet in sheets}
    best = [sheet for sheet in sheets if fits[sheet] == max(fits.values())]
    if len(best) > 1 and fits[best[0]][0]:
        listed = " and ".join(repr(sheet.title) for sheet in best)
        raise UnreadableFile(f"The sheets {listed} all have these columns. Choose one with --sheet.")
    return best[0]


def _fit(sheet: Any, wanted: Collection[str]) -> tuple[int, bool, bool, bool, bool]:
    """A sheet of notes often comes before the one with the table."""
    header = find_header(list(islice(_rows(sheet), HEADER_SEARCH_ROWS)), wanted)
    headings, evidence = (header.row[1], header.evidence) if header else ([], HeaderSigns())
    is_visible = sheet.sheet_state == "visible"
    if evidence.named:
        return evidence.named, is_visible, True, True, True
    width = sum(not is_blank(cell) for cell in headings)
    return 0, is_visible, evidence.usual > 0, evidence.spans_table and width > 1, bool(header)


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record them wrongly
    for number, row in enumerate(sheet.iter_rows(), 1):
        if not all(is_blank(cell.value) for cell in row):
            yield number, [_value(cell) for cell in row]


def _all_rows(sheet: Any) -> list[Row]:
    rows = dict(collect(_rows(sheet)))
    with sheet._get_source() as source:
        xml = source.read()
    for address in _FORMULA_WITHOUT_RESULT.findall(xml):
        column, row, _, _ = _bounds(address)
        problem = f"the formula in {address.decode()} has no saved result. Open the file in Excel and save it"
        _put(rows.setdefault(row, []), column, UnreadableCell(problem))
    for address in _MERGED_RANGE.findall(xml):
        column, top, _, bottom = _bounds(address)
        if len(first := rows.get(top, [])) >= column:  # a cell merged downwards applies to each row that it spans
            for row in range(top + 1, min(bottom, 2**20) + 1):
                if row in rows:
                    _put(rows[row], column, first[column - 1])
    return sorted(rows.items())


def _bounds(address: bytes) -> list[int]:
    return [bound or 0 for bound in range_boundaries(address.decode())]


def _put(cells: list[Any], column: int, value: Any) -> None:
    cells += [""] * (column - len(cells))
    cells[column - 1] = value


def _value(cell: Any) -> Any:
    match value := cell.value:
        case None:
            return ""
        case _ if cell.data_type == "e":
            return UnreadableCell(f"{cell.coordinate} holds the error {value}")
        case str():
            return unescape(value).replace("\r\n", "\n")
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case date() | time():
            return value.isoformat()
        case timedelta():
            return str(value)
        case int() if not isinstance(value, bool) and re.fullmatch("00+", cell.number_format):
            return str(value).zfill(len(cell.number_format))  # a postal code, shown with its zeros
    return value
