"""A model's answer, in the same shape whichever provider gave it."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from tiebreak.llm.prices import Usage

Json = dict[str, Any]
Messages = Sequence[Mapping[str, Any]]
"""Role and content dicts, as OpenAI's chat API takes them."""


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: str
    """JSON text as the model wrote it, which may be malformed."""


class Completion(Struct, frozen=True):
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: str = "stop"
    """In OpenAI's words where it has one: stop, length, tool_calls or content_filter."""
    usage: Usage = Usage()
    model: str = ""
    """The model that the provider says answered."""
    cost: float | None = None
    """In US dollars; None when the price or the token counts are unknown."""
    latency: float = 0.0
    structured: bool = False
    """Whether the endpoint accepted the output schema, rather than being told of it in the prompt."""

    @property
    def cut_short(self) -> bool:
        return self.finish_reason == "length"

    @property
    def reported_usage(self) -> Json:
        """As a traced run's `usage_metadata`."""
        tokens = {"input_tokens": self.usage.input_tokens, "output_tokens": self.usage.output_tokens}
        return tokens | {"input_token_details": {"cache_read": self.usage.cached_tokens}, "total_cost": self.cost}

    @property
    def message(self) -> Json:
        """The answer as an OpenAI-shaped message, to store or to append to a conversation."""
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in self.tool_calls
        ]
        return {"role": "assistant", "content": self.text} | ({"tool_calls": calls} if calls else {})


def text_of(content: Any) -> str:
    """Return the words in a message's content, which is a string, a list of parts, or None."""
    if isinstance(content, list):
        parts = [part.get("text") if isinstance(part, Mapping) else part for part in content]
        return "".join(part for part in parts if isinstance(part, str))
    return "" if content is None else str(content)
