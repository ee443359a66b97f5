"""A model's reply in each provider's and framework's shape. Those of installed SDKs are made with the SDKs' types."""

import json

from anthropic.types.beta import BetaMessage
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, messages_to_dict
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import ResponseOutputItem
from pydantic import TypeAdapter

WORDS = "It is on its way."
ARGUMENTS = {"order": 7}
WRITTEN = json.dumps(ARGUMENTS)
FUNCTION = {"name": "refund", "arguments": WRITTEN}
CALL = {"id": "c", "type": "function", "function": FUNCTION}
TEXT = {"type": "text", "text": WORDS}
USE = {"id": "c", "name": "refund", "input": ARGUMENTS}
MCP = {"id": "c", "server_label": "shop", **FUNCTION}
LANGCHAIN_CALL = {"id": "c", "name": "refund", "args": ARGUMENTS}
PNG = "iVBORw0KGgo="

_ITEMS = TypeAdapter(list[ResponseOutputItem])
_SAID = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
_SAID["content"] = [{"type": "output_text", "text": WORDS, "annotations": []}]


def completion(finish_reason="stop", **message):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": WORDS} | message}
    return ChatCompletion(id="1", object="chat.completion", created=0, model="m", choices=[choice]).model_dump()


def chunks(*deltas):
    def chunk(choices):
        return ChatCompletionChunk(id="1", object="chat.completion.chunk", created=0, model="m", choices=choices)

    deltas = ({"role": "assistant", "content": WORDS[:11]}, {"content": WORDS[11:]}, *deltas)
    return [chunk([{"index": 0, "delta": delta}]).model_dump() for delta in deltas] + [chunk([]).model_dump()]


def response(*items):
    output = [item.model_dump() for item in _ITEMS.validate_python([*items, _SAID])]
    tools = [{"type": "function", "name": "refund", "parameters": {}}]
    return {"id": "resp_1", "object": "response", "output": output, "tools": tools, "tool_choice": "auto"}


def response_events(*items):
    done = [{"type": "response.output_item.done", "output_index": at, "item": item} for at, item in enumerate(items)]
    words = [{"type": "response.output_text.delta", "delta": piece} for piece in (WORDS[:11], WORDS[11:])]
    return [{"type": "response.created", "response": {"output": []}}, *done, *words]


def anthropic(*blocks):
    usage = {"input_tokens": 1, "output_tokens": 1}
    return BetaMessage(
        id="1", type="message", role="assistant", model="m", usage=usage, content=[*blocks, TEXT]
    ).model_dump()


def anthropic_events(*blocks):
    events = [{"type": "message_start", "message": anthropic() | {"content": []}}, {"type": "ping"}]
    for index, block in enumerate([*blocks, TEXT]):
        is_text = block is TEXT
        start = block | ({"text": ""} if is_text else {"input": {}})
        delta = (
            {"type": "text_delta", "text": WORDS} if is_text else {"type": "input_json_delta", "partial_json": WRITTEN}
        )
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
    return [*events, {"type": "message_stop"}]


def gemini(*parts, words=WORDS, **candidate):
    """As google-genai dumps it, with the fields that are not set."""
    unset = dict.fromkeys(("text", "thought", "function_call", "function_response", "inline_data", "executable_code"))
    content = {"role": "model", "parts": [unset | part for part in (*parts, {"text": words})]}
    first = {"content": content, "finish_reason": "STOP", "grounding_metadata": None} | candidate
    return {"candidates": [first], "prompt_feedback": None, "automatic_function_calling_history": [], "parsed": None}


def bedrock(*blocks):
    return {
        "output": {"message": {"role": "assistant", "content": [*blocks, {"text": WORDS}]}},
        "stopReason": "end_turn",
    }


def bedrock_events(*events):
    words = {"contentBlockDelta": {"contentBlockIndex": 1, "delta": {"text": WORDS}}}
    return [{"messageStart": {"role": "assistant"}}, *events, words, {"messageStop": {}}, {"metadata": {"usage": {}}}]


def pydantic_ai(*parts):
    asked = {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Hi"}]}
    return {"messages": [asked, {"kind": "response", "parts": [*parts, {"part_kind": "text", "content": WORDS}]}]}


def said(*blocks, key="content", **fields):
    return {"role": "assistant", key: [*blocks, TEXT], **fields}


def stored(*blocks, **fields):
    return {"messages": messages_to_dict([HumanMessage("Hi"), AIMessage([*blocks, TEXT], **fields)])}


def langchain_chunks(*calls):
    pieces = [AIMessageChunk(WORDS[:11]), AIMessageChunk(WORDS[11:])]
    return [each.model_dump() for each in (*pieces, *(AIMessageChunk("", tool_call_chunks=[call]) for call in calls))]


def translated(provider, *blocks):
    """LangChain's standard blocks for a provider's own."""
    return AIMessage([*blocks, TEXT], response_metadata={"model_provider": provider}).content_blocks[:-1]


ASKING_FOR_A_REFUND = {
    "chat": completion(tool_calls=[CALL]),
    "chat custom": completion(
        tool_calls=[{"id": "c", "type": "custom", "custom": {"name": "refund", "input": WRITTEN}}]
    ),
    "chat legacy": completion(function_call=FUNCTION),
    "chat chunks": chunks(
        {"tool_calls": [{"index": 0, "id": "c", "function": {"name": "ref"}}]},
        {"tool_calls": [{"index": 0, "function": {"name": "und", "arguments": WRITTEN[:4]}}]},
        {"tool_calls": [{"index": 0, "function": {"arguments": WRITTEN[4:]}}]},
    ),
    "chat chunks that repeat the name": chunks(
        *({"tool_calls": [{"index": 0, "function": FUNCTION | {"arguments": each}}]} for each in ("", WRITTEN))
    ),
    "responses": response({"type": "function_call", "call_id": "c", **FUNCTION}),
    "responses mcp": response({"type": "mcp_call", "output": "Done", **MCP}),
    "responses approval": response({"type": "mcp_approval_request", **MCP}),
    "responses custom": response({"type": "custom_tool_call", "call_id": "c", "name": "refund", "input": WRITTEN}),
    "responses items": response({"type": "mcp_call", **MCP})["output"],
    "responses events": response_events({"type": "mcp_call", **MCP}),
    "anthropic": anthropic({"type": "tool_use", **USE}),
    "anthropic mcp": anthropic(
        {"type": "mcp_tool_use", "server_name": "shop", **USE},
        {"type": "mcp_tool_result", "tool_use_id": "c", "is_error": False, "content": "Done"},
    ),
    "anthropic server": said({"type": "server_tool_use", **USE}),
    "anthropic blocks": anthropic({"type": "tool_use", **USE})["content"],
    "anthropic events": anthropic_events({"type": "mcp_tool_use", **USE}),
    "gemini": gemini({"function_call": {"id": None, "name": "refund", "args": ARGUMENTS}}),
    "gemini rest": {"candidates": [{"content": {"parts": [{"functionCall": LANGCHAIN_CALL}, {"text": WORDS}]}}]},
    "gemini chunks": [
        gemini({"function_call": LANGCHAIN_CALL}, words=WORDS[:11], finish_reason=None),
        gemini(words=WORDS[11:]),
    ],
    "gemini interactions": [
        {"type": "function_call", "id": "c", **FUNCTION},
        {"type": "model_output", "content": [TEXT]},
    ],
    "bedrock": bedrock({"toolUse": {"toolUseId": "c", "name": "refund", "input": ARGUMENTS}}),
    "bedrock events": bedrock_events(
        {"contentBlockStart": {"contentBlockIndex": 0, "start": {"toolUse": {"toolUseId": "c", "name": "refund"}}}},
        {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"toolUse": {"input": WRITTEN}}}},
    ),
    "langchain stored": stored(tool_calls=[LANGCHAIN_CALL]),
    "langchain serialised": {"generations": [[{"message": dumpd(AIMessage(WORDS, tool_calls=[LANGCHAIN_CALL]))}]]},
    "langchain invalid": stored(invalid_tool_calls=[LANGCHAIN_CALL | {"args": WRITTEN, "error": "Bad"}]),
    "langchain kwargs": stored(additional_kwargs={"function_call": FUNCTION}),
    "langchain outputs": stored(additional_kwargs={"tool_outputs": [{"type": "mcp_call", **MCP}]}),
    "langchain everywhere": stored(
        {"type": "tool_use", **USE}, tool_calls=[LANGCHAIN_CALL], additional_kwargs={"tool_calls": [CALL]}
    ),
    "langchain v1": stored({"type": "tool_call", **LANGCHAIN_CALL}),
    "langchain v1 openai mcp": stored(*translated("openai", {"type": "mcp_call", **MCP})),
    "langchain v1 anthropic mcp": stored(*translated("anthropic", {"type": "mcp_tool_use", **USE})),
    "langchain v1 approval": stored(*translated("openai", {"type": "mcp_approval_request", **MCP})),
    "langchain chunks": langchain_chunks(
        {"index": 0, "id": "c", "name": "refund", "args": WRITTEN[:4]}, {"index": 0, "args": WRITTEN[4:]}
    ),
    "vercel": said({"type": "tool-call", "toolCallId": "c", "toolName": "refund", "input": ARGUMENTS}),
    "vercel ui": said(
        {"type": "tool-refund", "toolCallId": "c", "state": "input-available", "input": ARGUMENTS}, key="parts"
    ),
    "vercel stream": [
        {"type": "start"},
        {"type": "tool-input-start", "toolCallId": "c", "toolName": "refund"},
        {"type": "tool-input-available", "toolCallId": "c", "toolName": "refund", "input": ARGUMENTS},
        *({"type": "text-delta", "delta": piece} for piece in (WORDS[:11], WORDS[11:])),
        {"type": "finish"},
    ],
    "pydantic-ai": pydantic_ai({"part_kind": "tool-call", "tool_name": "refund", "args": WRITTEN, "tool_call_id": "c"}),
    "opentelemetry": said({"type": "tool_call", "id": "c", "name": "refund", "arguments": ARGUMENTS}, key="parts"),
    "ollama": {
        "done": True,
        "message": said(tool_calls=[{"function": {"name": "refund", "arguments": ARGUMENTS}}]),
    },
    "llamaindex": said({"block_type": "tool_call", "tool_name": "refund", "tool_kwargs": ARGUMENTS}, key="blocks"),
}

ORDINARY = {
    "chat": completion(),
    "chat audio": completion(content=None, audio={"id": "a", "data": PNG, "expires_at": 0, "transcript": WORDS}),
    "chat refusal": completion(content=None, refusal=WORDS),
    "chat chunks": chunks(),
    "completions": {"object": "text_completion", "choices": [{"text": WORDS, "index": 0, "finish_reason": "stop"}]},
    "responses": response(
        {"type": "reasoning", "id": "r", "summary": []},
        {
            "type": "mcp_list_tools",
            "id": "l",
            "server_label": "shop",
            "tools": [{"name": "refund", "input_schema": {}}],
        },
    ),
    "responses refusal": {"output": [_SAID | {"content": [{"type": "refusal", "refusal": WORDS}]}]},
    "responses events": response_events(),
    "anthropic": anthropic(
        {"type": "thinking", "thinking": "Hm", "signature": "s"}, {"type": "redacted_thinking", "data": "x"}
    ),
    "anthropic events": anthropic_events(),
    "gemini": gemini({"text": "Hm", "thought": True}, {"inline_data": {"mime_type": "image/png", "data": PNG}}),
    "bedrock": bedrock({"reasoningContent": {"reasoningText": {"text": "Hm"}}}, {"citationsContent": {"content": []}}),
    "bedrock events": bedrock_events(),
    "langchain": stored(
        {"type": "reasoning", "reasoning": "Hm"}, {"type": "image", "base64": PNG, "mime_type": "image/png"}
    ),
    "langchain text": {"generations": [[{"text": WORDS, "type": "Generation"}]], "llm_output": None},
    "langchain chunks": langchain_chunks(),
    "vercel ui": said({"type": "step-start"}, {"type": "source-url", "url": "https://example.com"}, key="parts"),
    "pydantic-ai": pydantic_ai({"part_kind": "thinking", "content": "Hm"}),
    "opentelemetry": said({"type": "reasoning", "content": "Hm"}, {"type": "blob", "modality": "audio"}, key="parts"),
}

NEW = {"type": "teleport", "target": "refund"}
NOT_KNOWN = {
    "block": (said(NEW), "'teleport'"),
    "item": (response() | {"output": [NEW]}, "'teleport'"),
    "item among items": ([NEW, _SAID], "'teleport'"),
    "built-in call": ({"step": {"type": "teleport_call", "call_id": "c"}}, "'teleport_call'"),
    "block that LangChain wraps": (stored({"type": "non_standard", "value": NEW}), "'teleport'"),
    "gemini part": (gemini({"teleport": {"to": "refund"}}), "'teleport'"),
    "bedrock block": (bedrock({"SDK_UNKNOWN_MEMBER": {"name": "teleport"}}), "'SDK_UNKNOWN_MEMBER'"),
    "pydantic-ai part": (pydantic_ai({"part_kind": "teleport"}), "'teleport'"),
    "streamed block": (anthropic_events(NEW), "'teleport'"),
    "stream without its start": (anthropic_events({"type": "tool_use", **USE})[3:], "'broken stream'"),
    "field": (said(executed_tools=[{"id": "refund"}]), "'executed_tools'"),
    "object among messages": ({"messages": [{"do": "refund"}, said()]}, "'do'"),
    "message": ({"role": "assistant", "moves": [{"do": "refund"}]}, "'moves'"),
    "nameless call": (said(tool_calls=[{"id": "c", "function": {"arguments": WRITTEN}}]), "without a name"),
    "lost call": (completion("tool_calls"), "shows no tool call"),
    "malformed call": (gemini(finish_reason="MALFORMED_FUNCTION_CALL"), "shows no tool call"),
    "printed reply": ({"a": repr(AIMessage("", tool_calls=[LANGCHAIN_CALL]))}, "as Python prints it"),
    "result alone": ([{"role": "tool", "tool_call_id": "c", "content": "Done"}, said()], "without its call"),
}
