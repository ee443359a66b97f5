"""One path for each route, whichever prefix or trailing slash an SDK's endpoint adds."""

import re

from starlette.types import ASGIApp, Receive, Scope, Send

_PREFIX = re.compile(r"^(?:/v1)?(?:/api)?(?:/v1)?(?=/)")


class CanonicalPaths:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["path"] = _PREFIX.sub("", scope["path"]).rstrip("/") or "/"
        await self._app(scope, receive, send)
