"""JSON Lines, a JSON list of objects, or such a list under one key."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from tiebreak.files.table import Record, Table, UnreadableFile, collect, count_named

_DECODER = json.JSONDecoder(parse_constant=str)
_NEXT_VALUE = re.compile(r"[^\s\ufeff]")


def read_json(text: str, wanted: Collection[str]) -> Table:
    items = collect(_values(text))
    if len(items) == 1 and (listed := _list_in(items[0][1], wanted)) is not None:
        items = collect((f"Item {number}", item) for number, item in enumerate(listed, 1))
    for origin, item in items:
        if not isinstance(item, dict):
            raise UnreadableFile(f'{origin} must be a JSON object such as {{"question": "…"}}.')
    columns = dict.fromkeys(key for _, item in items for key in item)
    return Table(list(columns), [Record(*each) for each in items], is_grid=False)


def _values(text: str) -> Iterator[tuple[str, Any]]:
    line, counted, end = 1, 0, 0
    while following := _NEXT_VALUE.search(text, end):
        line += text.count("\n", counted, following.start())
        counted = following.start()
        try:
            value, end = _DECODER.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            place = f"column {error.colno}" if error.lineno == line else f"line {error.lineno}, column {error.colno}"
            problem = error.msg.removesuffix(" at")
            raise UnreadableFile(f"Line {line} does not start valid JSON: {problem} at {place}.") from error
        except (RecursionError, ValueError) as error:
            raise UnreadableFile(f"Line {line} holds JSON that is too deep, or a number that is too long.") from error
        yield f"Line {line}", value


def _list_in(whole: Any, wanted: Collection[str]) -> list[Any] | None:
    if isinstance(whole, list):
        return whole
    if not isinstance(whole, dict) or count_named(whole, [*wanted, "inputs"]):
        return None
    lists = [value for value in whole.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    return lists[0] if len(lists) == 1 else None
