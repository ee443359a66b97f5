"""Files attached to runs, and the signed links that the SDKs fetch them by, without a key."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.core import bulk, dialects
from tiebreak.server.core.context import Server
from tiebreak.server.core.database import Transaction
from tiebreak.server.core.errors import NotFound
from tiebreak.server.traces.tables import run_attachments

LINK_LIFETIME = timedelta(hours=24)
_LISTING = sa.select(*run_attachments.c["run_key", "name", "id", "mime_type"])


class Attachment(NamedTuple):
    name: str
    mime_type: str
    data: bytes


class Link(NamedTuple):
    path: str
    mime_type: str


def save_attachments(tx: Transaction, workspace_id: UUID, run_key: int, files: Collection[Attachment]) -> None:
    """Add or replace files by name."""
    insert = dialects.insert(tx.conn, run_attachments)
    upsert = insert.on_conflict_do_update(
        index_elements=["run_key", "name"],
        set_={"mime_type": insert.excluded.mime_type, "data": insert.excluded.data},
        where=run_attachments.c.data != insert.excluded.data,
    )
    owner = {"workspace_id": workspace_id, "run_key": run_key}
    for file in files:
        tx.conn.execute(upsert, owner | file._asdict())


def remove_attachments(conn: sa.Connection, run_keys: Collection[int]) -> None:
    conn.execute(run_attachments.delete().where(bulk.among(run_attachments.c.run_key, run_keys)))


def read_attachments(conn: sa.Connection, run_key: int) -> list[Attachment]:
    query = sa.select(*run_attachments.c[Attachment._fields]).filter_by(run_key=run_key)
    return [Attachment(*row) for row in conn.execute(query.order_by(run_attachments.c.name))]


def links(server: Server, conn: sa.Connection, run_keys: Collection[int]) -> Mapping[int, dict[str, Link]]:
    """Return each run's links by file name."""
    found: dict[int, dict[str, Link]] = defaultdict(dict)
    theirs = bulk.among(run_attachments.c.run_key, run_keys)
    for run_key, name, file_id, mime_type in conn.execute(_LISTING.where(theirs)):
        token = server.signer.sign(f"run-attachment/{file_id}", LINK_LIFETIME)
        found[run_key][name] = Link(f"/run-attachments/{file_id}?token={token}", mime_type)
    return found


def follow_link(server: Server, conn: sa.Connection, file_id: UUID, token: str) -> Attachment:
    server.signer.verify(f"run-attachment/{file_id}", token)
    row = conn.execute(sa.select(*run_attachments.c[Attachment._fields]).filter_by(id=file_id)).first()
    if row is None:
        raise NotFound("This attachment was deleted.")
    return Attachment(*row)
