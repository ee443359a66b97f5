"""Finds chat messages and retrieved documents in users' JSON, in OpenAI's, Anthropic's and LangChain's shapes."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tiebreak import jsoncodec
from tiebreak.server.core.web.values import parsed, pretty

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool", "chat": "user"}
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool", "function", "AIMessageChunk")
_MESSAGE_FIELDS = ("messages", "choices", "generations", "message", "input", "output", "outputs")
_BESIDE_A_CHOICE = {"index", "finish_reason", "text", "generation_info"}
_DOCUMENT_FIELDS = ("documents", "output", "outputs", "docs", "context")
_INLINE_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,[\w+/=]+", re.ASCII)
_LARGEST_INLINE_IMAGE = 2_000_000


class Part(NamedTuple):
    kind: str
    """text, thinking, call, result, image, link or data."""
    value: Any
    name: str = ""
    id: str = ""


class Message(NamedTuple):
    role: str
    parts: list[Part]
    note: str = ""


class Document(NamedTuple):
    text: str
    metadata: Any


@dataclass
class Reading:
    messages: list[Message] = field(default_factory=list)
    documents: list[Document] = field(default_factory=list)
    rest: dict[str, Any] = field(default_factory=dict)
    """The fields beside them."""


def read(value: Any) -> Reading | None:
    """Return None for a value that holds neither messages nor documents."""
    value = parsed(value)
    if found := _messages(value):
        return Reading(messages=found)
    if documents := _documents(value):
        return Reading(documents=documents)
    if not isinstance(value, dict):
        return None
    for name in _MESSAGE_FIELDS:
        if found := _messages(value.get(name)):
            rest = _without(value, name)
            for system in ("system", "instructions"):
                if name in ("messages", "input") and rest.get(system):
                    found.insert(0, Message("system", _parts(rest.pop(system))))
            return Reading(messages=found, rest=rest)
    for name in _DOCUMENT_FIELDS:
        if documents := _documents(value.get(name)):
            return Reading(documents=documents, rest=_without(value, name))
    return None


def exchange(inputs: Any, outputs: Any) -> Reading:
    """What one turn added to a conversation, without the history that it was sent or that it gave back."""
    added = []
    for value, role, before in ((inputs, "user", ("assistant", "system")), (outputs, "assistant", ("user",))):
        if (reading := read(value)) and (found := reading.messages):
            start = max((at + 1 for at, message in enumerate(found) if message.role in before), default=0)
            added += found[start:] or found[-1:]
        elif value:
            only = next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else value
            added.append(Message(role, [Part("text", only) if isinstance(only, str) else Part("data", value)]))
    return Reading(added)


def preview(value: Any, length: int = 160) -> str:
    """One line for a table's cell: the last message, the only field, or the fields in a row."""
    value = parsed(value)
    reading = read(value)
    if reading and reading.messages:
        value = " ".join(f"{part.name} {_line(part.value, length)}" for part in reading.messages[-1].parts[:5])
    elif reading:
        value = reading.documents[0].text
    elif isinstance(value, dict) and len(value) == 1:
        (value,) = value.values()
    if isinstance(value, dict):
        value = " · ".join(f"{key}: {_line(item, length)}" for key, item in list(value.items())[:8])
    text = "" if value is None else " ".join(_line(value, length * 2).split())
    return text if len(text) <= length else text[:length] + "…"


def structured(text: Any) -> Any:
    """The object or list that a string spells out, as tools' arguments and structured answers do; else the string."""
    if isinstance(text, str) and len(text) < 100_000 and text.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return jsoncodec.loads(text)
    return text


def _line(value: Any, length: int) -> str:
    if isinstance(value, list):
        value = value[:length]
    return (value if isinstance(value, str) else pretty(value, None))[:length]


def _without(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    return {key: item for key, item in fields.items() if key not in names}


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _messages(value: Any) -> list[Message]:
    items = value if isinstance(value, list) else [value]
    if len(items) == 1 and isinstance(items[0], list) and not _message(items[0]):  # LangChain's batch of one
        items = items[0]
    found = []
    for item in items:
        if (message := _message(item)) is None:
            return []
        found.append(message)
    return found


def _message(item: Any) -> Message | None:
    if isinstance(item, list) and len(item) == 2 and item[0] in (*_LANGCHAIN_TYPES, "user", "assistant"):
        item = {"role": item[0], "content": item[1]}
    if not isinstance(item, dict):
        return None
    if isinstance(item.get("message"), dict) and (len(item) == 1 or item.keys() & _BESIDE_A_CHOICE):
        item = item["message"]
    if "lc" in item and isinstance(item.get("id"), list) and item["id"] and isinstance(item.get("kwargs"), dict):
        kind = str(item["id"][-1])
        if kind.endswith(("Generation", "GenerationChunk")):
            return _message(_object(item["kwargs"].get("message")))
        if "Message" not in kind:
            return None
        item = {"role": kind.partition("Message")[0].lower()} | item["kwargs"]
    elif item.get("type") in _LANGCHAIN_TYPES:
        item = {"role": item["type"].removesuffix("MessageChunk").lower()} | (_object(item.get("data")) or item)
    elif item.get("type") in ("function_call", "reasoning"):  # items of OpenAI's Responses API
        return Message("assistant", [_part(item)])
    elif item.get("type") == "function_call_output":
        return Message("tool", _parts(item.get("output")), str(item.get("call_id") or ""))
    if not isinstance(role := item.get("role"), str) or not item.keys() & {"content", "tool_calls", "parts"}:
        return None
    parts = _parts(item.get("content", item.get("parts"))) + _parts(item.get("refusal"))
    calls = item.get("tool_calls") or _object(item.get("additional_kwargs")).get("tool_calls")
    shown = {part.id for part in parts if part.kind == "call"}  # LangChain repeats Anthropic's blocks
    parts += [call for call in map(_call, calls if isinstance(calls, list) else ()) if call.id not in shown]
    note = " · ".join(str(item[key]) for key in ("name", "tool_call_id") if item.get(key))
    return Message(_ROLES.get(role, role), parts, note)


def _parts(content: Any) -> list[Part]:
    if content is None or content == "":
        return []
    return [_part(block) for block in (content if isinstance(content, list) else [content])]


def _part(block: Any) -> Part:
    if isinstance(block, str):
        return Part("text", block)
    kind = _object(block).get("type")
    if isinstance(_object(block).get("text"), str) and kind in (None, "text", "input_text", "output_text"):
        return Part("text", block["text"])
    if kind in ("thinking", "reasoning"):
        return Part("thinking", block.get(kind) or block.get("text") or block.get("summary") or "")
    if kind in ("tool_use", "server_tool_use", "tool_call", "function_call"):
        return _call(block)
    if kind == "tool_result":
        name = "Tool error" if block.get("is_error") else "Tool result"
        return Part("result", structured(block.get("content")), name, str(block.get("tool_use_id") or ""))
    if kind in ("image", "image_url", "input_image"):
        return _image(block)
    return Part("data", block)


def _call(call: Any) -> Part:
    if not isinstance(call, dict):
        return Part("data", call)
    function = _object(call.get("function")) or call
    arguments: Any = next((function[key] for key in ("arguments", "args", "input") if key in function), {})
    call_id = call.get("call_id") or call.get("id") or ""
    return Part("call", structured(arguments), str(function.get("name") or ""), str(call_id))


def _image(block: dict[str, Any]) -> Part:
    source = _object(block.get("source")) or _object(block.get("image_url")) or block
    address = source.get("url") or source.get("image_url")
    if data := source.get("data") or source.get("base64"):
        address = f"data:{source.get('media_type') or source.get('mime_type')};base64,{data}"
    if isinstance(address, str) and address.startswith(("http://", "https://")):
        return Part("link", address)
    if isinstance(address, str) and len(address) < _LARGEST_INLINE_IMAGE and _INLINE_IMAGE.fullmatch(address):
        return Part("image", address)
    return Part("data", block)


def _documents(value: Any) -> list[Document]:
    found = []
    for item in value if isinstance(value, list) else ():
        fields = _object(_object(item).get("kwargs")) or _object(item)
        if not isinstance(fields.get("page_content"), str):
            return []
        found.append(Document(fields["page_content"], fields.get("metadata")))
    return found
