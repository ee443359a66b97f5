"""One comparison of the filter language, as SQL on a column or as a test of a value in memory."""

import operator
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.core import clock
from tiebreak.server.core.errors import Invalid
from tiebreak.server.core.filter_language import Comparison, Scalar
from tiebreak.server.traces.labels import value_number, value_text

ORDERINGS: dict[str, Callable[[Any, Any], Any]] = {
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}
_LONGEST_PATTERN = 1000
_LONGEST_LIST = 10_000
_DURATION = re.compile(r"(.+?)\s*(ms|s|m|h)?", re.DOTALL)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, None: 1}
_PATTERN_PIECE = re.compile(r"\\?.", re.DOTALL)

Reader = Callable[[Scalar], Any]


def compare(column: sa.ColumnElement[Any], node: Comparison, read: Reader = value_text) -> sa.ColumnElement[bool]:
    """May be null where the column is, which counts as false; negate it with `negated`."""
    name, value = node.operator, node.value
    try:
        if isinstance(value, tuple):
            return column.in_([read(each) for each in listed(node) if each is not None])
        if value is None and name in ("eq", "neq"):
            return column.is_(None) if name == "eq" else column.is_not(None)
        if name in ("eq", "neq"):
            return column == read(value) if name == "eq" else negated(column == read(value))
        if name in ORDERINGS and read is not value_text:
            return ORDERINGS[name](column, read(value))  # type: ignore[no-any-return]
    except (ValueError, OverflowError) as error:
        raise Invalid(f"In the filter, {node.field} {error}.") from None
    if name not in ("like", "notlike") or read is not value_text:
        raise unsupported(node)
    pattern = "".join(piece if piece != "\\" else "\\\\" for piece in _pieces(node))
    matches = column.ilike(pattern, escape="\\")
    return matches if name == "like" else negated(matches)


def negated(condition: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    return sa.Grouping(condition).is_not(True)


def holds(node: Comparison, text: str) -> bool:
    """Test a value that is not in a column."""
    name = node.operator
    if name in ("eq", "neq", "in"):
        return (text in map(value_text, listed(node))) != (name == "neq")
    if name in ("like", "notlike"):
        return _is_like(text.lower(), node) == (name == "like")
    if name not in ORDERINGS:
        raise unsupported(node)
    number, bound = value_number(text), value_number(value_text(node.value))
    return number is not None and bound is not None and bool(ORDERINGS[name](number, bound))


def listed(node: Comparison) -> tuple[Scalar, ...]:
    values = node.value if isinstance(node.value, tuple) else (node.value,)
    if len(values) > _LONGEST_LIST:
        raise Invalid(f"In the filter, the list for {node.field} has more than {_LONGEST_LIST:,} values.")
    return values


def unsupported(node: Comparison) -> Invalid:
    return Invalid(f"In the filter, {node.operator}() does not apply to {node.field}.")


def read_number(value: Scalar) -> float:
    number = value_number(str(int(value) if isinstance(value, bool) else value))
    if number is None:
        raise ValueError(f"takes a number, not {value!r}")
    return number


def read_duration(value: Scalar) -> float:
    """Return microseconds."""
    found = _DURATION.fullmatch(str(value)[:100])
    if found is None or (number := value_number(found[1])) is None:
        raise ValueError(f'takes seconds or a duration such as "500ms", not {value!r}')
    return round(number * _SECONDS[found[2]] * 1e6, 3)


def read_time(value: Scalar) -> datetime:
    try:
        return clock.as_utc(datetime.fromisoformat(str(value)))
    except ValueError:
        raise ValueError(f"takes an ISO 8601 time, not {value!r}") from None


def read_uuid(value: Scalar) -> UUID:
    try:
        return UUID(str(value))
    except ValueError:
        raise ValueError(f"takes a UUID, not {value!r}") from None


def _pieces(node: Comparison) -> list[str]:
    if len(pattern := str(node.value)) > _LONGEST_PATTERN:
        raise Invalid(f"In the filter, the pattern for {node.field} is longer than {_LONGEST_PATTERN:,} characters.")
    return _PATTERN_PIECE.findall(pattern)


def _is_like(text: str, node: Comparison) -> bool:
    stretches = [""]
    for piece in _pieces(node):
        if piece == "%":
            stretches.append("")
        else:
            stretches[-1] += "." if piece == "_" else re.escape(piece[-1].lower())
    # Atomic groups keep a pattern with many % from backtracking without end.
    middle = "".join(f"(?>.*?{stretch})" for stretch in stretches[1:-1])
    ending = f".*{stretches[-1]}" if len(stretches) > 1 else ""
    return re.fullmatch(stretches[0] + middle + ending, text, re.DOTALL) is not None
