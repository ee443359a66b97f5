"""Tells one answer from another without keeping its words, which the rules never see."""

import re
import zlib
from typing import Any

from msgspec import Struct

from tiebreak.gate.statistics.units import input_key, without_spaces
from tiebreak.messages import answer_text, last_reply

BLANK = "blank"

_ANSWER_FIELDS = ("answer", "output", "response", "reply", "generation", "text", "content", "result", "message")
_BESIDE_AN_ANSWER = re.compile(
    r"(^|_)(id|inputs?|question|query|sources?|citations?|context|documents?|docs|metadata|usage|tokens|cost|latency"
    r"|time|timestamp|model|error)$"
)
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|\w+")  # Chinese and Japanese leave no space between words
_NEVER_THE_SAME = re.compile(r"\b(?=\w*\d)[0-9a-f]{8}(?:-?[0-9a-f]{4}){2,}\b|\d\d:\d\d:\d\d[.,]\d+")  # IDs, times
_LONGEST_READ = 20_000
_MANY_WORDS, _WORDS_SAMPLED, _SHORTEST_ECHO = 12, 64, 4


class AnswerDigest(Struct, frozen=True):
    answer: str
    """See `answer_key`."""
    words: str
    """A sample of its words, as bits, without what it repeats from the inputs."""
    echoes: bool


def describe(outputs: Any, inputs: Any = None) -> AnswerDigest:
    own = text = _text(outputs)
    for value in inputs.values() if isinstance(inputs, dict) else ():
        if isinstance(value, str) and _SHORTEST_ECHO <= len(value) <= len(own):
            own = own.replace(value.casefold(), " ")
    words = {zlib.crc32(word.encode(errors="replace")) for word in set(_WORD.findall(own))}
    bits = sum({1 << (word % 256) for word in sorted(words)[:_WORDS_SAMPLED]})
    return AnswerDigest(_key(text), f"{bits:x}", own != text)


def is_long(words: str) -> bool:
    """Short answers, such as labels and figures, are rightly alike."""
    return int(words or "0", 16).bit_count() >= _MANY_WORDS


def answer_key(outputs: Any) -> str:
    """Equal for answers that differ only in case, white space, a closing mark, or an ID or time inside them."""
    return _key(_text(outputs))


def likeness(one: str, other: str) -> float:
    """Return about what share of their words two samples have in common."""
    first, second = int(one or "0", 16), int(other or "0", 16)
    return (first & second).bit_count() / (first | second).bit_count() if first | second else float(bool(one))


def _text(outputs: Any) -> str:
    """Fields beside the answer, such as its sources, would make every answer look different."""
    if isinstance(outputs, dict) and len(outputs) > 1 and not outputs.get("tool_calls"):
        named = next(({name: outputs[name]} for name in _ANSWER_FIELDS if name in outputs), None)
        rest = {name: value for name, value in outputs.items() if not _BESIDE_AN_ANSWER.search(name.lower())}
        outputs = outputs if last_reply(outputs) else named or rest or outputs
    return answer_text(outputs)[:_LONGEST_READ].casefold()


def _key(text: str) -> str:
    if not without_spaces(text).strip(".…-"):
        return BLANK
    return input_key(_NEVER_THE_SAME.sub("", text).strip().rstrip(".!。"))
