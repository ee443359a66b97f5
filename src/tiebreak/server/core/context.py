"""What one running server shares between its features, and how a feature describes itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Request

from tiebreak.server.core.database import Database, Listener
from tiebreak.server.core.hooks import Provider
from tiebreak.server.core.jobs import Handler
from tiebreak.server.core.settings import Settings
from tiebreak.server.core.signing import Signer
from tiebreak.server.core.web.registry import Pages

Service = TypeVar("Service")


@dataclass
class Server:
    settings: Settings
    db: Database
    signer: Signer
    _services: dict[Any, Any] = field(default_factory=dict)

    def service(self, build: Callable[["Server"], Service]) -> Service:
        """Return this server's one instance of something stateful, such as a cache, building it on first use."""
        if build not in self._services:
            self._services.setdefault(build, build(self))
        service: Service = self._services[build]
        return service


@dataclass(frozen=True)
class Feature:
    routers: Sequence[APIRouter] = ()
    listeners: Mapping[type, Listener] = field(default_factory=dict)
    """By event class, each called as `listener(tx, event)`."""
    hooks: Sequence[Provider] = ()
    """Its answers to earlier features' hooks, each made with `HOOK.provided_by(function)`."""
    jobs: Mapping[str, Handler] = field(default_factory=dict)
    pages: Pages | None = None


def server_of(request: Request) -> Server:
    server: Server = request.app.state.server
    return server


async def _current_server(request: Request) -> Server:  # async keeps it off the thread pool
    return server_of(request)


CurrentServer = Annotated[Server, Depends(_current_server)]
