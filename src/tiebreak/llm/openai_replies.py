"""Reads OpenAI's chat completions, which Azure OpenAI and most other servers speak too."""

from tiebreak.llm.completion import Completion, Json
from tiebreak.llm.prices import TokenCounts
from tiebreak.messages import join_openai_chunks, read_messages, text_of


def read(reply: Json) -> Completion:
    choice, usage = reply["choices"][0], reply.get("usage") or {}
    message, details = choice["message"], usage.get("prompt_tokens_details") or {}
    counts = (
        usage.get("prompt_tokens"),
        usage.get("completion_tokens"),
        details.get("cached_tokens"),
        details.get("cache_write_tokens"),
    )
    return Completion.of(
        read_messages({"role": "assistant", "content": None, "finish_reason": choice.get("finish_reason")} | message)[
            0
        ],
        finish_reason="content_filter" if message.get("refusal") else choice.get("finish_reason") or "stop",
        usage=TokenCounts(*(int(count or 0) for count in counts)),
        model=str(reply.get("model") or ""),
    )


class Stream:
    """Gathers a stream's chunks into the reply that the same call would have had without streaming."""

    def __init__(self) -> None:
        self.finished = False
        self._chunks: list[Json] = []

    def add(self, chunk: Json) -> str:
        """Return the new text in this chunk."""
        self._chunks.append(chunk)
        choice: Json = next((choice for choice in chunk.get("choices") or () if not choice.get("index")), {})
        delta = choice.get("delta") or {}
        self.finished |= bool(choice.get("finish_reason"))
        return text_of(delta.get("content")) + text_of(delta.get("refusal"))

    def reply(self) -> Json:
        return join_openai_chunks(self._chunks)
