"""What every file format is read into: named columns, and records that know where they came from."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from tiebreak.errors import TiebreakError

HEADER_SEARCH_ROWS = 50
MAX_ROWS = 500_000
"""A file is held in memory, and imported in one transaction."""

Row = TypeVar("Row")


class UnreadableFile(TiebreakError):
    pass


class Unreadable(NamedTuple):
    """Stands for a cell with no usable value, which matters only if its column is wanted."""

    problem: str


class Record(NamedTuple):
    origin: str
    """Such as "Line 7"."""
    values: dict[str, Any]


@dataclass(frozen=True)
class Table:
    columns: list[str]
    records: list[Record]
    is_grid: bool
    """Whether it was cells under a header, as opposed to JSON objects."""


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """Return what the spellings of a column's name share: `User_Question ` and `user question` are one."""
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name)).casefold()


def collect(rows: Iterable[Row]) -> list[Row]:
    if len(found := list(islice(rows, MAX_ROWS + 2))) > MAX_ROWS + 1:  # one may be a header
        raise UnreadableFile(f"The file has more than {MAX_ROWS:,} rows. Import it in parts.")
    return found


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def count_named(cells: Iterable[Any], wanted: Collection[str]) -> int:
    return len({fold(cell) for cell in cells if isinstance(cell, str)} & set(map(fold, wanted)))


def find_header(rows: Sequence[Sequence[Any]], wanted: Collection[str]) -> tuple[int, int]:
    """Return which of a file's first rows is the header, below any title, and how many wanted columns it names."""
    filled = [sum(not is_blank(cell) for cell in row) for row in rows]
    named = [count_named(row, wanted) for row in rows]
    if most := max(named, default=0):
        return named.index(most), most
    usual = sorted(filled)[len(filled) // 2] if filled else 0
    return next((index for index, count in enumerate(filled) if count >= usual), 0), 0


def grid_table(header: Sequence[Any], rows: Iterable[tuple[str, Sequence[Any]]]) -> Table:
    """Name each row's cells. Columns without a heading are left out, and so is a repeat of the header."""
    names = ["" if is_blank(cell) else str(cell).strip() for cell in header]
    twice = Unreadable("the header names it twice. Rename one")
    repeated = {name: twice for name, count in Counter(names).items() if count > 1}
    records = []
    for origin, cells in rows:
        if cells != header or len(names) == 1:
            values = dict(zip(names, cells, strict=False)) | repeated
            values.pop("", None)
            records.append(Record(origin, values))
    return Table([name for name in dict.fromkeys(names) if name], records, is_grid=True)
