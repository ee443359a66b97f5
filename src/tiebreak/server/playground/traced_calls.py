"""A traced model call as a prompt to edit."""

from typing import Any

from tiebreak.llm.providers import PROVIDERS
from tiebreak.server.datasets import openai_messages, openai_tools, take_conversation
from tiebreak.server.errors import Invalid
from tiebreak.server.traces import Run
from tiebreak.templates import MessageTemplate, ModelSettings, Template, TemplateError
from tiebreak.templates.models import OPENAI_PARAMETERS

_SETTINGS = OPENAI_PARAMETERS | {"max_completion_tokens", "top_k", "stop_sequences", "thinking", "tool_choice"}
_SETTINGS |= {"parallel_tool_calls"}


def template_of_run(run: Run) -> Template:
    """Its messages are literal: braces in what a user wrote are not variables."""
    try:
        return _read(run)
    except (TemplateError, AttributeError, LookupError, TypeError, ValueError):
        raise Invalid(f"The run {run.name!r} holds no messages in a shape that the playground knows.") from None


def _read(run: Run) -> Template:
    inputs, metadata = dict(run.inputs), run.metadata
    messages = take_conversation(inputs) or openai_messages(inputs.get("prompt") or inputs["prompts"])
    given: dict[str, Any] = {name: metadata.get(f"ls_{name}") for name in ("temperature", "max_tokens", "stop")}
    for source in (metadata.get("ls_invocation_params"), run.extra.get("invocation_params"), inputs):
        given |= {name: value for name, value in (source or {}).items() if value is not None}
    for newer, older in (("max_completion_tokens", "max_tokens"), ("stop_sequences", "stop")):
        if newer in given:  # the wrappers repeat it under the older name
            del given[older]
    provider = next((known for known in reversed(PROVIDERS) if known in str(metadata.get("ls_provider"))), "openai")
    name = given.get("model") or given.get("model_name") or metadata.get("ls_model_name") or ""
    parameters = {key: value for key, value in given.items() if key in _SETTINGS and value is not None}
    wanted = given.get("response_format") or (given.get("output_config") or {}).get("format")
    wanted = wanted if isinstance(wanted, dict) else {}
    if wanted.get("type") == "json_object":
        parameters["response_format"] = wanted
    return Template(
        tuple(MessageTemplate(each.pop("role"), each.pop("content"), None, each) for each in messages),
        ModelSettings(provider, str(name), None, parameters),
        tuple(openai_tools(given.get("tools") or [])),
        wanted.get("json_schema", wanted).get("schema"),
    )
