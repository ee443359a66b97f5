"""The one place where URLs are built."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode


def build(root: str, *segments: object, query: Mapping[str, Any]) -> str:
    """Quote each segment. Parameters that are None, False or empty are left out, and a list repeats its name."""
    path = "".join(f"/{quote(str(segment), safe='', errors='replace')}" for segment in segments if segment != "")
    pairs = [
        (name, each.isoformat() if isinstance(each, datetime) else "true" if each is True else each)
        for name, value in query.items()
        for each in (value if isinstance(value, list | tuple) else [value])
        if each is not None and each is not False and each != ""
    ]
    return (root + path or "/") + (f"?{urlencode(pairs, errors='replace', safe=':,')}" if pairs else "")
