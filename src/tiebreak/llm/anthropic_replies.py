"""Reads Anthropic's messages."""

from tiebreak import jsoncodec
from tiebreak.llm.completion import Completion, Json, ToolCall, text_of
from tiebreak.llm.prices import Usage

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
    return Completion(
        text=text_of([block for block in reply["content"] if block["type"] == "text"]),
        tool_calls=tuple(
            ToolCall(block["id"], block["name"], block.get("partial_json") or jsoncodec.dumps(block["input"]).decode())
            for block in reply["content"]
            if block["type"] == "tool_use"
        ),
        finish_reason=_FINISH_REASONS.get(reason, reason),
        usage=Usage(fresh + cached + written, output, cached, written),  # its input count leaves out the cache
        model=str(reply.get("model") or ""),
    )


class Stream:
    """Gathers a stream's events into the reply that the same call would have had without streaming."""

    def __init__(self) -> None:
        self.finished = False
        self._reply: Json = {}
        self._blocks: dict[int, Json] = {}

    def add(self, event: Json) -> str:
        """Return the new text in this event."""
        match event.get("type"):
            case "message_start":
                self._reply = event["message"]
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                return text_of(event["content_block"].get("text"))
            case "content_block_delta":
                block, delta = self._blocks[event["index"]], event["delta"]
                for key in delta.keys() & {"text", "partial_json"}:
                    block[key] = block.get(key, "") + delta[key]
                return text_of(delta.get("text"))
            case "message_delta":
                counts = {key: count for key, count in (event.get("usage") or {}).items() if count is not None}
                self._reply |= event["delta"] | {"usage": self._reply.get("usage", {}) | counts}
            case "message_stop":
                self.finished = True
        return ""

    def reply(self) -> Json:
        return self._reply | {"content": list(self._blocks.values())}
