"""Matching JSON against a subset of it."""

from typing import Any


def contains(whole: Any, part: Any) -> bool:
    """Whether `part` is within `whole`: objects key by key, lists item by item in any order, the rest by equality."""
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(key in whole and contains(whole[key], part[key]) for key in part)
    if isinstance(part, list):
        return isinstance(whole, list) and all(any(contains(each, item) for each in whole) for item in part)
    return bool(whole == part) and isinstance(whole, bool) == isinstance(part, bool)
