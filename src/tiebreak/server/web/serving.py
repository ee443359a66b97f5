"""Serves the static files and the links that the SDKs print."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from fastapi import FastAPI, Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from tiebreak.server.errors import NotFound
from tiebreak.server.web.page import OWN_WORKSPACE
from tiebreak.server.web.registry import Pages
from tiebreak.server.web.replies import is_browsing, reply
from tiebreak.server.web.site import Site, site_of

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class _SdkLinks:
    """Sends a browser to the page where a program would get the JSON route of the same path."""

    def __init__(self, app: ASGIApp, patterns: Sequence[str]) -> None:
        self._app, self._paths = app, re.compile("|".join(patterns))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and self._paths.fullmatch(scope["path"]) and is_browsing(Request(scope)):
            scope["path"] = f"/o/{OWN_WORKSPACE}{scope['path']}"
        await self._app(scope, receive, send)


def install(app: FastAPI, pages: Sequence[Pages]) -> None:
    app.state.site = Site(pages)
    app.add_middleware(_SdkLinks, patterns=[pattern for each in pages for pattern in each.sdk_links])


async def static_file(request: Request, version: str, name: str) -> Response:
    site = site_of(request)
    if name not in site.assets:
        raise NotFound("There is no such file.")
    # A page from before an upgrade, or from another replica during one, gets today's file but must not keep it.
    cache = "public, max-age=31536000, immutable" if version == site.assets_version else "no-store"
    return reply(request, site.assets[name], _MEDIA_TYPES[PurePosixPath(name).suffix], 200, cache)
