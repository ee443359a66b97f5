"""Whether a TSV's quotes enclose cells, as spreadsheets write it, or are text, as most other programs do."""

import re
from collections.abc import Sequence
from typing import Literal

from tiebreak.files.table import Row, UnreadableFile

Quotes = Literal["enclose", "text"]


def is_row_per_line(lines: Sequence[str]) -> bool:
    """Whether each line that has a quote is a whole row by itself. The first is the header."""
    tabs = lines[0].count("\t")
    return tabs > 0 and all(line.count("\t") == tabs and not _is_indented(line) for line in lines if '"' in line)


def refuse_doubtful_cell(rows: Sequence[Row], lines: Sequence[str], original: str) -> None:
    """Refuse a quoted cell that could as well be rows between two stray quotes, unless the file shows which it is.

    `rows` were read from all the `lines` with quotes enclosing cells. `original` has the line ends as they were saved.
    """
    if not any("\t" in cell for _, cells in rows for cell in cells):
        return
    header_line, width = rows[0][0], len(rows[0][1])
    doubtful, is_quoting_shown, has_bare_quote = [], False, False
    for start, cells in rows:
        if '"' not in lines[start - 1]:
            continue
        joined = "".join(cells)
        end = start + joined.count("\n")
        own = lines[start - 1 : end]
        if "\t" in joined and _look_like_rows(own, width) and (end > start or len(cells) < width):
            doubtful.append((start, end))
        else:
            is_quoting_shown |= end > start
        if '"' in joined:
            source = "\n".join(own)
            is_escaped = all('"{}"'.format(cell.replace('"', '""')) in source for cell in cells if '"' in cell)
            is_quoting_shown |= is_escaped
            has_bare_quote |= not is_escaped
    if not doubtful or (is_quoting_shown and not has_bare_quote):
        return
    ends = re.findall(r"\r\n?|\n", original)
    row_end = ends[header_line - 1]
    for start, end in doubtful:
        # Excel ends a row in CR LF, and a line inside a cell in LF.
        if end == start or row_end in ends[start - 1 : end - 1] or ends[end - 1 : end] not in ([row_end], []):
            raise UnreadableFile(
                f"Line {start} opens a quote that closes on line {end}, with tabs between. If that is one cell, "
                "set --quotes to enclose. If each line is a row and the quotes are part of it, set --quotes to text."
            )


def _look_like_rows(lines: Sequence[str], width: int) -> bool:
    """A row may leave out its last cells, and one odd line among many proves nothing."""
    fits = ["\t" in line and line.rstrip("\t").count("\t") < width and not _is_indented(line) for line in lines if line]
    return 3 * sum(fits) > 2 * len(fits)


def _is_indented(line: str) -> bool:
    """As the last line of code in a quoted cell is."""
    return line.startswith("\t") and line.count('"') % 2 == 1
