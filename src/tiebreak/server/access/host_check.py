"""Answers only to the server's own names, so that a site which points its name at this machine gets nothing."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Receive, Scope, Send

from tiebreak.server.http.router import JsonReply
from tiebreak.server.settings import Settings


class HostCheck:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._public = urlsplit(settings.public_url).netloc.encode()
        self._names = {"localhost", *map(_name_of, (self._public.decode(), *settings.trusted_hosts))}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        host = next((value for name, value in scope.get("headers", ()) if name == b"host"), self._public)
        if (
            host == self._public
            or scope["path"] == "/health"
            or self._is_ours(name := _name_of(host.decode("latin-1")))
        ):
            return await self._app(scope, receive, send)
        detail = (
            f"This server does not answer to the name {name[:100]!r}. If it should, start it with --public-url, "
            "or add the name to TIEBREAK_TRUSTED_HOSTS."
        )
        return await JsonReply({"detail": detail}, 400)(scope, receive, send)

    def _is_ours(self, name: str) -> bool:
        try:
            return name in self._names or bool(ip_address(name))  # an address is no other site's origin
        except ValueError:
            return False


def _name_of(host: str) -> str:
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return name.lower().rstrip(".")
