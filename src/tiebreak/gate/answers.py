"""Tells one answer from another without keeping its words, which the rules never see."""

import re
import zlib
from typing import Any

from tiebreak.gate.units import input_key, without_spaces
from tiebreak.messages import answer_text

BLANK = "blank"

_ANSWER_FIELDS = ("answer", "output", "response", "reply", "text", "content", "result", "message")
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|\w+")  # Chinese and Japanese leave no space between words
_NEVER_THE_SAME = re.compile(r"\b(?=\w*\d)[0-9a-f]{8}(?:-?[0-9a-f]{4}){2,}\b|\d\d:\d\d:\d\d[.,]\d+")  # IDs, times
_LONGEST_READ = 20_000
_FEWEST_WORDS, _WORDS_SAMPLED = 12, 64


def describe(outputs: Any) -> tuple[str, str]:
    """Return the answer's key, and a sample of its words as bits. A short answer has no sample."""
    text = _text(outputs)
    words = {zlib.crc32(word.encode(errors="replace")) for word in set(_WORD.findall(text))}
    bits = sum({1 << (word % 256) for word in sorted(words)[:_WORDS_SAMPLED]})
    return _key(text), f"{bits:x}" if len(words) >= _FEWEST_WORDS else ""


def answer_key(outputs: Any) -> str:
    """Equal for answers that differ only in case, white space, a closing mark, or an ID or time inside them."""
    return _key(_text(outputs))


def likeness(one: str, other: str) -> float:
    """Return about what share of their words two samples have in common."""
    first, second = int(one or "0", 16), int(other or "0", 16)
    return (first & second).bit_count() / max(1, (first | second).bit_count())


def _text(outputs: Any) -> str:
    """Fields beside the answer, such as its sources, would make every answer look different."""
    if isinstance(outputs, dict) and len(outputs) > 1 and not outputs.get("tool_calls"):
        outputs = next(
            ({name: outputs[name]} for name in _ANSWER_FIELDS if isinstance(outputs.get(name), str)), outputs
        )
    return answer_text(outputs)[:_LONGEST_READ].casefold()


def _key(text: str) -> str:
    if not without_spaces(text).strip(".…-"):
        return BLANK
    return input_key(_NEVER_THE_SAME.sub("", text).strip().rstrip(".!。"))
