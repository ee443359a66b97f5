"""The settings tab of restrictions, and a prompt's named owners on its page."""

from typing import get_args
from uuid import UUID

import sqlalchemy as sa
from fastapi import Response

from tiebreak.server import access
from tiebreak.server.prompts import read_repo
from tiebreak.server.restricted import restrictions
from tiebreak.server.web.registry import page_router

router = page_router()


@router.get("/settings/restrictions")
def restrictions_page(page: access.OwnerPage) -> Response:
    workspace_id = page.who.workspace_id
    with page.server.db.read() as conn:
        return page.render(
            "restricted/list.html",
            restricted=restrictions.list_restricted(conn, workspace_id),
            followers=restrictions.list_restricted_copies(conn, workspace_id),
            seen=restrictions.named_people(conn, workspace_id),
            everyone=access.list_members(conn, workspace_id, with_services=True),
            names={kind: _unrestricted(conn, workspace_id, kind) for kind in get_args(access.RestrictedKind)},
        )


def _unrestricted(conn: sa.Connection, workspace_id: UUID, kind: access.RestrictedKind) -> dict[UUID, str]:
    """Restricting one anew would drop the people whom it already names."""
    taken = access.list_restrictions(conn, workspace_id, kind=kind)
    return {
        key: name for key, name in restrictions.names_of(conn, workspace_id, kind).items() if (kind, key) not in taken
    }


def owners_badge(page: access.Page, prompt: str) -> str:
    with page.server.db.read() as conn:
        owners = access.prompt_owners(conn, page.who.workspace_id, read_repo(conn, page.who.workspace_id, prompt).id)
    return "" if owners is None else page.fragment("restricted/owners.html", names=sorted(owners.values()))
