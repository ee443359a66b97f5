"""Queues news for the channels that want it, and keeps the log of what became of it."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any, Literal, TypedDict
from uuid import UUID, uuid4

import sqlalchemy as sa

from tiebreak.server import clock, jobs
from tiebreak.server.db.database import Transaction
from tiebreak.server.delivery.channels import EventType, list_channels
from tiebreak.server.delivery.tables import deliveries
from tiebreak.server.errors import NotFound

SEND_JOB = "deliver"
_UUID = re.compile(rb"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")

DeliveryState = Literal["pending", "delivered", "failed"]


class DeliveryAttempt(TypedDict):
    at: str
    ok: bool
    outcome: str
    milliseconds: int


@dataclass(frozen=True)
class DeliverySummary:
    id: UUID
    workspace_id: UUID
    channel_id: UUID | None
    address: str
    event: str
    subject: str
    state: DeliveryState
    attempts: list[DeliveryAttempt]
    next_try_at: datetime | None
    round: int
    created_at: datetime


@dataclass(frozen=True)
class Delivery(DeliverySummary):
    text: str
    link: str | None
    payload: dict[str, Any]


def deliver(
    tx: Transaction,
    workspace_id: UUID,
    event: EventType,
    subject: str,
    payload: Mapping[str, Any],
    *,
    text: str = "",
    link: str | None = None,
    about: Collection[str] = (),
    to: Collection[UUID | str] | None = None,
    emails: Collection[str] = (),
) -> list[UUID]:
    """Send news once this transaction commits, and return the deliveries' IDs.

    People get `subject` (one line), `text` and `link` (a path on this server), all plain text; programs get `payload`.
    It goes to the channels that subscribe to the event, unless their filters rule out what it is `about` (names and
    IDs of prompts, releases or projects), or else to just the channels that `to` names. `emails` get it as well.
    """
    recipients: list[tuple[UUID | None, str]] = [
        (channel.id, channel.address)
        for channel in list_channels(tx.conn, workspace_id)
        if not channel.paused
        and (channel.wants(event.name, about) if to is None else channel.id in to or channel.name in to)
    ]
    recipients += [(None, address) for address in dict.fromkeys(emails)]
    news = {"event": event.name, "subject": subject, "text": text, "link": link, "payload": dict(payload)}
    queued = []
    for channel_id, address in recipients:
        place = {"id": uuid4(), "workspace_id": workspace_id, "channel_id": channel_id, "address": address}
        insert = deliveries.insert().values(**place, **news, state="pending", attempts=[], round=0)
        entry = DeliverySummary(*tx.conn.execute(insert.returning(*_columns(DeliverySummary))).one())
        schedule(tx, entry)
        queued.append(entry.id)
    return queued


def schedule(tx: Transaction, entry: DeliverySummary, failures: int = 0, delay: timedelta = timedelta()) -> None:
    tx.conn.execute(deliveries.update().filter_by(id=entry.id).values(state="pending", next_try_at=clock.now() + delay))
    work = {"delivery": entry.id, "round": entry.round, "failures": failures}
    jobs.enqueue(tx, entry.workspace_id, SEND_JOB, work, delay, lane=f"channel {entry.channel_id or 'mail'}")


def redeliver(tx: Transaction, workspace_id: UUID, delivery_id: UUID) -> Delivery:
    """Send it again now, under the same ID and with a full set of retries."""
    again = deliveries.update().filter_by(workspace_id=workspace_id, id=delivery_id)
    tx.conn.execute(again.values(round=deliveries.c.round + 1))
    schedule(tx, get_delivery(tx.conn, workspace_id, delivery_id))
    return get_delivery(tx.conn, workspace_id, delivery_id)


def find_delivery(conn: sa.Connection, workspace_id: UUID, delivery_id: UUID) -> Delivery | None:
    row = conn.execute(sa.select(*_columns(Delivery)).filter_by(workspace_id=workspace_id, id=delivery_id)).first()
    return Delivery(*row) if row else None


def get_delivery(conn: sa.Connection, workspace_id: UUID, delivery_id: UUID) -> Delivery:
    if found := find_delivery(conn, workspace_id, delivery_id):
        return found
    raise NotFound(f"There is no delivery {delivery_id}. `tiebreak webhook log` lists them.")


def list_deliveries(
    conn: sa.Connection,
    workspace_id: UUID,
    channel_id: UUID | None = None,
    state: DeliveryState | None = None,
    offset: int = 0,
    limit: int = 50,
) -> list[DeliverySummary]:
    """Newest first."""
    wanted = {name: value for name, value in (("channel_id", channel_id), ("state", state)) if value}
    query = sa.select(*_columns(DeliverySummary)).filter_by(workspace_id=workspace_id, **wanted)
    query = query.order_by(deliveries.c.created_at.desc(), deliveries.c.id).offset(offset).limit(limit)
    return [DeliverySummary(*row) for row in conn.execute(query)]


def payload_names_any(text: bytes, ids: Collection[UUID]) -> bool:
    return any(UUID(each.decode()) in ids for each in _UUID.findall(text))


def deliveries_carrying(
    conn: sa.Connection,
    workspace_id: UUID,
    event: EventType,
    test: Callable[[bytes], bool],
    *among: sa.ColumnElement[bool],
) -> list[UUID]:
    """Return the deliveries whose payload passes the test."""
    query = sa.select(deliveries.c.id, sa.type_coerce(deliveries.c.payload, sa.LargeBinary)).where(*among)
    query = query.filter_by(workspace_id=workspace_id, event=event.name).execution_options(yield_per=20)
    return [delivery_id for delivery_id, payload in conn.execute(query) if test(payload)]


def forget_deliveries(tx: Transaction, delivery_ids: list[UUID]) -> None:
    tx.execute_in(deliveries.delete(), deliveries.c.id, delivery_ids)


def _columns(shape: type[DeliverySummary]) -> Sequence[sa.Column[Any]]:
    return [deliveries.c[field.name] for field in fields(shape)]
