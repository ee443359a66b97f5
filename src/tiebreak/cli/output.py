"""What commands share: the store they talk to, and their ways of printing."""

import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from tiebreak.terminal import console, note, printable, say

if TYPE_CHECKING:
    from tiebreak.client.api import Api

__all__ = [
    "COULD_NOT_RUN",
    "complain",
    "console",
    "minute",
    "note",
    "open_store",
    "print_json",
    "print_table",
    "printable",
    "say",
]

COULD_NOT_RUN = 2


def complain(text: str) -> None:
    note(f"error: {text}")


def minute(moment: str) -> str:
    """Shorten a time in ISO format."""
    return moment[:16].replace("T", " ")


def print_json(value: Any) -> None:
    from tiebreak import jsoncodec

    sys.stdout.buffer.write(jsoncodec.dumps(value) + b"\n")
    sys.stdout.buffer.flush()


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.table import Column, Table

    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*("" if cell is None else printable(cell) for cell in row))
    console().print(table)


def open_store(for_evidence: bool = False) -> "Api":
    from tiebreak.client.api import connect

    api = connect(for_evidence=for_evidence)
    _name_once(api.store)
    return api


@cache
def _name_once(store: str) -> None:
    note(f"Store: {store}")
