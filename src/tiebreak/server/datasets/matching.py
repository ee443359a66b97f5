"""Matching JSON against a subset of it, and text against a pattern."""

import re
from functools import lru_cache
from typing import Any

from tiebreak.server.core.errors import Invalid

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


def is_like(text: str, pattern: str) -> bool:
    """SQL's LIKE, ignoring case: `%` is any text, `_` is any one character, and a backslash escapes either."""
    return _like_expression(pattern).fullmatch(text) is not None


@lru_cache(maxsize=256)
def _like_expression(pattern: str) -> re.Pattern[str]:
    pieces = [""]
    for token in re.findall(r"\\[\\%_]|.", pattern, re.DOTALL):
        if token == "%":
            pieces.append("")
        else:
            pieces[-1] += "." if token == "_" else re.escape(token[-1])
    # Atomic groups take each piece at its first fit, so that many wildcards cannot make matching exponential.
    middle = "".join(f"(?>.*?{piece})" for piece in pieces[1:-1])
    return re.compile(pieces[0] + middle + (f".*{pieces[-1]}" if len(pieces) > 1 else ""), re.DOTALL | re.IGNORECASE)
