"""Finds the header among a file's first rows, below any title."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any, NamedTuple

from tiebreak.files.suggestions import USUAL_HEADINGS
from tiebreak.files.table import Row, count_named, fold, is_blank

HEADER_SEARCH_ROWS = 50

_LONGEST_HEADING = 40
_PROSE_OR_VALUE = re.compile(r"[\n{]|[.?!:。？！]\s*\Z|(?<![^\W\d])\d")


class Evidence(NamedTuple):
    """That a row is the header, the strongest first."""

    named: int = 0
    """How many of the columns that the user asked for it names."""
    spans_table: bool = False
    usual: int = 0
    """How many of its cells are common headings, such as "question"."""
    stands_out: int = 0
    """Its width, if it reads like headings and the rows below do not."""


class Header(NamedTuple):
    row: Row
    evidence: Evidence


def find_header(rows: Sequence[Row], wanted: Collection[str], number: int | None = None) -> Header | None:
    """Return the likeliest of these rows, none of which is blank, or the one with the given number."""
    first = list(islice((row for row in rows if row[0] >= (number or 0)), HEADER_SEARCH_ROWS))
    filled = [{at for at, cell in enumerate(cells) if not is_blank(cell)} for _, cells in first]
    like_headings = [_reads_like_headings(cells) for _, cells in first]
    candidates, data_rows_above = [], 0
    for at, row in enumerate(first):
        below = first[at + 1 :]
        evidence = Evidence(
            count_named(row[1], wanted),
            _spans(filled[at], filled[at + 1 :]),
            _count_usual(row, below),
            len(filled[at]) * (like_headings[at] and 2 * sum(like_headings[at + 1 :]) < len(below)),
        )
        if number is not None:
            return Header(row, evidence) if row[0] == number else None
        # Below several rows that could be data, only plain evidence makes a title of them all.
        if data_rows_above < 2 or evidence.named or evidence.usual > 1:
            candidates.append(Header(row, evidence))
        data_rows_above += evidence.spans_table and not str(row[1][0]).startswith("# ")
    return max(candidates, key=lambda each: _rank(each.evidence), default=None)


def _rank(evidence: Evidence) -> tuple[Any, ...]:
    """Two common headings outweigh a column that has none. In a single column, nothing but a name can stand out."""
    named, spans_table, usual, stands_out = evidence
    return named, usual > 1, spans_table, usual, stands_out if stands_out > 1 else 0


def _spans(filled: set[int], below: Sequence[set[int]]) -> bool:
    """Whether it has a cell above each column that most rows use. The first may be row numbers, which have none."""
    used = {column for column, count in Counter(at for row in below for at in row).items() if 2 * count > len(below)}
    return bool(below) and used - ({min(used)} if len(used) > 2 else set()) <= filled


def _reads_like_headings(cells: Sequence[Any]) -> bool:
    return all(
        isinstance(cell, str) and len(cell) <= _LONGEST_HEADING and not _PROSE_OR_VALUE.search(cell) for cell in cells
    )


def _count_usual(row: Row, below: Sequence[Row]) -> int:
    """A word that comes again further down its column is a value, such as the kind "question"."""
    _, cells = row
    return sum(
        not any(others[at : at + 1] == [cell] and others != cells for _, others in below)
        for at, cell in enumerate(cells)
        if isinstance(cell, str) and len(cell) <= _LONGEST_HEADING and fold(cell) in USUAL_HEADINGS
    )
