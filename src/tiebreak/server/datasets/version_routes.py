"""Routes for a dataset's versions, tags and splits."""

from uuid import UUID

from fastapi import Response
from pydantic import BaseModel

from tiebreak.server.access import Editor, Reader
from tiebreak.server.context import CurrentServer
from tiebreak.server.datasets import examples, metadata_edits, versions
from tiebreak.server.datasets.catalog import get_dataset, lock_dataset
from tiebreak.server.datasets.wire import PageSize
from tiebreak.server.errors import Invalid
from tiebreak.server.http.router import JsonReply, Name, Offset, UtcTime, api_router
from tiebreak.server.http.stale_edits import Seen

router = api_router("datasets")


class TagMove(BaseModel):
    tag: Name
    as_of: Name
    """A time, or another tag."""


class SplitChange(BaseModel):
    split_name: Name
    examples: list[UUID]
    remove: bool = False
    action: metadata_edits.SplitAction = "add"
    """`move` also takes the examples out of their other splits, but for `critical`."""
    seen_version: UtcTime | None = None
    """The version that the caller saw. If these examples' splits have changed since, the request is refused."""


@router.get("/datasets/{dataset_id}/versions")
def list_versions(
    server: CurrentServer,
    who: Reader,
    dataset_id: UUID,
    search: str | None = None,
    offset: Offset = 0,
    limit: PageSize = 100,
) -> Response:
    with server.db.read() as conn:
        dataset = get_dataset(conn, who.workspace_id, dataset_id)
        return JsonReply(versions.list_versions(conn, dataset, search=search, offset=offset, limit=limit))


@router.get("/datasets/{dataset_id}/version")
def read_version(
    server: CurrentServer, who: Reader, dataset_id: UUID, as_of: str | None = None, tag: str | None = None
) -> Response:
    if as_of and tag:
        raise Invalid("Give as_of or tag, not both.")
    with server.db.read() as conn:
        return JsonReply(versions.read_version(conn, get_dataset(conn, who.workspace_id, dataset_id), as_of or tag))


@router.get("/datasets/{dataset_id}/versions/diff")
def diff_versions(server: CurrentServer, who: Reader, dataset_id: UUID, from_version: str, to_version: str) -> Response:
    with server.db.read() as conn:
        dataset = get_dataset(conn, who.workspace_id, dataset_id)
        old, new = (versions.version_at(conn, dataset, ref) for ref in (from_version, to_version))
        diff = examples.diff_versions(conn, dataset.id, old, new)
    return JsonReply(
        {"examples_added": diff.added, "examples_modified": diff.modified, "examples_removed": diff.removed}
    )


@router.put("/datasets/{dataset_id}/tags")
def set_tag(server: CurrentServer, who: Editor, dataset_id: UUID, move: TagMove, seen: Seen) -> Response:
    with server.db.write() as tx:
        seen.check(versions.tags_of(tx.conn, lock_dataset(tx, who.workspace_id, dataset_id).id))
        as_of = versions.set_tag(tx, who, dataset_id, move.tag, move.as_of)
        return JsonReply(versions.read_version(tx.conn, get_dataset(tx.conn, who.workspace_id, dataset_id), as_of))


@router.delete("/datasets/{dataset_id}/tags")
def delete_tag(server: CurrentServer, who: Editor, dataset_id: UUID, tag: str, seen: Seen) -> Response:
    with server.db.write() as tx:
        seen.check(versions.tags_of(tx.conn, lock_dataset(tx, who.workspace_id, dataset_id).id))
        versions.delete_tag(tx, who, dataset_id, tag)
    return JsonReply({})


@router.get("/datasets/{dataset_id}/splits")
def list_splits(server: CurrentServer, who: Reader, dataset_id: UUID, as_of: str | None = None) -> Response:
    with server.db.read() as conn:
        version = versions.version_at(conn, get_dataset(conn, who.workspace_id, dataset_id), as_of or None)
        return JsonReply(list(examples.split_sizes(conn, dataset_id, version)) if version else [])


@router.put("/datasets/{dataset_id}/splits")
def change_split(server: CurrentServer, who: Editor, dataset_id: UUID, change: SplitChange) -> Response:
    action: metadata_edits.SplitAction = "remove" if change.remove else change.action
    ids = metadata_edits.edit_split(
        server.db, who, dataset_id, change.examples, change.split_name, action, change.seen_version
    )
    return JsonReply(ids)
