"""What building a comparison's crew draws on, and what must be closed afterwards."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from tiebreak.client.api import Api
from tiebreak.gate.policy import Policy
from tiebreak.llm.prices import Prices, price_for
from tiebreak.llm.spec import ModelSpec
from tiebreak.runner import sources

if TYPE_CHECKING:
    from langsmith import Client

    from tiebreak.llm.chat import ChatModel


@dataclass
class Workshop:
    api: Api
    policy: Policy
    folder: Path
    release: str | None = None
    given: Mapping[str, Any] = field(default_factory=dict)
    """Functions passed as objects, by the reference that stands for them in the policy."""
    runs_suites: bool = False
    """Only a policy read from the user's own file may start commands."""
    cleanup: ExitStack = field(default_factory=ExitStack)
    closers: list[Callable[[], Awaitable[None]]] = field(default_factory=list)

    def load(self, reference: str, what: str) -> Any:
        return self.given[reference] if reference in self.given else sources.load(reference, self.folder, what)

    @cached_property
    def prices(self) -> dict[str, Prices]:
        """The workspace's own, so that a run costs here what its trace costs on the server."""
        return msgspec.convert(self.api.get("/prices"), dict[str, Prices])

    def model(self, spec: ModelSpec) -> "ChatModel":
        """Raises if the model's key is missing, which is before any call has been made."""
        from tiebreak.llm.chat import ChatModel

        model = ChatModel(msgspec.structs.replace(spec, prices=spec.prices or price_for(spec.name, self.prices)))
        self.closers.append(model.aclose)
        return model

    def trace_client(self) -> "Client":
        from tiebreak.runner.tracing import sdk_client

        return sdk_client(self.api.url, self.api.key)
