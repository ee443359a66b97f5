"""One request for a page: who asks, how to link from it, and how to answer."""

from collections.abc import Sequence
from typing import Any, Generic, Protocol, TypeVar
from uuid import UUID

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from markupsafe import Markup

from tiebreak.server.context import server_of
from tiebreak.server.web import links
from tiebreak.server.web.paging import Paging, read_paging
from tiebreak.server.web.registry import Nav, SettingsTab, rendering
from tiebreak.server.web.replies import html_reply
from tiebreak.server.web.site import site_of

OWN_WORKSPACE = "-"
"""Stands for the caller's workspace in a page's path."""

# A place in one list of rows means nothing in the list that other parameters select.
_POSITIONS = ("offset", "cursor", "picked", "whole")


class Visitor(Protocol):
    @property
    def workspace_id(self) -> UUID: ...

    @property
    def user_id(self) -> UUID: ...

    def can(self, permission: Any) -> bool: ...


Who = TypeVar("Who", bound=Visitor | None)


class BasePage(Generic[Who]):
    def __init__(self, request: Request, who: Who) -> None:
        self.request, self.who = request, who
        self.server, self.site = server_of(request), site_of(request)
        self.query = request.query_params
        self.region = request.headers.get("x-region")
        """The ID of the only element that the browser will use, when it is refreshing a part of the page."""
        self._root: str = request.scope.get("root_path", "")

    def api(self, /, *segments: object, **query: Any) -> str:
        """Link to a path below the server's root."""
        return links.build(self._root, *segments, query=query)

    def url(self, /, *segments: object, **query: Any) -> str:
        """Link to a page of the visitor's workspace."""
        who: Visitor | None = self.who
        return self.api("o", who.workspace_id if who else OWN_WORKSPACE, *segments, **query)

    def here(self, /, **changes: Any) -> str:
        """Link to this page with some parameters changed, or removed by None. It starts at the first row again."""
        kept = {name: self.query.getlist(name) for name in self.query if name not in _POSITIONS}
        return self.api(*self.request.scope["path"].split("/"), **kept | changes)

    def asset(self, name: str) -> str:
        if name not in self.site.assets:
            raise LookupError(f"No feature has the static file {name}.")
        return self.api("static", self.site.assets_version, *name.split("/"))

    @property
    def nav(self) -> list[Nav]:
        who: Visitor | None = self.who
        return [entry for entry in self.site.nav if who and who.can(entry.permission)]

    @property
    def settings(self) -> list[SettingsTab]:
        who: Visitor | None = self.who
        return [tab for tab in self.site.settings if who and who.can(tab.permission)]

    def can(self, permission: str) -> bool:
        """Whether the visitor has the permission of this name, such as EDIT."""
        return False

    def paging(self, sorts: Sequence[str] = (), limit: int = 50) -> Paging:
        return read_paging(self.query, sorts, limit)

    def slot(self, name: str, /, **values: Any) -> Markup:
        return Markup().join(each.slots[name](self, **values) for each in self.site.pages if name in each.slots)

    def fragment(self, template: str, /, **values: Any) -> Markup:
        token = rendering.set(self)
        try:
            return Markup(self.site.templates.get_template(template).render(values))
        finally:
            rendering.reset(token)

    def tab(self, label: str, href: str, is_current: bool) -> Markup:
        """For the slot in another feature's row of tabs."""
        return self.fragment("web/tab.html", label=label, href=href, is_current=is_current)

    def render(self, template: str, status: int = 200, /, **values: Any) -> Response:
        return html_reply(self.request, self.fragment(template, **values), status)

    def redirect(self, url: str) -> Response:
        return RedirectResponse(url, status_code=303)
