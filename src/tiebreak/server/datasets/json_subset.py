"""Matching JSON against a subset of it."""

from typing import Any

from tiebreak.server.errors import Invalid
from tiebreak.server.http.bodies import parse_json

_DEEPEST = 100


def contains(whole: Any, part: Any, depth: int = 0) -> bool:
    """Whether `part` is within `whole`: objects key by key, lists item by item in any order, the rest by equality."""
    if depth > _DEEPEST:
        raise Invalid(f"The JSON to match is nested more than {_DEEPEST} levels deep.")
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(
            key in whole and contains(whole[key], part[key], depth + 1) for key in part
        )
    if isinstance(part, list):
        return isinstance(whole, list) and all(any(contains(each, item, depth + 1) for each in whole) for item in part)
    return bool(whole == part) and isinstance(whole, bool) == isinstance(part, bool)


def json_object(text: str | bytes, what: str) -> dict[str, Any]:
    if not isinstance(value := parse_json(text, what), dict):
        raise Invalid(f"{what} must be a JSON object.")
    return value
