"""One path for each route, whichever prefix or trailing slash an SDK's endpoint adds."""

import re
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Receive, Scope, Send

_PREFIX = re.compile(r"^(?:/v1)?(?:/api)?(?:/v1)?(?=/)")


class CanonicalPaths:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["path"] = _PREFIX.sub("", scope["path"]).rstrip("/") or "/"
        await self._app(scope, receive, send)


class PathPrefix:
    """Serves below the public URL's path, whether or not the proxy takes that off."""

    def __init__(self, app: ASGIApp, public_url: str) -> None:
        self._app, self._prefix = app, urlsplit(public_url).path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and self._prefix:
            if f"{scope['path']}/".startswith(f"{self._prefix}/"):
                scope["path"] = scope["path"].removeprefix(self._prefix) or "/"
            scope["root_path"] = self._prefix
        await self._app(scope, receive, send)
