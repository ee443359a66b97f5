"""Items that ingestion could not store. They are kept, because the SDKs never show their users a refusal."""

import hashlib
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access import Principal, hidden_ids
from tiebreak.server.db import bulk, dialects
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import ApiError, Forbidden, NotFound
from tiebreak.server.traces.masks import mask_for
from tiebreak.server.traces.tables import rejected_items

MOST_KEPT = 10_000


class Rejection(NamedTuple):
    item: str
    """Such as `post.<run ID>`."""
    error: ApiError
    payload: bytes


def keep_rejections(tx: Transaction, who: Principal, rejections: Sequence[Rejection]) -> None:
    if not rejections:
        return
    if mask := mask_for(tx.conn, who.workspace_id, None):
        rejections = [
            Rejection(item, ApiError(mask.text(str(error))), mask.file(payload, "text/plain"))
            for item, error, payload in rejections[-MOST_KEPT:]
        ]
    rows = [
        {
            "workspace_id": who.workspace_id,
            "digest": hashlib.sha256(ascii(item).encode() + payload).digest(),
            "item": item[:400],
            "reason": str(error)[:1000],
            "sender": who.name,
            "payload": payload,
        }
        for item, error, payload in rejections[-MOST_KEPT:]
    ]
    tx.conn.execute(dialects.insert(tx.conn, rejected_items).on_conflict_do_nothing(), rows)
    ours = rejected_items.c.workspace_id == who.workspace_id
    newest = sa.select(rejected_items.c.id).where(ours).order_by(rejected_items.c.id.desc())
    if too_old := tx.conn.scalar(newest.offset(MOST_KEPT).limit(1)):
        tx.conn.execute(rejected_items.delete().where(ours, rejected_items.c.id <= too_old))


def list_rejections(conn: sa.Connection, workspace_id: UUID, offset: int, limit: int) -> list[dict[str, Any]]:
    """Newest first, without their payloads."""
    query = sa.select(*rejected_items.c["id", "item", "reason", "sender", "created_at"])
    query = query.filter_by(workspace_id=workspace_id).order_by(rejected_items.c.id.desc())
    withheld = {"reason": "It may quote a restricted project. Ask an owner."} if hidden_ids() else {}
    return [row._asdict() | withheld for row in conn.execute(query.offset(offset).limit(limit))]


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
