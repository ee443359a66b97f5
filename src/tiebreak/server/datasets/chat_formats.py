"""Messages and tools, as LangChain, Anthropic and OpenAI's two APIs trace them, in OpenAI's chat format."""

import json
from typing import Any

from tiebreak.templates.calls import openai_tool
from tiebreak.templates.messages import plain_message
from tiebreak.templates.nodes import arguments, class_name

Json = dict[str, Any]

_CLASS_ROLES = {"Human": "user", "AI": "assistant", "System": "system", "Tool": "tool", "Function": "function"}
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")


def openai_messages(value: Any) -> list[Json]:
    """Convert a message or a list of them. One with tool results becomes several."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list) and not _is_pair(value[0]):
        value = value[0]  # LangChain traces a batch of one conversation
    messages: list[Json] = []
    for item in value if isinstance(value, list) else [value]:
        is_call = isinstance(item, dict) and item.get("type") == "function_call"
        if is_call and messages and messages[-1]["role"] == "assistant":  # the Responses API lists calls singly
            messages[-1].setdefault("tool_calls", []).extend(_converted(item)[0]["tool_calls"])
        else:
            messages += _converted(item)
    return messages


def openai_tools(value: Any) -> list[Json]:
    return [_tool(tool) for tool in (value if isinstance(value, list) else [value])]


def take_conversation(inputs: Json) -> list[Json] | None:
    """Remove the conversation from a traced model call's inputs and return it, system prompt first."""
    if (key := next((key for key in ("messages", "input") if inputs.get(key)), None)) is None:
        return None
    prompts = [inputs.pop(name) for name in ("system", "instructions") if inputs.get(name)]
    return openai_messages([{"role": "system", "content": each} for each in prompts]) + openai_messages(inputs.pop(key))


def take_reply(outputs: Json) -> list[Json] | None:
    """Remove the model's reply from a traced model call's outputs and return it."""
    if outputs.get("choices"):
        return openai_messages(outputs.pop("choices")[0]["message"])
    if outputs.get("generations"):
        first = outputs.pop("generations")[0]
        first = first[0] if isinstance(first, list) else first
        return openai_messages(first.get("message") or {"role": "assistant", "content": first["text"]})
    if "content" in outputs and outputs.get("role", outputs.get("type")) in ("assistant", "ai"):
        fields = [name for name in ("role", "type", "content", "tool_calls") if name in outputs]
        return openai_messages({name: outputs.pop(name) for name in fields})
    if (key := next((key for key in ("message", "output", "messages") if outputs.get(key)), None)) is None:
        return None
    reply = outputs.pop(key)
    return openai_messages({"role": "assistant", "content": reply} if isinstance(reply, str) else reply)[-1:]


def _is_pair(value: list[Any]) -> bool:
    return len(value) == 2 and isinstance(value[0], str)


def _converted(item: Any) -> list[Json]:
    if isinstance(item, dict):
        kind = item.get("type")
        if kind in _THOUGHTS:
            return []
        if kind == "function_call":
            call = _call(item["call_id"], item["name"], item["arguments"])
            return [{"role": "assistant", "content": "", "tool_calls": [call]}]
        if kind == "function_call_output":
            return [{"role": "tool", "content": _content(item["output"]), "tool_call_id": item["call_id"]}]
        item = _unwrapped(item)
    message = plain_message(item)
    if isinstance(item, dict):
        message |= {key: item[key] for key in ("refusal", "function_call", "audio") if item.get(key)}
    if isinstance(message["content"], str):
        return [message]
    results, parts = [], []
    for block in message["content"]:
        kind = block.get("type") if isinstance(block, dict) else None
        if kind == "tool_result":
            content = _content(block.get("content", ""))
            results.append({"role": "tool", "content": content, "tool_call_id": block["tool_use_id"]})
        elif kind in ("tool_use", "tool_call"):
            calls = message.setdefault("tool_calls", [])
            if all(call.get("id") != block["id"] for call in calls):
                given = json.dumps(block.get("input", block.get("args")), ensure_ascii=False)
                calls.append(_call(block["id"], block["name"], given))
        elif kind not in _THOUGHTS:
            parts.append(block)
    return results + ([message | {"content": _content(parts)}] if parts or not results else [])


def _unwrapped(item: Json) -> Json:
    """Take a message out of either of LangChain's envelopes."""
    if item.get("type") == "constructor":
        item = {"role": _CLASS_ROLES.get(class_name(item).partition("Message")[0])} | arguments(item)
    elif isinstance(item.get("data"), dict) and "content" not in item:
        item = {"type": item.get("type")} | item["data"]
    extra = item.get("additional_kwargs") or {}
    return item | {key: extra[key] for key in ("tool_calls", "function_call") if key in extra and not item.get(key)}


def _content(content: Any) -> str | list[Json]:
    if isinstance(content, str):
        return content
    parts = [_part(block) for block in content]
    return "\n".join(part["text"] for part in parts) if all(part["type"] == "text" for part in parts) else parts


def _part(block: Any) -> Json:
    if isinstance(block, str):
        return {"type": "text", "text": block}
    if block["type"] in ("text", "input_text", "output_text"):
        return {"type": "text", "text": block["text"]}
    if block["type"] == "image":
        source = block.get("source", block)
        kind, data = source.get("media_type") or source.get("mime_type"), source.get("data") or source.get("base64")
        if url := source.get("url") or (data and f"data:{kind};base64,{data}"):
            return {"type": "image_url", "image_url": {"url": url}}
    if block["type"] in ("input_image", "image_url") and isinstance(block.get("image_url"), str):
        return {"type": "image_url", "image_url": {"url": block["image_url"]}}
    return dict(block)


def _call(call_id: str, name: str, given: str) -> Json:
    return {"type": "function", "id": call_id, "function": {"name": name, "arguments": given}}


def _tool(tool: Json) -> Json:
    if tool.get("type") == "function" and "function" not in tool:  # the Responses API's flat form
        tool = {key: value for key, value in tool.items() if key != "type"}
    elif "title" in tool and "properties" in tool:  # a bare JSON Schema
        parameters = {key: value for key, value in tool.items() if key not in ("title", "description")}
        tool = {"name": tool["title"], "description": tool.get("description", ""), "parameters": parameters}
    return openai_tool(tool)
