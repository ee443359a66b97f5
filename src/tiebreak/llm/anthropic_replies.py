"""Reads Anthropic's messages."""

from tiebreak.llm.completion import Completion, Json
from tiebreak.llm.prices import TokenCounts
from tiebreak.messages import join_anthropic_events, read_messages, text_of

_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "tool_calls",
    "refusal": "content_filter",
}


def read(reply: Json) -> Completion:
    usage, reason = reply.get("usage") or {}, reply.get("stop_reason") or "stop"
    fresh, output, cached, written = (
        int(usage.get(f"{kind}_tokens") or 0)
        for kind in ("input", "output", "cache_read_input", "cache_creation_input")
    )
    return Completion.of(
        read_messages({"role": "assistant", "content": reply["content"], "stop_reason": reason})[0],
        finish_reason=_FINISH_REASONS.get(reason, reason),
        usage=TokenCounts(fresh + cached + written, output, cached, written),  # its input count leaves out the cache
        model=str(reply.get("model") or ""),
    )


class Stream:
    """Gathers a stream's events into the reply that the same call would have had without streaming."""

    def __init__(self) -> None:
        self.finished = False
        self._events: list[Json] = []

    def add(self, event: Json) -> str:
        """Return the new text in this event."""
        self._events.append(event)
        self.finished |= event.get("type") == "message_stop"
        return text_of((event.get("content_block") or event.get("delta") or {}).get("text"))

    def reply(self) -> Json:
        return join_anthropic_events(self._events)
