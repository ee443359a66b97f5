"""Checks on the steps that an agent took."""

import json
from collections import Counter
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

import msgspec

from tiebreak.checks.answers import short
from tiebreak.checks.factory import CannotCheck, Failed, Test, Words, listed, ready_made
from tiebreak.checks.limits import at_most
from tiebreak.judges.material import plain
from tiebreak.judges.trajectory import ToolStep, Trajectory, messages_in, read_trajectory, tool_calls_in


@ready_made
def forbidden_tools(tools: Words, *, name: str | None = None) -> Test:
    """Pass when none of the tools was called or asked for. A name may hold `*`."""

    def test(run: Any) -> str:
        called = sorted(_trajectory(run).tool_names)
        if used := [tool for tool in called if any(fnmatchcase(tool, pattern) for pattern in listed(tools))]:
            raise Failed(f"The agent called {', '.join(used)}.")
        return f"The agent called {', '.join(called) or 'no tool'}."

    return test


@ready_made
def required_tools(tools: Words, *, name: str | None = None) -> Test:
    """Pass when every one of the tools was called. A name may hold `*`."""

    def test(run: Any) -> str:
        called = [call.name for call in _trajectory(run).tool_calls]
        if missing := [pattern for pattern in listed(tools) if not any(fnmatchcase(tool, pattern) for tool in called)]:
            raise Failed(f"The agent never called {', '.join(missing)}.")
        return f"The agent called {', '.join(listed(tools))}."

    return test


@ready_made
def max_steps(steps: Annotated[int, msgspec.Meta(ge=0)], *, tools_only: bool = False, name: str | None = None) -> Test:
    """Pass when model calls and tool calls together, or tool calls alone, number at most `steps`."""

    def test(run: Any) -> str:
        trajectory = _trajectory(run)
        taken = len(trajectory.tool_calls) + (0 if tools_only else trajectory.model_calls)
        return at_most(taken, steps, f"{'Tool calls' if tools_only else 'Steps'}: {taken}; the limit is {steps}.")

    return test


@ready_made
def trajectory_match(
    mode: Literal["strict", "unordered", "subset", "superset"] = "strict",
    *,
    ignore_arguments: bool = False,
    reference_key: str | None = None,
    name: str | None = None,
) -> Test:
    """Compare the tools called with the reference output: messages, or a list of tool names. Modes are agentevals'."""

    def test(run: Any, reference_outputs: Any) -> str:
        steps = _expected_steps(reference_outputs or {}, reference_key)
        names_only = ignore_arguments or any(step.arguments is None for step in steps)
        expected, called = (
            [step.name if names_only else f"{step.name}({_canonical(step.arguments)})" for step in each]
            for each in (steps, _trajectory(run).tool_calls)
        )
        if mode != "subset" and (missing := Counter(expected) - Counter(called)):
            raise Failed(f"The agent never called {short(list(missing.elements()))}. It called {short(called)}.")
        if mode != "superset" and (extra := Counter(called) - Counter(expected)):
            raise Failed(f"The agent also called {short(list(extra.elements()))}.")
        if mode == "strict" and called != expected:
            raise Failed(f"The order was {short(called)}, not {short(expected)}.")
        return f"The agent called {short(called)}."

    return test


def _trajectory(run: Any) -> Trajectory:
    if (trajectory := read_trajectory(run)) is None:
        raise CannotCheck(
            'The run shows no steps. Return the agent\'s messages as {"messages": […]}, or trace its model calls, and '
            'its tools with @traceable(run_type="tool") or OpenTelemetry. For OpenTelemetry, set the global tracer '
            "provider when the target's module is imported."
        )
    return trajectory


def _expected_steps(reference_outputs: dict[str, Any], key: str | None) -> list[ToolStep]:
    if key is None:
        key = next(iter(reference_outputs)) if len(reference_outputs) == 1 else None
        key = key or next((each for each in ("trajectory", "messages") if each in reference_outputs), None)
    value = reference_outputs.get(key or "")
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return [ToolStep(each, None) for each in value]
    if messages := messages_in(value):
        return tool_calls_in(messages)
    raise CannotCheck(
        f"The example's reference output needs {key or 'trajectory'!r}: messages, or a list of tool names."
    )


def _canonical(arguments: Any) -> str:
    return json.dumps(arguments, sort_keys=True, ensure_ascii=False, default=plain)
