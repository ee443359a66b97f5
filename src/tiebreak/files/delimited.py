"""CSV and TSV. Every cell stays text, so `00731` and `true` come back as written."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice, takewhile

from tiebreak.files.export import with_empty_text_marked
from tiebreak.files.headers import HEADER_SEARCH_ROWS, HeaderSigns, find_header
from tiebreak.files.table import ReadChoices, Row, Table, UnreadableFile, collect, grid_table, no_header_at
from tiebreak.files.tsv_quotes import Quotes, is_row_per_line, refuse_doubtful_cell

DELIMITERS = ",;\t|"

_SAMPLE_CHARACTERS = 2**20
_SAMPLE_LINES = 1000
_EXCEL_DECLARATION = re.compile(r'"?sep=([^" \n])"?\n')
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')
_HOW_TO_QUOTE = 'inside double quotes, and double each quote in it: "{""n"":1,""m"":2}"'

csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    header_line: int = 1
    is_padded: bool = False
    """A header typed as "a, b, c" shows that the spaces after delimiters are not data."""
    is_literal: bool = False
    """Whether each line is a row, whatever its quotes."""


@dataclass(frozen=True, order=True)
class _Fit:
    """How well a delimiter explains a file, the strongest sign first."""

    named: int
    has_usual_headings: bool
    is_rectangle: bool
    """Every row, from the first, has as many cells as the header."""
    lines_in_table: int
    header: HeaderSigns
    has_no_extra_cells: bool
    """Settles a single column, whose commas a program that separates by semicolons leaves unquoted."""


class _Misshapen(UnreadableFile):
    """Its cells, as they were split, make no table."""


class _BrokenQuote(_Misshapen):
    def __init__(self, line: int, error: csv.Error) -> None:
        problem = f"Line {line} has a quoted cell that does not end properly ({error})."
        super().__init__(f"{problem} If the file is whole, put that cell {_HOW_TO_QUOTE}.")
        self.line = line


def read_delimited(
    text: str,
    original: str,
    wanted: Collection[str],
    delimiters: str,
    header_line: int | None,
    quotes: Quotes | None,
    reading: ReadChoices,
) -> Table:
    """Read with whichever of the delimiters makes the best table; the earlier wins a tie.

    `original` is the text with its line ends as they were saved.
    """
    if declared := _EXCEL_DECLARATION.match(text):
        delimiters, text = declared[1], text[declared.end() - 1 :]
    if marked := with_empty_text_marked(text):
        delimiters, text = ",", marked
    sample = "".join(islice(io.StringIO(text[:_SAMPLE_CHARACTERS]), _SAMPLE_LINES + (header_line or 0)))
    tried = [_Layout(each, header_line or 1, is_literal=quotes == "text") for each in delimiters]
    fits = [found for each in tried if (found := _fit(sample, each, wanted, header_line))]
    _, layout = max(fits, key=lambda each: each[0], default=(None, _Layout(delimiters[0])))
    reading.delimiter, reading.header_row = layout.delimiter, layout.header_line
    reading.first_rows = list(islice(_rows(sample, replace(layout, header_line=1), strict=False), HEADER_SEARCH_ROWS))
    if header_line and not fits:
        raise no_header_at(header_line)
    is_unsettled = quotes is None and layout.delimiter == "\t" and '"' in text
    rows = _tsv_rows(text, original, layout) if is_unsettled else _checked_rows(text, layout)
    return grid_table(rows[0][1] if rows else [], ((f"Line {line}", cells) for line, cells in rows[1:]))


def _checked_rows(text: str, layout: _Layout) -> list[Row]:
    try:
        rows = collect(_rows(text, layout, strict=True))
    except _BrokenQuote as error:  # bare JSON in a cell breaks a quote too, but the extra cell is the clearer fault
        last = error.line
        _refuse_extra_cells(list(takewhile(lambda row: row[0] <= last, _rows(text, layout, strict=False))), layout)
        raise
    _refuse_extra_cells(rows, layout)
    return rows


def _tsv_rows(text: str, original: str, layout: _Layout) -> list[Row]:
    """Quotes are taken for text only where they cannot be enclosing cells."""
    lines = text.split("\n")
    try:
        rows = _checked_rows(text, layout)
    except _Misshapen as error:
        if not is_row_per_line(lines[layout.header_line - 1 :]):
            raise UnreadableFile(f"{error} If each line is a row, set --quotes to text.") from error
        return _checked_rows(text, replace(layout, is_literal=True))
    if rows:
        refuse_doubtful_cell(rows, lines, original)
    return rows


def _fit(sample: str, layout: _Layout, wanted: Collection[str], header_line: int | None) -> tuple[_Fit, _Layout] | None:
    rows = list(_rows(sample, layout, strict=False))
    if not (header := find_header(rows, wanted, header_line)):
        return None
    (start, headings), evidence = header.row, header.evidence
    table = [cells for line, cells in rows if line >= start]
    fitting = [cells for cells in table if not any(cells[len(headings) :])]
    # Lines, not rows: the wrong delimiter makes many rows of one cell that has line breaks.
    lines = sum(1 + "".join(cells).count("\n") for cells in fitting if len(cells) > 1 and len(headings) > 1)
    is_tidy = len(fitting) == len(table) and evidence.named + evidence.usual > 0
    is_padded = any(cell.startswith(" ") for cell in headings[1:])
    is_rectangle = len(headings) > 1 and all(len(cells) == len(headings) for _, cells in rows)
    fit = _Fit(evidence.named, evidence.usual > 1, is_rectangle, lines, evidence, is_tidy)
    return fit, replace(layout, header_line=start, is_padded=is_padded)


def _rows(text: str, layout: _Layout, strict: bool) -> Iterator[Row]:
    """Yield the header and the rows below it that are not blank, each with the line that it starts on."""
    lines, line = islice(io.StringIO(text), layout.header_line - 1, None), layout.header_line
    reader = csv.reader(
        lines,
        delimiter=layout.delimiter,
        skipinitialspace=layout.is_padded,
        quoting=csv.QUOTE_NONE if layout.is_literal else csv.QUOTE_MINIMAL,
        strict=strict,
    )
    try:
        for cells in reader:
            if any(map(str.strip, cells := list(map(_unquoted, cells)) if layout.is_literal else cells)):
                yield line, cells
            line = layout.header_line + reader.line_num
    except csv.Error as error:
        raise _BrokenQuote(line, error) from error


def _unquoted(cell: str) -> str:
    quoted = _QUOTED_CELL.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell


def _refuse_extra_cells(rows: list[Row], layout: _Layout) -> None:
    width = len(rows[0][1]) if rows else 0
    every_row_ends_in_delimiter = all(len(cells) > width and not any(cells[width:]) for _, cells in rows[1:])
    for line, cells in () if every_row_ends_in_delimiter else rows:
        if len(cells) > width:
            raise _Misshapen(
                f"Line {line} has too many cells: {len(cells)}, where the header has {width}. "
                f"Put a cell that holds {layout.delimiter!r} {_HOW_TO_QUOTE}."
            )
