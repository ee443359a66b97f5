"""Items that ingestion could not store. They are kept, because the SDKs never show their users a refusal."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access import Principal, hidden_ids
from tiebreak.server.db import bulk
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import ApiError, Forbidden, NotFound
from tiebreak.server.traces.events import mask_for
from tiebreak.server.traces.schemas.ingestion import RejectedItem
from tiebreak.server.traces.tables import rejected_items

MOST_KEPT = 10_000
_MAY_BE_RESTRICTED = "It may quote a restricted project. Ask an owner."


@dataclass(frozen=True)
class Rejection:
    item: str
    """Such as `post.<run ID>`."""
    error: ApiError
    payload: bytes


def keep_rejections(tx: Transaction, who: Principal, rejections: Sequence[Rejection]) -> None:
    if not rejections:
        return
    if mask := mask_for(tx.conn, who.workspace_id, None):
        rejections = [
            Rejection(each.item, ApiError(mask.text(str(each.error))), mask.file(each.payload, "text/plain"))
            for each in rejections[-MOST_KEPT:]
        ]
    rows = [
        {
            "workspace_id": who.workspace_id,
            "digest": hashlib.sha256(ascii(each.item).encode() + each.payload).digest(),
            "item": each.item[:400],
            "reason": str(each.error)[:1000],
            "sender": who.name,
            "payload": each.payload,
        }
        for each in rejections[-MOST_KEPT:]
    ]
    tx.insert_new(rejected_items, *rows)
    ours = rejected_items.c.workspace_id == who.workspace_id
    newest = sa.select(rejected_items.c.id).where(ours).order_by(rejected_items.c.id.desc())
    if too_old := tx.conn.scalar(newest.offset(MOST_KEPT).limit(1)):
        tx.conn.execute(rejected_items.delete().where(ours, rejected_items.c.id <= too_old))


def list_rejections(conn: sa.Connection, workspace_id: UUID, offset: int, limit: int) -> list[RejectedItem]:
    """Newest first, without their payloads."""
    query = sa.select(*rejected_items.c["id", "item", "reason", "sender", "created_at"])
    query = query.filter_by(workspace_id=workspace_id).order_by(rejected_items.c.id.desc())
    found = [RejectedItem(*row) for row in conn.execute(query.offset(offset).limit(limit))]
    return [replace(each, reason=_MAY_BE_RESTRICTED) for each in found] if hidden_ids() else found


def rejected_payload(conn: sa.Connection, workspace_id: UUID, item_id: int) -> bytes:
    if hidden_ids():
        raise Forbidden("A rejected item may come from a project that is restricted to others. Ask an owner.")
    query = sa.select(rejected_items.c.payload).filter_by(workspace_id=workspace_id, id=item_id)
    payload: bytes | None = conn.scalar(query)
    if payload is None:
        raise NotFound(f"There is no rejected item {item_id}.")
    return payload


def find_rejections(conn: sa.Connection, workspace_id: UUID, test: Callable[[bytes], bool]) -> list[int]:
    """Return the IDs of the items whose name and payload pass the test."""
    query = sa.select(*rejected_items.c["id", "item", "payload"]).filter_by(workspace_id=workspace_id)
    found = conn.execute(query.execution_options(yield_per=20))
    return [key for key, item, payload in found if test(b"%b %b" % (item.encode(errors="replace"), payload))]


def delete_rejections(tx: Transaction, ids: Sequence[int]) -> None:
    tx.conn.execute(rejected_items.delete().where(bulk.among(rejected_items.c.id, ids)))


def expire_rejections(tx: Transaction, workspace_id: UUID, before: datetime) -> None:
    ours = rejected_items.delete().filter_by(workspace_id=workspace_id)
    tx.conn.execute(ours.where(rejected_items.c.created_at < before))
