"""What every file format is read into: named columns, and records that know where they came from."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar

from msgspec import Struct

from tiebreak.errors import TiebreakError

MAX_ROWS = 500_000
"""A file is held in memory, and imported in one transaction."""

Item = TypeVar("Item")
Row = tuple[int, list[Any]]
"""A row's number, and its cells."""


class UnreadableFile(TiebreakError):
    pass


class UnreadableCell(Struct, frozen=True):
    """Stands for a cell with no usable value, which matters only if its column is wanted."""

    problem: str


class Record(Struct, frozen=True):
    origin: str
    """Such as "Line 7"."""
    values: dict[str, Any]


@dataclass(frozen=True)
class Table:
    columns: list[str]
    records: list[Record]
    is_grid: bool
    """Whether it was cells under a header, as opposed to JSON objects."""


@dataclass
class ReadChoices:
    """How a file was read: the choices that a person may need to correct."""

    encoding: str | None = None
    encoding_remark: str | None = None
    """Says that a code page was assumed."""
    delimiter: str | None = None
    sheet: str | None = None
    sheets: list[str] = field(default_factory=list)
    header_row: int | None = None
    first_rows: list[Row] = field(default_factory=list)
    """Those that could be the header."""


def no_header_at(number: int) -> UnreadableFile:
    return UnreadableFile(f"Row {number} cannot be the header, as there is nothing in it.")


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """Return what the spellings of a column's name share: `User_Question ` and `user question` are one."""
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name)).casefold()


def collect(rows: Iterable[Item]) -> list[Item]:
    if len(found := list(islice(rows, MAX_ROWS + 2))) > MAX_ROWS + 1:  # one may be a header
        raise UnreadableFile(f"The file has more than {MAX_ROWS:,} rows. Import it in parts.")
    return found


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def count_named(cells: Iterable[Any], wanted: Collection[str]) -> int:
    return len({fold(cell) for cell in cells if isinstance(cell, str)} & set(map(fold, wanted)))


def grid_table(header: Sequence[Any], rows: Iterable[tuple[str, Sequence[Any]]]) -> Table:
    """Name each row's cells. Columns without a heading are left out, and so is a repeat of the header."""
    names = ["" if is_blank(cell) else str(cell).strip() for cell in header]
    twice = UnreadableCell("the header names it twice. Rename one")
    repeated = {name: twice for name, count in Counter(names).items() if count > 1}
    records = []
    for origin, cells in rows:
        if cells != header or len(names) == 1:
            values = dict(zip(names, cells, strict=False)) | repeated
            values.pop("", None)
            records.append(Record(origin, values))
    return Table([name for name in dict.fromkeys(names) if name], records, is_grid=True)
