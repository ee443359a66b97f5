"""An agent's steps, as a judge or a reviewer is shown them."""

import json
from collections.abc import Mapping
from typing import Any

from tiebreak.judges.material import plain
from tiebreak.messages import ToolStep, find_chat, read_trajectory

_MOST_STEPS_SHOWN = 40
_LONGEST_VALUE_SHOWN = 300


def summarize_trajectory(run: Any) -> str | None:
    """Return a numbered list of the tools that a langsmith `Run` called or asked for, or None if it shows none."""
    trajectory = read_trajectory(run)
    calls = [*trajectory.tool_calls, *trajectory.only_asked]
    lines = [f"{number}. {_describe(call)}" for number, call in enumerate(calls, 1)]
    for at in range(len(trajectory.tool_calls), len(lines)):
        lines[at] += " (asked for; the run does not show that it ran)"
    if (hidden := len(lines) - _MOST_STEPS_SHOWN) > 0:
        half = _MOST_STEPS_SHOWN // 2
        names = ", ".join(sorted({call.name for call in calls[half:-half]}))
        lines[half:-half] = [f"… {hidden} more, to {_brief(names)} …"]
    if trajectory.unread:
        lines.append("A part of the run cannot be read, so it may have called tools that are not listed.")
    return "\n".join(lines) or None


def _describe(call: ToolStep) -> str:
    result = call.result
    if isinstance(result, Mapping) and result.keys() == {"output"}:
        result = result["output"]
    if chat := find_chat(result):
        last = chat.messages[-1]
        result = next((part.value for part in last.having("result")), last.text or result)
    outcome = f" failed: {_brief(call.error)}" if call.error else "" if result is None else f" → {_brief(result)}"
    return f"{_brief(call.name)}({_brief(call.arguments or '')}){outcome}"


def _brief(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=plain, skipkeys=True)
    text = " ".join(text[: _LONGEST_VALUE_SHOWN * 4].split())  # one line, so that a result cannot pose as a step
    return text if len(text) <= _LONGEST_VALUE_SHOWN else text[:_LONGEST_VALUE_SHOWN] + "…"
