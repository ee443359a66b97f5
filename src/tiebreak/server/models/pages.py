"""The page of model connections."""

from fastapi import Response

from tiebreak.server.access.pages import OwnerPage
from tiebreak.server.access.roles import Permission
from tiebreak.server.core.web.registry import Pages, SettingsTab, page_router
from tiebreak.server.models import connections

router = page_router()


@router.get("/settings/models")
def list_connections(page: OwnerPage) -> Response:
    with page.server.db.read() as conn:
        return page.render("models/list.html", connections=connections.find_all(conn, page.who.workspace_id))


PAGES = Pages(__file__, [router], settings=[SettingsTab("Models", "models", Permission.ADMINISTER, order=30)])
