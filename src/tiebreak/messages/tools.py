"""Tool calls and their results."""

import re
from typing import Any

from msgspec.structs import replace

from tiebreak.messages.parts import Part, unknown
from tiebreak.messages.values import Fields, fields_of, first, items_of, kind_of, string

_CALLS = {
    *("function_call", "custom_tool_call", "tool_use", "tool-call", "dynamic-tool", "tool-invocation"),
    *("tool_call", "tool_call_chunk", "invalid_tool_call", "AgentAction", "AgentActionMessageLog"),
    *("tool-input-available", "tool-input-error"),
}
_HOSTED_CALLS = {
    *("mcp_call", "mcp_approval_request", "mcp_tool_use", "mcp_server_tool_call"),
    *("server_tool_use", "server_tool_call", "server_tool_call_chunk", "builtin-tool-call"),
}
# OpenAI and Gemini give each built-in tool a type of its own, and no name.
_BUILT_IN = (
    *("web_search", "file_search", "tool_search", "computer", "code_interpreter", "image_generation", "clock"),
    *("shell", "local_shell", "apply_patch", "video_metadata", "video_read"),
    *("code_execution", "google_search", "google_maps", "url_context", "retrieval", "processing"),
)
_BUILT_IN_CALLS = {f"{name}_call": name for name in _BUILT_IN} | {"program": "program"}
_ANTHROPIC_TOOLS = (
    *("mcp", "web_search", "web_fetch", "tool_search", "advisor"),
    *("code_execution", "bash_code_execution", "text_editor_code_execution"),
)
_RESULTS = {
    *("function_call_output", "custom_tool_call_output", "tool_search_output", "program_output", "function_result"),
    *("tool_result", "server_tool_result", "mcp_server_tool_result", "tool_call_response", "server_tool_call_response"),
    *("tool-result", "tool-error", "tool-return", "builtin-tool-return", "tool-output-available", "tool-output-error"),
    *(f"{name}_{ending}" for name in _BUILT_IN for ending in ("call_output", "result")),
    *(f"{name}_tool_result" for name in _ANTHROPIC_TOOLS),
}

CALL_FIELDS = (
    *("tool_calls", "invalid_tool_calls", "tool_call_chunks", "toolCalls", "toolInvocations", "function_calls"),
    *("staticToolCalls", "dynamicToolCalls", "function_call", "functionCall", "tool_call", "toolUse", "tool_use"),
)
"""The keys that hold a call, or a list of them."""
RESULT_FIELDS = ("function_response", "functionResponse", "toolResult", "tool_response", "toolResponse")

_WRAPPERS = ("function", "custom", "function_call", "toolInvocation")
_NAMES = ("name", "tool_name", "toolName", "tool", "tool_type", "toolType")
_ARGUMENTS = ("arguments", "args", "input", "tool_input", "tool_kwargs", "parameters", "partial_json")
_CALL_IDS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId")
_OUTCOMES = ("output", "content", "result", "response", "results", "outputs", "error", "errorText")
_BOOKKEEPING = {"type", "id", "status", "index", *_CALL_IDS, *_OUTCOMES}
_A_NAME = re.compile(r"[\w.:/-]{1,128}")
_NAMES_A_TOOL = re.compile(r"tool.?(use|call|req|invo)|function.?call|mcp.*(call|use|req)", re.IGNORECASE)


def tool_parts(block: Fields) -> list[Part] | None:
    """Read a block whose type says that it is a call or a result. Return None for any other."""
    kind = kind_of(block)
    if kind in _RESULTS:
        return [read_result(block)]
    if kind in _BUILT_IN_CALLS:
        given = {key: value for key, value in block.items() if key not in _BOOKKEEPING and value is not None}
        name, arguments = _BUILT_IN_CALLS[kind], given.get("arguments", given)
        call = Part("call", arguments, name, _id(block), hosted=True, aliases=(kind,), block=block)
    elif kind in _CALLS or kind in _HOSTED_CALLS or _is_untyped_call(block, kind):
        call = read_call(block)
    elif kind.startswith("tool-") and "toolCallId" in block and "state" in block:  # Vercel's UI messages
        call = read_call({"name": kind.removeprefix("tool-"), **block})
    else:
        return None
    if call.name == "mcp_list_tools":  # how LangChain writes the listing of a server's tools
        return [Part("note", block, block=block)]
    has_result = call.kind == "call" and first(block, "output", "result", "results", "outputs", "error", "errorText")
    return [call, replace(read_result(block), name=call.name)] if has_result and "invalid" not in kind else [call]


def read_call(value: Any) -> Part:
    """Read what is known to be a call, by its type or by the key that it lies under."""
    if isinstance(value, str) and _A_NAME.fullmatch(value):
        return Part("call", {}, value, block=value)
    block = fields_of(value)
    inner = next((found for key in _WRAPPERS if (found := fields_of(block.get(key)))), block)
    # LangChain calls every tool of an MCP server `remote_mcp`, and keeps the real name aside.
    name = string(fields_of(block.get("extras")), "tool_name") or string(inner, *_NAMES)
    if not name.strip():
        return replace(unknown(value, "a tool call without a name"), id=_id(block))
    group = string(block, "namespace", "server_label", "server_name", "toolset_name")
    arguments = first(inner, *_ARGUMENTS)
    return Part(
        "call",
        {} if arguments is None else arguments,
        name.strip(),
        _id(block) or _id(inner),
        hosted=kind_of(block) in _HOSTED_CALLS or block.get("providerExecuted") is True,
        aliases=(f"{group}.{name}",) if group else (),
        block=block,
    )


def calls_in_fields(fields: Fields, known: list[Part]) -> list[Part]:
    """The calls under the usual keys, less the known ones: LangChain writes one call in up to four places."""
    found: list[Part] = []
    for key in CALL_FIELDS:
        if isinstance(value := fields.get(key), int | float) or value in (None, "auto", "none"):
            continue
        earlier = [part for part in (*known, *found) if part.kind == "call"]
        calls = [part for each in items_of(value) for part in tool_parts(fields_of(each)) or [read_call(each)]]
        found += [call for call in calls if not any(_repeats(call, each) for each in earlier)]
    return found


def read_result(block: Fields) -> Part:
    failed = (
        first(block, "is_error", "isError", "error", "errorText") not in (None, False)
        or block.get("status") in ("error", "failed")
        or kind_of(block).endswith("-error")
    )
    name = string(block, "name", "tool_name", "toolName")
    return Part("result", first(block, *_OUTCOMES), name, _id(block), failed, block=block)


def stands_alone(block: Fields) -> bool:
    """Say whether an object outside any message is a call or a result, rather than the application's own data."""
    kind = kind_of(block)
    if not kind or tool_parts(block) is None:
        return False
    return kind.endswith(("_call", "_use")) or any(key in block for key in (*_CALL_IDS, *_ARGUMENTS, *_WRAPPERS))


def is_loose_call(block: Fields) -> bool:
    """Say whether an object without a type is a call all the same, as in an application's own list of steps."""
    if kind_of(block):
        return False
    if string(block, "tool", "tool_name", "toolName"):
        return any(key in block for key in _ARGUMENTS if key != "parameters")  # which a tool's definition has
    call = fields_of(block.get("function")) or block
    return "name" in call and (isinstance(call.get("arguments"), str | dict) or call.keys() >= {"args", "id"})


def resembles_a_call(block: Fields) -> bool:
    """Say whether an object of a type that is not known may still ask for a tool."""
    kind = kind_of(block)
    has_arguments = any(key in block for key in ("call_id", "arguments", "args", "input"))
    if kind.endswith(("_call", "-call", "_use", "_request")) and has_arguments:
        return True
    return bool(_NAMES_A_TOOL.search(kind)) and (has_arguments or bool(string(block, *_NAMES)))


def _is_untyped_call(block: Fields, kind: str) -> bool:
    if kind in ("function", "custom"):  # a tool's definition has the same type, and no arguments
        return first(fields_of(block.get(kind)), "arguments", "input") is not None
    return not kind and block.keys() >= {"id", "name", "input"}  # Claude's agent SDK


def _id(block: Fields) -> str:
    return string(block, *_CALL_IDS, "id")


def _repeats(call: Part, earlier: Part) -> bool:
    if call.id and earlier.id:
        return call.id == earlier.id and (call.kind != "call" or call.name == earlier.name)
    return call.name == earlier.name
