"""Finds the value that a check looks at."""

import reprlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

from tiebreak.checks.factory import CannotCheck, Failed
from tiebreak.judges.material import as_text
from tiebreak.judges.trajectory import messages_in
from tiebreak.llm.completion import text_of

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 120
short = _short.repr


def answer(outputs: Any, key: str | None) -> Any:
    """Return the value under `key`, or the only value, or else all of `outputs`. A chat gives its last reply's text."""
    if outputs is None or outputs == {}:
        raise Failed("There is no output.")
    value = outputs
    if key is not None:
        if not isinstance(outputs, Mapping) or key not in outputs:
            raise Failed(f"The output has no {key!r}: it is {short(outputs)}.")
        value = outputs[key]
    elif isinstance(outputs, Mapping) and len(outputs) == 1:
        [value] = outputs.values()
    if replies := [message for message in messages_in(value) if message["role"] == "assistant"]:
        return text_of(replies[-1].get("content") or replies[-1].get("refusal"))
    return value


def answer_text(outputs: Any, key: str | None) -> str:
    """Return the answer's words. Those of a structure are its values, a line each, without keys or escapes."""
    value = answer(outputs, key)
    if value is None:
        raise Failed("There is no output.")
    return _words(value)


def everything_said(outputs: Any, inputs: Any, key: str | None) -> str:
    """As `answer_text`, with a chat's earlier replies too, except those that came with the example."""

    def replies(value: Any) -> Counter[str]:
        return Counter(text_of(each.get("content")) for each in messages_in(value) if each["role"] == "assistant")

    last = answer_text(outputs, key)
    earlier = replies(outputs if key is None else outputs[key]) - replies(inputs) - Counter([last])
    return "\n".join([*earlier, last])


def reference(reference_outputs: Any, key: str | None) -> Any:
    try:
        return answer(reference_outputs, key)
    except Failed:
        wanted = "outputs" if key is None else f"output {key!r}"
        raise CannotCheck(f"The example has no reference {wanted} to compare with.") from None


def _words(value: Any) -> str:
    if hasattr(value, "model_dump"):
        value = value.model_dump()
    if isinstance(value, Mapping | list | tuple):
        return "\n".join(map(_words, value.values() if isinstance(value, Mapping) else value))
    return as_text(value)
