"""The log of deliveries keeps what it sent, and a rule's webhook sends whole runs."""

import re
from collections.abc import Callable, Collection
from datetime import timedelta
from functools import partial
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.db import bulk
from tiebreak.server.db.database import Transaction
from tiebreak.server.delivery import EventType
from tiebreak.server.delivery.tables import deliveries
from tiebreak.server.evaluators.actions import RULE_MATCHED
from tiebreak.server.evaluators.tables import rule_tasks, rules_table
from tiebreak.server.traces import RunQuery, run_store

Condition = sa.ColumnElement[bool]

_MARGIN = timedelta(minutes=10)
"""For a slow transaction, and for replicas whose clocks differ."""
_UUID = re.compile(rb"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")


def payload_names_any(text: bytes, ids: Collection[UUID]) -> bool:
    return any(UUID(each.decode()) in ids for each in _UUID.findall(text))


def deliveries_carrying(
    conn: sa.Connection, workspace_id: UUID, event: EventType, test: Callable[[bytes], bool], *among: Condition
) -> list[UUID]:
    """Return the deliveries whose payload passes the test."""
    query = sa.select(deliveries.c.id, sa.type_coerce(deliveries.c.payload, sa.LargeBinary)).where(*among)
    query = query.filter_by(workspace_id=workspace_id, event=event.name).execution_options(yield_per=20)
    return [delivery_id for delivery_id, payload in conn.execute(query) if test(payload)]


def forget_deliveries(tx: Transaction, delivery_ids: list[UUID]) -> None:
    for some in bulk.in_batches(delivery_ids):
        tx.conn.execute(deliveries.delete().where(deliveries.c.id.in_(some)))


def forget_delivered_runs(tx: Transaction, workspace_id: UUID, query: RunQuery) -> None:
    """Call while their tasks are still there. Those say when each was sent, so that little of the log is read."""
    calling = sa.select(rules_table.c.id, rules_table.c.channel_ids).filter_by(workspace_id=workspace_id)
    channels = {key: [*map(UUID, channel_ids)] for key, channel_ids in tx.conn.execute(calling) if channel_ids}
    if not channels:
        return
    ids = {run.key: run.id for run in run_store(tx.conn, workspace_id).iter_runs(query, with_bodies=False)}
    task = rule_tasks.c
    acted = sa.select(task.rule_id, sa.func.min(task.created_at), sa.func.max(task.due_at)).group_by(task.rule_id)
    acted = acted.where(task.rule_id.in_(channels), bulk.among(task.run_key, ids), task.has_acted)
    is_theirs = partial(payload_names_any, ids=set(ids.values()))
    for rule_id, first, last in tx.conn.execute(acted).all():
        when = deliveries.c.created_at.between(first - _MARGIN, last + _MARGIN)
        where = deliveries.c.channel_id.in_(channels[rule_id])
        forget_deliveries(tx, deliveries_carrying(tx.conn, workspace_id, RULE_MATCHED, is_theirs, where, when))
