"""Matching JSON against a subset of it."""

from typing import Any

from tiebreak.server.errors import Invalid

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
