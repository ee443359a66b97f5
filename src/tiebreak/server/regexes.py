"""Users' regular expressions, in bounded time: RE2 never backtracks, and `re` runs in a process that can be ended."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import Any

from tiebreak.time_limits import TimedProcesses

_processes = TimedProcesses(most=2)
_DIFFERS_IN_RE2 = re.compile(r"\\[0-9B]|\{,|[{,]0[0-9]|\[:")
_KNOWS_UNICODE = re.compile(r"\\[wWdDsSb]|\(\?[a-z]*i")
_PART = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]\\])*\]", re.DOTALL)


@lru_cache(maxsize=256)
def linear(pattern: str) -> Any:
    """Compile a pattern in RE2's syntax, or raise ValueError."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        why = error.args[0]
        raise ValueError(why.decode(errors="replace") if isinstance(why, bytes) else why) from None


def is_found(pattern: str, text: str, seconds: float) -> bool:
    """Search with a pattern in Python's syntax, or raise `TimeoutError`. A letter's marks count as `\\w`."""
    is_plain = text.isprintable() and (text.isascii() or not _KNOWS_UNICODE.search(pattern))
    if is_plain and (quick := _alike_in_re2(pattern)):  # saves the trip to the process
        return quick.search(text.encode()) is not None
    return _processes.call(seconds, _search, pattern, text)


@lru_cache(maxsize=256)
def _alike_in_re2(pattern: str) -> Any:
    """Return None unless RE2 gives it the same meaning on plain text."""
    try:
        return linear(pattern) if pattern.isascii() and not _DIFFERS_IN_RE2.search(pattern) else None
    except ValueError:
        return None


def _search(pattern: str, text: str) -> bool:
    return re.search(pattern if text.isascii() else _with_marks(pattern), text) is not None


@lru_cache(maxsize=256)
def _with_marks(pattern: str) -> str:
    """To `re` the vowel signs of Hindi or Thai are no part of a word, so `^\\w+$` would refuse most names."""

    def widened(part: re.Match[str]) -> str:
        if part[0].startswith("["):
            return re.sub(r"\\.", lambda each: _word() if each[0] == r"\w" else each[0], part[0])
        if part[0] not in (r"\w", r"\W", r"\b", r"\B"):
            return part[0]
        word = f"[{_word()}]"
        edge = f"(?<={word})(?!{word})|(?<!{word})(?={word})"
        return {"w": word, "W": f"[^{_word()}]", "b": f"(?:{edge})", "B": f"(?!{edge})"}[part[0][1]]

    return pattern if re.match(r"\(\?[a-z]*a", pattern) else _PART.sub(widened, pattern)  # (?a) asks for ASCII


@cache
def _word() -> str:
    marks = (each for each in map(chr, range(0x20000)) if unicodedata.category(each) in ("Mn", "Mc", "Me", "Pc"))
    return rf"\w{''.join(marks)}\u200c\u200d\w"
