"""Asks every feature what depends on something, for the confirmation of its deletion."""

from collections.abc import Sequence
from typing import TypedDict
from uuid import UUID

from fastapi import Request

from tiebreak.server.access import Editor
from tiebreak.server.context import server_of
from tiebreak.server.dependents import DeletableKind, DeletionTarget
from tiebreak.server.http.router import JsonReply, api_router

router = api_router("server")

_MOST_NAMED = 8


class DependentsGroup(TypedDict):
    effect: str
    names: Sequence[str]
    forbids: bool
    count: int


@router.get("/dependents")
def list_dependents(request: Request, who: Editor, kind: DeletableKind, id: UUID) -> JsonReply[list[DependentsGroup]]:
    """What deleting something of this `kind` would affect. Each group has its first `names`, and a `count`."""
    finders = [find for feature in request.app.state.features for find in feature.dependents]
    with server_of(request).db.read() as conn:
        found = [group for find in finders for group in find(conn, who, DeletionTarget(kind, id)) if group.names]
    return JsonReply(
        [
            DependentsGroup(
                effect=each.effect, names=each.names[:_MOST_NAMED], forbids=each.forbids, count=len(each.names)
            )
            for each in sorted(found, key=lambda each: not each.forbids)
        ]
    )
