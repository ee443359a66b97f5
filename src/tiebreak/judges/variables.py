"""The values that a judge's variables stand for, where a rule and a comparison must agree on them."""

from collections.abc import Iterable
from typing import Any

from tiebreak.judges import material
from tiebreak.judges.trajectory import summarize_trajectory
from tiebreak.messages import Message, find_chat, structured


def step_into(value: Any, step: str) -> Any:
    """Follow one part of a path such as `output.messages.0`, or raise KeyError."""
    try:
        return value[int(step)] if isinstance(value, list) else value[step]
    except (IndexError, TypeError, ValueError):
        raise KeyError(step) from None


def trajectory_of(runs: Iterable[Any]) -> str:
    return "\n\n".join(filter(None, map(summarize_trajectory, runs))) or "No tools were called."


def transcribed(message: Message) -> dict[str, str]:
    """One entry of a `conversation`."""
    lines = []
    for part in message.parts:
        if part.kind not in ("thinking", "image"):
            value = structured(part.value) if part.kind in ("call", "result") else part.value
            lines.append(f"{part.name if part.kind == 'call' else ''} {material.as_text(value)}".lstrip())
    return {"role": message.role, "content": "\n".join(lines)}


def whole_conversation(inputs: Any, outputs: Any) -> list[dict[str, str]]:
    """In a comparison one run holds the whole thread: the example's history, and any turns of a simulated user."""
    asked, answered = _said(inputs, "user"), _said(outputs, "assistant")
    repeats_history = answered[: len(asked)] == asked or not find_chat(inputs, request=True)
    return answered if repeats_history and any(each["role"] == "user" for each in answered) else asked + answered


def _said(value: Any, role: str) -> list[dict[str, str]]:
    if chat := find_chat(value, request=True):
        return [transcribed(message) for message in chat.messages if message.role != "system"]
    return [{"role": role, "content": material.as_text(*material.unwrapped(value)).lstrip()}] if value else []
