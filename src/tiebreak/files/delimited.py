"""CSV and TSV. Every cell stays text, so `00731` and `true` come back as written."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from tiebreak.files.table import HEADER_SEARCH_ROWS, Table, UnreadableFile, collect, find_header, grid_table

DELIMITERS = ",;\t|"

_SAMPLE_CHARACTERS = 2**20
_EXCEL_DECLARATION = re.compile(r'"?sep=([^" \n])"?\n')
_HOW_TO_QUOTE = 'inside double quotes, and double each quote in it: "{""n"":1,""m"":2}"'

csv.field_size_limit(2**31 - 1)


class _Layout(NamedTuple):
    fit: tuple[int, int]
    """How many wanted columns the header names, and how many rows are as wide as it."""
    delimiter: str
    header_line: int
    is_padded: bool
    """A header typed as "a, b, c" shows that the spaces after delimiters are not data."""


class _BrokenQuote(UnreadableFile):
    def __init__(self, line: int, error: csv.Error) -> None:
        problem = f"Line {line} has a quoted cell that does not end properly ({error})."
        super().__init__(f"{problem} If the file is whole, put that cell {_HOW_TO_QUOTE}.")
        self.line = line


def read_delimited(text: str, wanted: Collection[str], delimiters: str) -> Table:
    """Read with whichever of the delimiters brings out the header; the earlier wins a tie."""
    if declared := _EXCEL_DECLARATION.match(text):
        delimiters, text = declared[1], text[declared.end() - 1 :]
    layout = max((_layout(text[:_SAMPLE_CHARACTERS], each, wanted) for each in delimiters), key=lambda each: each.fit)
    try:
        rows = collect(_rows(text, layout, strict=True))
    except _BrokenQuote as error:  # bare JSON in a cell breaks a quote too, but the extra cell is the clearer fault
        last = error.line
        _refuse_extra_cells(list(takewhile(lambda row: row[0] <= last, _rows(text, layout, strict=False))), layout)
        raise
    _refuse_extra_cells(rows, layout)
    return grid_table(rows[0][1] if rows else [], ((f"Line {line}", cells) for line, cells in rows[1:]))


def _layout(sample: str, delimiter: str, wanted: Collection[str]) -> _Layout:
    unknown = _Layout((0, 0), delimiter, 1, False)
    if not (rows := list(islice(_rows(sample, unknown, strict=False), HEADER_SEARCH_ROWS))):
        return unknown
    index, named = find_header([cells for _, cells in rows], wanted)
    line, header = rows[index]
    as_wide = sum(len(cells) == len(header) > 1 for _, cells in rows[index:])
    return _Layout((named, as_wide), delimiter, line, any(cell.startswith(" ") for cell in header[1:]))


def _rows(text: str, layout: _Layout, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Yield the header and the rows below it that are not blank, each with the line that it starts on."""
    lines, line = islice(io.StringIO(text), layout.header_line - 1, None), layout.header_line
    reader = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=layout.is_padded, strict=strict)
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = layout.header_line + reader.line_num
    except csv.Error as error:
        raise _BrokenQuote(line, error) from error


def _refuse_extra_cells(rows: list[tuple[int, list[str]]], layout: _Layout) -> None:
    width = len(rows[0][1]) if rows else 0
    every_row_ends_in_delimiter = all(len(cells) > width and not any(cells[width:]) for _, cells in rows[1:])
    for line, cells in () if every_row_ends_in_delimiter else rows:
        if len(cells) > width:
            raise UnreadableFile(
                f"Line {line} has too many cells: {len(cells)}, where the header has {width}. "
                f"Put a cell that holds {layout.delimiter!r} {_HOW_TO_QUOTE}."
            )
