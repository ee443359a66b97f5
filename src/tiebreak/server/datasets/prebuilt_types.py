"""The message and tool types that a schema may name by `$ref`: OpenAI's chat formats."""

from typing import Any

_TEXT = {"type": "string"}

_TOOL_CALL = {
    "type": "object",
    "required": ["function"],
    "properties": {
        "id": {"type": ["string", "null"]},
        "type": {"const": "function"},
        "function": {
            "type": "object",
            "required": ["name", "arguments"],
            "properties": {"name": _TEXT, "arguments": _TEXT},
        },
    },
}

_MESSAGE = {
    "type": "object",
    "required": ["role"],
    "properties": {
        "role": {"enum": ["system", "developer", "user", "assistant", "tool", "function"]},
        "content": {
            "type": ["string", "array", "null"],
            "items": {"type": "object", "required": ["type"], "properties": {"type": _TEXT}},
        },
        "name": {"type": ["string", "null"]},
        "tool_call_id": _TEXT,
        "tool_calls": {"type": ["array", "null"], "items": _TOOL_CALL},
    },
    "if": {"properties": {"role": {"const": "assistant"}}},  # which may only call tools
    "else": {"required": ["content"]},
}

_TOOL = {
    "type": "object",
    "required": ["type"],
    "properties": {
        "type": _TEXT,
        "function": {
            "type": "object",
            "required": ["name"],
            "properties": {
                "name": _TEXT,
                "description": {"type": ["string", "null"]},
                "parameters": {"type": "object"},
                "strict": {"type": ["boolean", "null"]},
            },
        },
    },
    "if": {"properties": {"type": {"const": "function"}}},  # a provider's built-in tool has only a type
    "then": {"required": ["function"]},
}


def prebuilt_type(url: str) -> dict[str, Any] | None:
    """Recognise a type by its path, since each LangSmith region and installation serves it from its own host."""
    _, found, name = url.rpartition("/public/schemas/v1/")
    return {"message.json": _MESSAGE, "tooldef.json": _TOOL}.get(name) if found else None
