from typing import Annotated
from uuid import UUID

from fastapi import Response
from pydantic import BaseModel, Field

from tiebreak.server.access import Owner, RestrictedKind, lock_members
from tiebreak.server.context import CurrentServer
from tiebreak.server.http.router import JsonReply, Name, api_router
from tiebreak.server.http.stale_edits import Seen
from tiebreak.server.restricted import restrictions

router = api_router("access")


class Restriction(BaseModel):
    kind: RestrictedKind
    name: Name
    """Or its ID."""
    people: Annotated[list[UUID], Field(max_length=10_000)] | None
    """The IDs of members, or the `user_id` of CI keys. Null lifts the restriction."""


@router.get("/restrictions")
def list_restrictions(server: CurrentServer, who: Owner) -> Response:
    with server.db.read() as conn:
        return JsonReply(restrictions.list_restricted(conn, who.workspace_id))


@router.get("/restrictions/followers")
def list_followers(server: CurrentServer, who: Owner) -> Response:
    """The datasets and prompts that are restricted because they hold text from something that is."""
    with server.db.read() as conn:
        return JsonReply(restrictions.list_followers(conn, who.workspace_id))


@router.put("/restrictions")
def store_restriction(server: CurrentServer, who: Owner, wanted: Restriction, seen: Seen) -> Response:
    with server.db.write() as tx:
        if seen.stamp:
            lock_members(tx, who.workspace_id)
            seen.check(restrictions.named_people(tx.conn, who.workspace_id))
        restrictions.restrict(tx, who, wanted.kind, wanted.name, wanted.people)
    return JsonReply({})
