"""Finds the value that a check looks at."""

import reprlib
from collections.abc import Mapping
from typing import Any

from tiebreak import messages
from tiebreak.checks.factory import CannotCheck, Failed

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 120
short = _short.repr


def chosen(outputs: Any, key: str | None) -> Any:
    """Return the value under `key`, or the only value, or else all of `outputs`."""
    if outputs is None or outputs == {}:
        raise Failed("There is no output.")
    if key is not None:
        if not isinstance(outputs, Mapping) or key not in outputs:
            raise Failed(f"The output has no {key!r}: it is {short(outputs)}.")
        return outputs[key]
    if isinstance(outputs, Mapping) and len(outputs) == 1 and not messages.last_reply(outputs):
        return next(iter(outputs.values()))
    return outputs


def answer(outputs: Any, key: str | None) -> Any:
    """As `chosen`, but a chat gives its last reply's text."""
    return messages.answer_of(chosen(outputs, key))


def answer_text(outputs: Any, key: str | None) -> str:
    """Return the answer's words. Those of a structure are its values, a line each, without keys or escapes."""
    return messages.words_in(present(answer(outputs, key)))


def everything_said(outputs: Any, inputs: Any, key: str | None) -> str:
    """As `answer_text`, with a chat's earlier replies and what lies beside it, except what came with the example."""
    return messages.everything_said(present(chosen(outputs, key)), inputs)


def reference(reference_outputs: Any, key: str | None) -> Any:
    try:
        return answer(reference_outputs, key)
    except Failed:
        wanted = "outputs" if key is None else f"output {key!r}"
        raise CannotCheck(f"The example has no reference {wanted} to compare with.") from None


def present(value: Any) -> Any:
    if value is None:
        raise Failed("There is no output.")
    return value
