"""One message, in any of its shapes."""

import re
from typing import Any

from msgspec.structs import replace

from tiebreak.messages import tools
from tiebreak.messages.blocks import read_block, read_content, read_media
from tiebreak.messages.parts import Message, Part, unknown
from tiebreak.messages.values import Fields, fields_of, first, is_empty, items_of, kind_of, plain, string

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    **dict.fromkeys(("ai", "model", "chatbot", "model_output"), "assistant"),
    **{"human": "user", "user_input": "user", "system_input": "system", "function": "tool"},
}
_CONTENT = ("content", "parts", "blocks")
_BODY = {*_CONTENT, *tools.CALL_FIELDS, "refusal", "audio"}
READ_FIELDS = {*_BODY, "additional_kwargs", "incomplete_content"}
MESSAGE_FIELDS = {"role", "type", *_BODY}

_STOP_FIELDS = ("finish_reason", "finishReason", "stop_reason", "stopReason")
_STOPPED_FOR_A_TOOL = re.compile(r"tool.?(call|use)|function.?call", re.IGNORECASE)
_ABOUT_TOOLS = re.compile(r"tool|function|(^|_)(action|call|invocation)s?$", re.IGNORECASE)
_NOT_CALLS = {"tools", "functions", "tool_choice", "toolChoice", "tool_outputs", "tool_usage", "toolResults"}
_NOT_CALLS |= {"staticToolResults", "dynamicToolResults"}
_REQUEST_ROLES = {"system-prompt": "system", "user-prompt": "user", "retry-prompt": "user", "retry-feedback": "user"}


def unwrapped(value: Any) -> Fields:
    """Take a message out of LangChain's envelopes, or out of a pair of role and content."""
    value = plain(value)
    if isinstance(value, list):
        is_pair = len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES and value[0] != "model"
        return {"role": value[0], "content": value[1]} if is_pair and isinstance(value[1], str | list) else {}
    fields = fields_of(value)
    if "lc" in fields and isinstance(inner := fields.get("kwargs"), dict):
        name = str((items_of(fields.get("id")) or [""])[-1])
        kind = name if name.endswith("MessageChunk") else name.removesuffix("Message").lower()
        return {"type": kind, "content": "", **inner} if name.endswith(("Message", "MessageChunk")) else inner
    if "data" in fields and "content" not in fields and "content" in (inner := fields_of(fields["data"])):
        is_message = _role_of_type(kind_of(fields)) or kind_of(fields) in ("chat", "ChatMessageChunk")
        return {"type": fields["type"], **inner} if is_message and "type" in fields else fields
    return fields


def read_message(value: Any) -> Message | None:
    """Return None for a value that is not one message."""
    fields = unwrapped(value)
    if not fields.keys() & _BODY or not (role := _role(fields)):
        return None
    content = first(fields, *_CONTENT)
    name, call_id = string(fields, "name", "tool_name"), string(fields, "tool_call_id")
    parts = read_content(content)
    if role == "tool" and not any(part.kind == "result" for part in parts):
        return Message(role, [replace(tools.read_result(fields), value=content, id=call_id)], name, call_id)
    for source in (fields, fields_of(fields.get("additional_kwargs"))):
        parts += _beside_content(source, parts) if role != "user" else ()
    return with_stop_reason(Message(role, parts, name, call_id), fields, fields_of(fields.get("response_metadata")))


def read_request(fields: Fields) -> list[Message] | None:
    """pydantic-ai puts all that goes to the model in one request, where other shapes have a message for each part."""
    if fields.get("kind") != "request" or not isinstance(fields.get("parts"), list):
        return None
    messages = []
    for part in map(fields_of, fields["parts"]):
        if role := _REQUEST_ROLES.get(kind_of(part)):
            messages.append(Message(role, read_content(part.get("content"))))
        elif results := tools.tool_parts(part):
            messages.append(Message("tool", results, results[0].name, results[0].id))
    return messages


def with_stop_reason(message: Message, *sources: Fields) -> Message:
    """A reply that says it stopped to call a tool, and shows no call, has lost something."""
    for source in sources:
        reason = str(first(source, *_STOP_FIELDS) or "")
        if _STOPPED_FOR_A_TOOL.search(reason) and not message.having("call", "unknown"):
            lost = unknown({"finish_reason": reason}, f"a reply that ends with {reason[:40]!r} and shows no tool call")
            return replace(message, parts=[*message.parts, lost])
    return message


def unread_fields(fields: Fields) -> list[Part]:
    """Fields that are not known, and whose names say that they may hold calls."""
    return [
        unknown({key: value}, f"the field {str(key)[:40]!r}")
        for key, value in fields.items()
        if isinstance(value, list | dict)
        and value
        and key not in READ_FIELDS
        and key not in _NOT_CALLS
        and _ABOUT_TOOLS.search(str(key))
        and not str(key).startswith("__")  # LangChain's own records about the calls that it shows
    ]


def _role(fields: Fields) -> str | None:
    if role := string(fields, "role"):
        is_content = isinstance(first(fields, *_CONTENT), str | list | None)
        return _ROLES.get(role.lower(), role if is_content else None)
    if fields.get("kind") == "response" and "parts" in fields:  # pydantic-ai
        return "assistant"
    if role := _role_of_type(string(fields, "type")) or "":
        return role
    # Vercel's results, and the messages of Claude's agent SDK, have no role.
    is_reply = isinstance(fields.get("content"), list) and fields.keys() & {*_STOP_FIELDS, "parent_tool_use_id"}
    return "assistant" if is_reply else None


def _role_of_type(kind: str) -> str | None:
    return None if kind == "model" else _ROLES.get(kind.removesuffix("MessageChunk").lower())


def _beside_content(fields: Fields, known: list[Part]) -> list[Part]:
    parts = []
    if refusal := string(fields, "refusal"):
        parts.append(Part("refusal", refusal))
    if audio := fields_of(fields.get("audio")):
        parts += [replace(part, name="audio") if part.kind == "media" else part for part in read_media(audio)]
    parts += read_content(fields.get("tool_outputs"))  # where LangChain once kept OpenAI's built-in calls
    for block in items_of(fields.get("incomplete_content")):
        parts += [part for part in read_block(block) if part.kind == "call"]
    if any(not is_empty(fields.get(key)) for key in fields.keys() & tools.CALL_FIELDS):
        parts += tools.calls_in_fields(fields, [*known, *parts])
    return parts + unread_fields(fields)
