from tiebreak.server.access import Owner, lock_members, restrict_to_members
from tiebreak.server.context import CurrentServer
from tiebreak.server.http.router import Done, JsonReply, api_router
from tiebreak.server.http.stale_edits import Seen
from tiebreak.server.restricted import restrictions
from tiebreak.server.restricted.schemas import RestrictedCopy, RestrictedResource, RestrictionRequest

router = api_router("access")


@router.get("/restrictions")
def list_restrictions(server: CurrentServer, who: Owner) -> JsonReply[list[RestrictedResource]]:
    with server.db.read() as conn:
        return JsonReply(restrictions.list_restricted(conn, who.workspace_id))


@router.get("/restrictions/followers")
def list_followers(server: CurrentServer, who: Owner) -> JsonReply[list[RestrictedCopy]]:
    """The datasets and prompts that are restricted because they hold text from something that is."""
    with server.db.read() as conn:
        return JsonReply(restrictions.list_restricted_copies(conn, who.workspace_id))


@router.put("/restrictions")
def store_restriction(server: CurrentServer, who: Owner, wanted: RestrictionRequest, seen: Seen) -> JsonReply[Done]:
    with server.db.write() as tx:
        lock_members(tx, who.workspace_id)
        if seen.stamp:
            seen.check(restrictions.named_people(tx.conn, who.workspace_id))
        resource_id, name = restrictions.find_resource(tx.conn, who.workspace_id, wanted.kind, wanted.name)
        restrict_to_members(tx, who, wanted.kind, resource_id, name, wanted.people)
    return JsonReply({})
