"""What `ChatModel` needs to know of a provider."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tiebreak.llm.completion import Completion, Json
from tiebreak.templates import Template


class ReplyStream(ABC):
    """Gathers a stream's events into the reply that the same call would have had without streaming."""

    def __init__(self) -> None:
        self.finished = False
        self._events: list[Json] = []

    @abstractmethod
    def add(self, event: Json) -> str:
        """Return the new text in this event."""

    @abstractmethod
    def reply(self) -> Json: ...


@dataclass(frozen=True, kw_only=True)
class ModelProvider:
    label: str
    own_hosts: tuple[str, ...]
    """Those of its own service, as opposed to other servers that speak its protocol."""
    key_variable: str
    url_variable: str
    own_url: str
    key_header: str = "authorization"
    """Any other header gets the bare key, without "Bearer"."""
    headers: Mapping[str, str] = field(default_factory=dict)
    chat_path: Callable[[str, str, str | None], str]
    """From the base URL's path, the model's name and the API version."""
    version_parameter: str | None = None
    """The query parameter that carries the API version."""
    write_call: Callable[[Template, Mapping[str, Any]], Json]
    stream_arguments: Json
    read_reply: Callable[[Json], Completion]
    new_stream: Callable[[], ReplyStream]
