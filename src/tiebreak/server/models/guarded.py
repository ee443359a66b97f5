"""A model whose requests pass the outbound guard."""

from collections.abc import Iterator
from contextlib import contextmanager

import httpx2
from msgspec.structs import replace

from tiebreak.llm.chat import ChatModel
from tiebreak.llm.errors import ModelMisconfigured
from tiebreak.llm.spec import ModelSpec
from tiebreak.server.models.connections import ConnectionSecrets
from tiebreak.server.outbound.guard import Outbound, UrlRefused

_MAX_REPLY_BYTES = 64 * 2**20  # a stream spends about 300 bytes on each token


class GuardedModel(ChatModel):
    def __init__(self, spec: ModelSpec, secrets: ConnectionSecrets, guard: Outbound) -> None:
        super().__init__(replace(spec, headers=secrets.headers), api_key=secrets.key)
        self.spec = spec  # callers store and show it, so it keeps none of the headers
        self._guard = guard

    def _new_client(self) -> httpx2.AsyncClient:
        return self._guard.async_client(self.spec.timeout, _MAX_REPLY_BYTES)

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            with super()._explaining_failures():
                yield
        except UrlRefused as refusal:
            raise ModelMisconfigured(str(refusal)) from None
