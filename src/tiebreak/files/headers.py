"""Finds the header among a file's first rows, below any title."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tiebreak.files.suggestions import USUAL_HEADINGS
from tiebreak.files.table import Row, count_named, fold, is_blank

HEADER_SEARCH_ROWS = 50

_LONGEST_HEADING = 40
_PROSE_OR_VALUE = re.compile(r"[\n{]|[.?!:。？！]\s*\Z|(?<![^\W\d])\d")
_MONTH = r"(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)(?:[a-z]*(?:ary|ber)|ch|il|[eyt]|ust)?"
_DATE = rf"(?:{_MONTH}|q[1-4]|\d++(?:st|nd|rd|th)?)(?:[ ,./:T-]+(?:{_MONTH}|\d++))*"
_DATE_CELL = re.compile(
    rf"(?P<lead>(?:as (?:of|at)|(?:last )?(?:updat|export|generat|creat|print)ed(?: on| at)?|date|stand):? )?{_DATE}",
    re.IGNORECASE,
)


@dataclass(frozen=True, order=True)
class HeaderSigns:
    """That a row is the header, the strongest first."""

    named: int = 0
    """How many of the columns that the user asked for it names."""
    spans_table: bool = False
    usual: int = 0
    """How many of its cells are common headings, such as "question"."""
    stands_out: int = 0
    """Its width, if it reads like headings and the rows below do not."""


@dataclass(frozen=True)
class Header:
    row: Row
    evidence: HeaderSigns


def find_header(rows: Sequence[Row], wanted: Collection[str], number: int | None = None) -> Header | None:
    """Return the likeliest of these rows, none of which is blank, or the one with the given number."""
    first = list(islice((row for row in rows if row[0] >= (number or 0)), HEADER_SEARCH_ROWS))
    filled = [set(_filled(cells)) for _, cells in first]
    like_headings = [_reads_like_headings(cells) for _, cells in first]
    candidates, data_rows_above, is_below_headings = [], 0, False
    for at, row in enumerate(first):
        below = first[at + 1 :]
        is_title = _is_title(row[1], below)
        stands_out = like_headings[at] and not is_below_headings and 2 * sum(like_headings[at + 1 :]) < len(below)
        evidence = HeaderSigns(
            count_named(row[1], wanted),
            not is_title and _spans(row[1], below, filled[at + 1 :]),
            _count_usual(row, below, could_be_data=data_rows_above > 0),
            len(filled[at]) * stands_out,
        )
        if number is not None:
            return Header(row, evidence) if row[0] == number else None
        # Below several rows that could be data, only plain evidence makes a title of them all.
        if data_rows_above < 2 or evidence.named or evidence.usual > 1:
            candidates.append(Header(row, evidence))
        data_rows_above += evidence.spans_table and not str(row[1][0]).startswith("# ")
        is_below_headings |= evidence.spans_table and like_headings[at] and len(filled[at]) > 1
    return max(candidates, key=lambda each: _rank(each.evidence), default=None)


def _rank(evidence: HeaderSigns) -> tuple[Any, ...]:
    """Two common headings outweigh a column that has none. In a single column, nothing but a name can stand out."""
    stands_out = evidence.stands_out if evidence.stands_out > 1 else 0
    return evidence.named, evidence.usual > 1, evidence.spans_table, evidence.usual, stands_out


def _spans(cells: Sequence[Any], below: Sequence[Row], filled_below: Sequence[set[int]]) -> bool:
    """Whether it has a cell above each column that most rows use, but for row numbers or one column of notes."""
    if not below:
        return False
    used = {at for at, count in Counter(at for row in filled_below for at in row).items() if 2 * count > len(below)}
    filled = _filled(cells)
    if len(used) > 2 or (len(used) == 2 and all(str(cell).isdigit() for cell in _column(below, min(used)))):
        used.remove(min(used))
    if not (unnamed := used - filled.keys()):
        return True
    if len(filled) == 1:  # a single column, whose cells hold the delimiter
        return fold(str(*filled.values())) in USUAL_HEADINGS and not _reads_like_headings(below[0][1])
    is_like_title = _starts_with_phrase(cells) and _is_in_one_case(below[0][1])
    return len(unnamed) == 1 and _reads_like_headings(cells) and not is_like_title


def _is_title(cells: Sequence[Any], below: Sequence[Row]) -> bool:
    """Whether it is a title, though it may be as wide as the table. Both it and the next row must show that."""
    if len(below) < 2 or not (_reads_like_headings(following := below[0][1]) and _is_in_one_case(following)):
        return False
    texts = [str(cell).strip() for cell in _filled(cells).values()]
    dates = [found for text in texts if len(text) <= _LONGEST_HEADING and (found := _DATE_CELL.fullmatch(text))]
    if any(each["lead"] for each in dates):
        return True
    has_usual_heading = any(fold(cell) in USUAL_HEADINGS for cell in following)
    is_suspect = len(_filled(following)) > len(texts) or (
        _starts_with_phrase(cells) and (len(dates) == 1 or has_usual_heading)
    )
    return is_suspect and any(_differs(cell, _column(below[1:], at)) for at, cell in _filled(following).items())


def _filled(cells: Sequence[Any]) -> dict[int, Any]:
    return {at: cell for at, cell in enumerate(cells) if not is_blank(cell)}


def _column(rows: Sequence[Row], at: int) -> list[Any]:
    return [cells[at] for _, cells in rows if at < len(cells) and not is_blank(cells[at])]


def _starts_with_phrase(cells: Sequence[Any]) -> bool:
    return " " in str(next(iter(_filled(cells).values()), "")).strip()


def _is_in_one_case(cells: Sequence[Any]) -> bool:
    """Headings all start with a capital, or none does. An abbreviation such as ID goes with either."""
    texts = [text for cell in cells if (text := str(cell).strip())[:1].isalpha() and not text.isupper()]
    return len({text[0].isupper() for text in texts}) < 2


def _differs(heading: str, values: Sequence[Any]) -> bool:
    """Whether it is unlike every value below it: they are prose or numbers, or start in the other case."""
    return bool(values) and not any(
        _reads_like_headings([value]) and value[0].isupper() == heading[0].isupper() for value in values
    )


def _reads_like_headings(cells: Sequence[Any]) -> bool:
    return all(
        isinstance(cell, str) and len(cell) <= _LONGEST_HEADING and not _PROSE_OR_VALUE.search(cell) for cell in cells
    )


def _count_usual(row: Row, below: Sequence[Row], could_be_data: bool) -> int:
    """Such a word is a value, like the kind "question", if it comes again in its column or is one among labels."""
    _, cells = row
    usual = [
        at
        for at, cell in enumerate(cells)
        if isinstance(cell, str)
        and len(cell) <= _LONGEST_HEADING
        and fold(cell) in USUAL_HEADINGS
        and not any(others[at : at + 1] == [cell] and others != cells for _, others in below)
    ]
    if could_be_data and len(usual) == 1:
        return int(_differs(cells[usual[0]], _column(below, usual[0])))
    return len(usual)
