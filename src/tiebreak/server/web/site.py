"""Every feature's pages, templates and static files, gathered for one application."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from fastapi import Request

from tiebreak.server.web.registry import Pages

if TYPE_CHECKING:
    import jinja2

_SHARED_STYLES = ("base", "shell", "controls", "data", "values", "charts")


class Site:
    def __init__(self, pages: Sequence[Pages]) -> None:
        self.pages = [Pages(__file__), *pages]
        self.nav = sorted((entry for each in pages for entry in each.nav), key=lambda entry: entry.order)
        self.settings = sorted((tab for each in pages for tab in each.settings), key=lambda tab: tab.order)

    @cached_property
    def templates(self) -> "jinja2.Environment":
        from tiebreak.server.web.templating import environment_for

        return environment_for(*(each.folder for each in self.pages))

    @cached_property
    def assets(self) -> dict[str, bytes]:
        files = {
            f"{each.folder.name}/{file.name}": file.read_bytes()
            for each in self.pages
            for file in sorted(each.folder.glob("static/*.*"))
        }
        # First paint waits for every style sheet, so the shared ones travel together.
        return files | {"web/shared.css": b"".join(files[f"web/{name}.css"] for name in _SHARED_STYLES)}

    @cached_property
    def assets_version(self) -> str:
        """One hash for all files, so that modules can import each other by relative path and still be cached."""
        return hashlib.sha256(b"".join(self.assets.values())).hexdigest()[:12]


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site
