"""What one running server shares between its features."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request

from tiebreak.server.db.database import Database
from tiebreak.server.settings import Settings
from tiebreak.server.signed_links import Signer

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


def server_of(request: Request) -> Server:
    server: Server = request.app.state.server
    return server


async def _current_server(request: Request) -> Server:  # async keeps it off the thread pool
    return server_of(request)


CurrentServer = Annotated[Server, Depends(_current_server)]
