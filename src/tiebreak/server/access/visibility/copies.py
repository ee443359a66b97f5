"""Which datasets and judges hold text from which projects and datasets, so that they are restricted with those."""

from collections.abc import Collection
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access.events import ACCESS_CHANGED
from tiebreak.server.access.tables import copied_from
from tiebreak.server.db import changes, dialects
from tiebreak.server.db.columns import schema
from tiebreak.server.db.database import Transaction


def note_copy(tx: Transaction, workspace_id: UUID, holder_id: UUID, source_ids: Collection[UUID]) -> None:
    """Call when a dataset or a prompt takes in text from these projects or datasets."""
    holder = {"workspace_id": workspace_id, "holder_id": holder_id}
    known = tx.conn.scalars(sa.select(copied_from.c.source_id).filter_by(**holder))
    rows = [holder | {"source_id": each, "follows": True} for each in sorted(set(source_ids) - {holder_id, *known})]
    if rows:
        tx.conn.execute(dialects.insert(tx.conn, copied_from).on_conflict_do_nothing(), rows)
        changes.announce(tx, ACCESS_CHANGED)


def copies_of_sources(conn: sa.Connection, workspace_id: UUID, sources: Collection[UUID]) -> dict[UUID, UUID]:
    """Return what holds their text, or a copy of a copy of it, each with one of these sources."""
    if not sources:
        return {}
    prompts, gated = schema.tables["prompts"], schema.tables["gated_prompts"]  # by name, as they are later features'
    # Production serves these, and nothing may stop their rollback.
    released = sa.select(prompts.c.id).where(prompts.c.name == gated.c.prompt)
    released = released.where(prompts.c.workspace_id == workspace_id, gated.c.workspace_id == workspace_id)
    query = sa.select(*copied_from.c["holder_id", "source_id"]).filter_by(workspace_id=workspace_id, follows=True)
    pairs = conn.execute(query.where(copied_from.c.holder_id.not_in(released))).all()
    found = {source: source for source in sources}
    while more := {holder: found[source] for holder, source in pairs if source in found and holder not in found}:
        found |= more
    return {holder: source for holder, source in found.items() if holder != source}


def detach_copy(tx: Transaction, workspace_id: UUID, holder_id: UUID, source_ids: Collection[UUID]) -> None:
    theirs = copied_from.update().filter_by(workspace_id=workspace_id, holder_id=holder_id)
    tx.conn.execute(theirs.where(copied_from.c.source_id.in_(source_ids)).values(follows=False))


def sources_of_copy(conn: sa.Connection, workspace_id: UUID, holder_id: UUID) -> set[UUID]:
    query = sa.select(copied_from.c.source_id).filter_by(workspace_id=workspace_id, holder_id=holder_id, follows=True)
    return set(conn.scalars(query))


def forget_copy(tx: Transaction, workspace_id: UUID, holder_id: UUID, source_ids: Collection[UUID]) -> None:
    """Call when the last of their text is erased. What was copied from the holder may have some, so it follows them."""
    if not source_ids:
        return
    later = sa.select(copied_from.c.holder_id).filter_by(workspace_id=workspace_id, source_id=holder_id, follows=True)
    for each in tx.conn.scalars(later).all():
        note_copy(tx, workspace_id, each, source_ids)
    theirs = copied_from.delete().filter_by(workspace_id=workspace_id, holder_id=holder_id)
    tx.conn.execute(theirs.where(copied_from.c.source_id.in_(source_ids)))
    changes.announce(tx, ACCESS_CHANGED)
