"""What commands share: the store they talk to, and printing that keeps users' text as text."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

    from tiebreak.client.api import Api

COULD_NOT_RUN = 2

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Replace what a terminal would obey or choke on."""
    return _UNPRINTABLE.sub("\ufffd", str(text).replace("\r\n", "\n"))


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def complain(text: str) -> None:
    note(f"error: {text}")


def print_json(value: Any) -> None:
    from tiebreak import jsoncodec

    sys.stdout.buffer.write(jsoncodec.dumps(value) + b"\n")
    sys.stdout.buffer.flush()


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 120)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.table import Column, Table

    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*("" if cell is None else printable(cell) for cell in row))
    console().print(table)


def open_store() -> "Api":
    from tiebreak.client.api import connect

    api = connect()
    note(f"Store: {api.store}")
    return api
