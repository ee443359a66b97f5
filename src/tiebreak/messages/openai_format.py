"""Writes messages in the format of OpenAI's chat API, which datasets and fine-tuning files use."""

import json
from collections import defaultdict, deque
from typing import Any

from msgspec.structs import replace

from tiebreak.messages.blocks import read_content
from tiebreak.messages.parts import Message, Part, UnknownShape
from tiebreak.messages.values import fields_of, kind_of

Json = dict[str, Any]


def openai_messages(messages: list[Message]) -> list[Json]:
    """Each tool result becomes a message of its own. Thoughts are left out, and unknown blocks are kept as they are."""
    written: list[Json] = []
    unanswered: dict[str, deque[str]] = defaultdict(deque)
    for message in messages:
        if message.role == "other" or (message.bare and message.having("unknown")):
            raise UnknownShape(f"A message needs a role and content, unlike {str(message.parts[-1].value)[:80]}.")
        waiting: list[Part] = []
        for part in message.parts:
            if part.kind == "call" and not part.id and not _is_legacy(part):  # Gemini ties a result by its name
                part = replace(part, id=f"call_{len(written)}_{len(waiting)}")
                unanswered[part.name].append(part.id)
            if part.kind == "result":
                if any(each.kind == "call" for each in waiting):
                    written.append(_message(message, waiting))
                    waiting = []
                ids = unanswered[part.name] or unanswered["code_execution"]
                written.append(_result(message, part, part.id or (ids.popleft() if ids else "")))
            elif part.kind != "thinking" and not (part.kind == "note" and message.bare):
                waiting.append(part)
        if waiting or not (message.bare or message.having("result")):
            written.append(_message(message, waiting))
    return written


def _message(message: Message, parts: list[Part]) -> Json:
    written: Json = {"role": message.role} | ({"name": message.name} if message.name else {})
    content = []
    for part in parts:
        if _is_legacy(part):
            written["function_call"] = {"name": part.name, "arguments": _as_text(part.value)}
        elif part.kind == "call":
            written.setdefault("tool_calls", []).append(_call(part))
        elif part.kind == "refusal":
            written["refusal"] = part.value
        elif part.kind == "media" and part.name == "audio":
            written["audio"] = part.value
        elif not (part.kind == "text" and part.value == fields_of(written.get("audio")).get("transcript")):
            content.append(part)
    return {"role": message.role, "content": _content(content)} | written


def _is_legacy(part: Part) -> bool:
    return part.kind == "call" and fields_of(part.block).keys() == {"name", "arguments"} and isinstance(part.value, str)


def _call(part: Part) -> Json:
    if kind_of(fields_of(part.block)) in ("custom", "custom_tool_call"):
        return {"type": "custom", "id": part.id, "custom": {"name": part.name, "input": _as_text(part.value)}}
    return {"type": "function", "id": part.id, "function": {"name": part.name, "arguments": _as_text(part.value)}}


def _result(message: Message, part: Part, call_id: str) -> Json:
    parts = read_content(part.value)
    is_data = any(each.kind not in ("text", "image", "media") for each in parts) or isinstance(part.value, dict)
    is_legacy = fields_of(part.block).get("role") == "function" or kind_of(fields_of(part.block)) == "function"
    written = {
        "role": "function" if is_legacy else "tool",
        "content": _as_text(part.value) if is_data else _content(parts),
    }
    name = message.name if message.role == "tool" else ""
    return written | ({"name": name} if name else {}) | ({"tool_call_id": call_id} if call_id else {})


def _content(parts: list[Part]) -> str | list[Any]:
    if all(part.kind == "text" for part in parts):
        return "\n".join(part.value for part in parts)
    return [_block(part) for part in parts]


def _block(part: Part) -> Any:
    if part.kind == "text":
        return {"type": "text", "text": part.value}
    if part.kind == "image" and not fields_of(part.block.get("image_url")):
        return {"type": "image_url", "image_url": {"url": part.value}}
    return part.value if part.block is None else part.block


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
