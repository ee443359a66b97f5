"""An agent's steps, read from the messages that it returned or from the calls traced inside it."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from tiebreak import jsoncodec
from tiebreak.judges.material import plain
from tiebreak.llm.completion import text_of
from tiebreak.llm.reported_usage import dig
from tiebreak.templates.messages import role_name

_MOST_STEPS_SHOWN = 40
_LONGEST_VALUE_SHOWN = 300
_ROLES = ("system", "developer", "user", "assistant", "tool")


@dataclass
class ToolStep:
    name: str
    arguments: Any
    result: Any = None
    error: str | None = None


@dataclass
class Trajectory:
    tool_calls: list[ToolStep] = field(default_factory=list)
    """In order, from the fullest record that the run has."""
    model_calls: int = 0
    tool_names: set[str] = field(default_factory=set)
    """Every tool that any record shows was called, or was asked for by a model."""


def read_trajectory(run: Any) -> Trajectory | None:
    """Return None when the run has neither messages nor traced calls, so that its steps cannot be known."""
    messages, traced = _new_messages(run), list(_descendants(run))
    models = [child for child in traced if child.run_type == "llm"]
    said = tool_calls_in(messages)
    ran = [
        ToolStep(_tool_name(each), each.inputs, each.outputs, each.error) for each in traced if each.run_type == "tool"
    ]
    asked = [call for child in models for call in tool_calls_in(messages_in(child.outputs))]
    if not messages and not traced:
        return None
    return Trajectory(
        tool_calls=max(said, ran, key=len) or asked,
        model_calls=max(len(models), sum(message["role"] == "assistant" for message in messages)),
        tool_names={call.name for call in (*said, *ran, *asked)},
    )


def summarize_trajectory(run: Any) -> str | None:
    """Return a numbered list of the tools that a langsmith `Run` called, or None if it shows none."""
    trajectory = read_trajectory(run)
    if trajectory is None or not trajectory.tool_calls:
        return None
    lines = [f"{number}. {_describe(call)}" for number, call in enumerate(trajectory.tool_calls, 1)]
    if (hidden := len(lines) - _MOST_STEPS_SHOWN) > 0:
        half = _MOST_STEPS_SHOWN // 2
        names = ", ".join(sorted({call.name for call in trajectory.tool_calls[half:-half]}))
        lines[half:-half] = [f"… {hidden} more, to {_brief(names)} …"]
    return "\n".join(lines)


def messages_in(value: Any) -> list[dict[str, Any]]:
    """Find the messages in a value: OpenAI's, Anthropic's or LangChain's, bare or in a reply. Each gets a `role`."""
    if isinstance(value, list | tuple):
        return [message for item in value for message in messages_in(item)]
    if hasattr(value, "model_dump"):
        value = plain(value)
    if not isinstance(value, Mapping):
        return []
    if value.get("lc") and isinstance(value.get("kwargs"), Mapping):
        value = value["kwargs"]
    kind = value.get("role") or value.get("type")
    if kind == "function_call":  # the Responses API lists calls beside messages
        return [{"role": "call", "tool_calls": [value]}]
    if kind == "function_call_output":
        return [{"role": "tool", "tool_call_id": value.get("call_id"), "content": value.get("output")}]
    if isinstance(kind, str) and role_name(kind) in _ROLES and value.keys() & {"content", "tool_calls"}:
        return [{**value, "role": role_name(kind)}]
    for key in ("messages", "message", "choices", "generations", "trajectory", "output", "outputs"):
        if found := messages_in(value.get(key)):
            return found
    return []


def tool_calls_in(messages: list[dict[str, Any]]) -> list[ToolStep]:
    calls: list[ToolStep] = []
    by_id: dict[str, ToolStep] = {}
    for message in messages:
        blocks = _tables(message.get("content"))
        asked = _tables(message.get("tool_calls")) or [block for block in blocks if block.get("type") == "tool_use"]
        for call in asked:
            function = call["function"] if isinstance(call.get("function"), Mapping) else call
            arguments: Any = next((function[key] for key in ("arguments", "args", "input") if key in function), {})
            calls.append(ToolStep(str(function.get("name")), _parsed(arguments)))
            by_id[str(call.get("call_id") or call.get("id"))] = calls[-1]
        results = [block for block in blocks if block.get("type") == "tool_result"]
        for result in [message] if message["role"] == "tool" else results:
            if step := by_id.get(str(result.get("tool_call_id") or result.get("tool_use_id"))):
                step.result = result.get("content")
                if result.get("is_error") or result.get("status") == "error":
                    step.error = text_of(step.result)
    return calls


def _new_messages(run: Any) -> list[dict[str, Any]]:
    """Agents return the history that they were given too, and its steps are not theirs."""
    messages, given = messages_in(run.outputs), messages_in(run.inputs)

    def gist(each: list[dict[str, Any]]) -> Any:
        words = [(message["role"], text_of(message.get("content"))) for message in each]
        return words, [(call.name, call.arguments) for call in tool_calls_in(each)]

    return messages[len(given) :] if gist(messages[: len(given)]) == gist(given) else messages


def _tool_name(run: Any) -> str:
    """OpenTelemetry's convention calls the span "execute_tool NAME", and gives the name by itself in an attribute."""
    return str(dig(getattr(run, "extra", None), "metadata", "gen_ai.tool.name") or run.name)


def _descendants(run: Any) -> Iterator[Any]:
    waiting = [run]
    while waiting:
        if (each := waiting.pop()) is not run:
            yield each
        waiting += sorted(each.child_runs or (), key=lambda child: child.start_time)[::-1]


def _tables(value: Any) -> list[Mapping[str, Any]]:
    items = [plain(item) for item in value] if isinstance(value, list) else []
    return [item for item in items if isinstance(item, Mapping)]


def _parsed(arguments: Any) -> Any:
    try:
        return jsoncodec.loads(arguments or "{}") if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments


def _describe(call: ToolStep) -> str:
    result = call.result
    if isinstance(result, Mapping) and result.keys() == {"output"}:
        result = result["output"]
    if found := messages_in(result):
        result = found[-1].get("content")
    outcome = f" failed: {_brief(call.error)}" if call.error else "" if result is None else f" → {_brief(result)}"
    return f"{_brief(call.name)}({_brief(call.arguments or '')}){outcome}"


def _brief(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=plain, skipkeys=True)
    text = " ".join(text[: _LONGEST_VALUE_SHOWN * 4].split())  # one line, so that a result cannot pose as a step
    return text if len(text) <= _LONGEST_VALUE_SHOWN else text[:_LONGEST_VALUE_SHOWN] + "…"
