"""Who may open a page, and the pages that belong to no feature. Every page declares one of the `…Page` types."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from tiebreak.server.access.callers import PUBLIC, Needs, identify_caller
from tiebreak.server.access.roles import Permission, Principal
from tiebreak.server.errors import NotFound
from tiebreak.server.http.router import JsonReply
from tiebreak.server.web.page import OWN_WORKSPACE, BasePage
from tiebreak.server.web.registry import Found, page_router
from tiebreak.server.web.serving import static_file


class Page(BasePage[Principal]):
    def can(self, permission: str) -> bool:
        return self.who.can(Permission[permission])


async def _visitor(request: Request) -> None:
    request.state.visitor = await identify_caller(request)  # so that a refusal still shows the sidebar


def _opens(permission: Permission) -> object:
    async def open_page(
        request: Request,
        workspace_id: str,
        _: Annotated[None, Depends(_visitor)],
        who: Annotated[Principal, Depends(Needs(permission))],
    ) -> Page:
        page = Page(request, who)
        named = page.query.get("organizationId", workspace_id) if workspace_id == OWN_WORKSPACE else workspace_id
        if named.lower() not in (OWN_WORKSPACE, str(who.workspace_id)):
            raise NotFound("This link is for another workspace, which you cannot enter with this sign-in.")
        if workspace_id == OWN_WORKSPACE:
            kept = {name: page.query.getlist(name) for name in page.query if name != "organizationId"}
            raise HTTPException(303, headers={"location": page.url(*request.scope["path"].split("/")[3:], **kept)})
        return page

    return Depends(open_page)


IdentifiedPage = Annotated[Page, _opens(Permission.IDENTIFY)]
ReaderPage = Annotated[Page, _opens(Permission.READ)]
ReviewerPage = Annotated[Page, _opens(Permission.REVIEW)]
EditorPage = Annotated[Page, _opens(Permission.EDIT)]
OwnerPage = Annotated[Page, _opens(Permission.ADMINISTER)]

router = page_router()
unprefixed = APIRouter(include_in_schema=False)
unprefixed.add_api_route("/static/{version}/{name:path}", static_file, dependencies=PUBLIC)


def _to_first_section(page: Page) -> Response:
    return page.redirect(page.url(page.nav[0].path))


@unprefixed.get("/")
async def start(request: Request, who: Annotated[Principal, Depends(Needs(Permission.IDENTIFY))]) -> Response:
    """The home page comes first in the sidebar. A role that may not open it starts where it may."""
    return _to_first_section(Page(request, who))


@router.get("")
async def start_in_workspace(page: IdentifiedPage) -> Response:
    return _to_first_section(page)


@router.get("/search")
def search(page: IdentifiedPage, q: Annotated[str, Query(max_length=400)] = "") -> Response:
    """What the command palette offers."""
    finders = [each.search for each in page.site.pages if each.search] if q and page.can("READ") else []
    tabs = [tab for tab in page.settings if q and q.lower() in tab.label.lower()]
    found = [each for find in finders for each in find(page, q)]
    found += [Found(tab.label, page.url("settings", tab.path), "Settings") for tab in tabs]
    return JsonReply([each._asdict() for each in found])
