"""Reads OpenAI's chat completions, which Azure OpenAI and most other servers speak too."""

from tiebreak.llm.completion import Completion, Json, ToolCall, text_of
from tiebreak.llm.prices import Usage


def read(reply: Json) -> Completion:
    choice, usage = reply["choices"][0], reply.get("usage") or {}
    message, details = choice["message"], usage.get("prompt_tokens_details") or {}
    counts = (
        usage.get("prompt_tokens"),
        usage.get("completion_tokens"),
        details.get("cached_tokens"),
        details.get("cache_write_tokens"),
    )
    return Completion(
        text=text_of(message.get("content") or message.get("refusal")),
        tool_calls=tuple(
            ToolCall(call.get("id") or "", call["function"]["name"], call["function"].get("arguments") or "{}")
            for call in message.get("tool_calls") or ()
        ),
        finish_reason="content_filter" if message.get("refusal") else choice.get("finish_reason") or "stop",
        usage=Usage(*(int(count or 0) for count in counts)),
        model=str(reply.get("model") or ""),
    )


class Stream:
    """Gathers a stream's chunks into the reply that the same call would have had without streaming."""

    def __init__(self) -> None:
        self.finished = False
        self._reply: Json = {}
        self._words: dict[str, list[str]] = {"content": [], "refusal": []}
        self._calls: dict[int, Json] = {}
        self._finish_reason = None

    def add(self, chunk: Json) -> str:
        """Return the new text in this chunk."""
        self._reply |= {key: chunk[key] for key in ("model", "usage") if chunk.get(key)}
        choice: Json = next((choice for choice in chunk.get("choices") or () if not choice.get("index")), {})
        delta = choice.get("delta") or {}
        if choice.get("finish_reason"):
            self.finished, self._finish_reason = True, choice["finish_reason"]
        for part in delta.get("tool_calls") or ():
            call = self._calls.setdefault(part.get("index", len(self._calls)), {"function": {}})
            call["id"] = part.get("id") or call.get("id")
            for key, piece in (part.get("function") or {}).items():
                call["function"][key] = call["function"].get(key, "") + (piece or "")
        for key, words in self._words.items():
            words.append(text_of(delta.get(key)))
        return "".join(words[-1] for words in self._words.values())

    def reply(self) -> Json:
        message: Json = {key: "".join(words) for key, words in self._words.items()}
        message["tool_calls"] = list(self._calls.values())
        return self._reply | {"choices": [{"message": message, "finish_reason": self._finish_reason}]}
