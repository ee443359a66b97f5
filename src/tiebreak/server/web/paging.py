"""Which rows of a table the URL asks for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from starlette.datastructures import QueryParams

from tiebreak.server.errors import Invalid

Row = TypeVar("Row")


@dataclass(frozen=True)
class Paging:
    offset: int
    limit: int
    sort: str | None
    descending: bool

    def of(self, rows: Sequence[Row]) -> Sequence[Row]:
        return rows[self.offset : self.offset + self.limit]


def read_paging(query: QueryParams, sorts: Sequence[str], limit: int) -> Paging:
    """Read `offset` and `sort`. The first of `sorts` is the default, and a minus before a name means descending."""
    offset, sort = query.get("offset") or "0", query.get("sort") or next(iter(sorts), "")
    if not (offset.isdecimal() and len(offset) < 10):
        raise Invalid("offset must be a whole number below a billion.")
    names = [each.removeprefix("-") for each in sorts]
    if sort and sort.removeprefix("-") not in names:
        raise Invalid(f"This table cannot be sorted by {sort}. Choose from: {', '.join(names) or 'nothing'}.")
    return Paging(int(offset), limit, sort.removeprefix("-") or None, sort.startswith("-"))
