"""Annotation queues and their settings. A rubric is the questions that one asks: feedback keys, with guidance."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, cast
from uuid import UUID, uuid4

import sqlalchemy as sa

from tiebreak.server import clock
from tiebreak.server.access import BLINDING_CHANGED, Principal, hidden_ids, record_audit, users_table
from tiebreak.server.datasets import get_dataset
from tiebreak.server.db import changes, dialects
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Conflict, Invalid, NotFound
from tiebreak.server.evidence import comparisons
from tiebreak.server.feedback import FeedbackScale, NewFeedbackConfig, create_feedback_config, list_feedback_configs
from tiebreak.server.reviews.queues import progress
from tiebreak.server.reviews.schemas import requests
from tiebreak.server.reviews.schemas.replies import QueueReply
from tiebreak.server.reviews.tables import assignments, labels, pairings_table, queues_table, review_items
from tiebreak.server.traces import is_hidden_project

Queue = sa.Row[Any]
Rubric = list[dict[str, Any]]

_DEFAULTS = {
    "rubric_items": [],
    "num_reviewers_per_item": 1,
    "reviewer_access_mode": "any",
    "enable_reservations": True,
    "reservation_minutes": 5,
}
_CLEARABLE = ("description", "rubric_instructions", "default_dataset", "metadata")
_CONDITIONS = ("required_if", "visible_if")


def _visible(workspace_id: UUID) -> sa.Select[*tuple[Any, ...]]:
    """A queue is hidden too from those who may not see all that it holds."""
    query = queues_table.select().filter_by(workspace_id=workspace_id)
    if not (hidden := hidden_ids()):
        return query
    holds_hidden = sa.exists().where(
        review_items.c.queue_id == queues_table.c.id, is_hidden_project(review_items.c.project_id)
    )
    pairs_hidden = sa.exists().where(
        pairings_table.c.queue_id == queues_table.c.id, pairings_table.c.dataset_id.in_(hidden)
    )
    return query.where(queues_table.c.id.not_in(hidden), ~holds_hidden, ~pairs_hidden)


def get_queue(conn: sa.Connection, workspace_id: UUID, queue_id: UUID) -> Queue:
    queue = conn.execute(_visible(workspace_id).filter_by(id=queue_id)).first()
    if queue is None:
        raise NotFound(f"No annotation queue has the ID {queue_id}.")
    return queue


def lock_queue(tx: Transaction, workspace_id: UUID, queue_id: UUID) -> Queue:
    """Every change to a queue, its items or their reviews starts here."""
    tx.lock("queue", queue_id)
    return get_queue(tx.conn, workspace_id, queue_id)


def lock_single_queue(tx: Transaction, workspace_id: UUID, queue_id: UUID) -> Queue:
    queue = lock_queue(tx, workspace_id, queue_id)
    if queue.queue_type == "pairwise":
        raise Conflict(f"The queue {queue.name!r} is pairwise. Its items are fixed, and it takes only blind answers.")
    return queue


def create_queue(
    tx: Transaction, who: Principal, new: requests.NewQueue, queue_type: requests.QueueType = "single"
) -> Queue:
    identity = {"id": new.id or uuid4(), "workspace_id": who.workspace_id, "name": new.name, "queue_type": queue_type}
    if repeated := tx.conn.execute(_visible(who.workspace_id).filter_by(**identity)).first():
        return repeated
    tx.lock("queue names", who.workspace_id)
    insert = dialects.insert(tx.conn, queues_table).values(_DEFAULTS | _columns(tx, who, new, []) | identity)
    created = tx.conn.execute(insert.on_conflict_do_nothing().returning(queues_table)).first()
    if created is None:
        raise Conflict(f"An annotation queue named {new.name!r}, or one with this ID, already exists.")
    return created


def update_queue(tx: Transaction, who: Principal, queue_id: UUID, change: requests.QueueChange) -> Queue:
    before = lock_queue(tx, who.workspace_id, queue_id)
    if before.queue_type == "pairwise":
        _require_same_reviewing(before, change)
    if change.name not in (None, before.name):
        tx.lock("queue names", who.workspace_id)
        if tx.conn.scalar(sa.select(queues_table.c.id).filter_by(workspace_id=who.workspace_id, name=change.name)):
            raise Conflict(f"An annotation queue named {change.name!r} already exists.")
    update = queues_table.update().filter_by(id=queue_id).values(_columns(tx, who, change, before.rubric_items))
    queue = tx.conn.execute(update.returning(queues_table)).one()
    progress.close_finished(tx, queue)
    return queue


def delete_queue(tx: Transaction, who: Principal, queue_id: UUID) -> None:
    """Answers about single runs are feedback on them, and stay. A pairwise queue's labels go with it."""
    queue = lock_queue(tx, who.workspace_id, queue_id)
    if tx.conn.scalar(sa.select(pairings_table.c.decides).filter_by(queue_id=queue_id)):
        raise Conflict(
            f"A comparison's verdict rests on the queue {queue.name!r}, so it goes only with that comparison."
        )
    tx.conn.execute(labels.delete().filter_by(batch=queue_id, workspace_id=who.workspace_id))
    tx.conn.execute(queues_table.delete().filter_by(id=queue_id))
    record_audit(tx, who, "queue.delete", queue.name, id=queue_id)


def list_queues(conn: sa.Connection, who: Principal, asked: requests.QueueQuery) -> Sequence[Queue]:
    equal = {"name": asked.name, "default_dataset": asked.dataset_id, "queue_type": asked.queue_type}
    query = _visible(who.workspace_id)
    query = query.filter_by(**{name: value for name, value in equal.items() if value is not None})
    if asked.ids is not None:
        query = query.where(queues_table.c.id.in_(asked.ids))
    if asked.name_contains:
        query = query.where(queues_table.c.name.icontains(asked.name_contains, autoescape=True))
    if asked.assigned_to_me:
        query = query.where(queues_table.c.id.in_(sa.select(assignments.c.queue_id).filter_by(user_id=who.user_id)))
    order = queues_table.c[asked.sort_by]
    query = query.order_by(order.desc() if asked.sort_by_desc else order, queues_table.c.id)
    return conn.execute(query.offset(asked.offset).limit(asked.limit)).all()


def queues_holding(conn: sa.Connection, workspace_id: UUID, run_id: UUID) -> Sequence[Queue]:
    holding = queues_table.c.id.in_(sa.select(review_items.c.queue_id).filter_by(run_id=run_id))
    return conn.execute(_visible(workspace_id).where(holding)).all()


def sizes_of(conn: sa.Connection, ids: Sequence[UUID]) -> dict[UUID, tuple[int, int]]:
    """Return each queue's number of finished items, and of all its items."""
    counts = sa.select(review_items.c.queue_id, sa.func.count(review_items.c.completed_at), sa.func.count())
    found = conn.execute(counts.where(review_items.c.queue_id.in_(ids)).group_by(review_items.c.queue_id))
    return dict.fromkeys(ids, (0, 0)) | {queue_id: (done, total) for queue_id, done, total in found}


def waiting_beside_releases(conn: sa.Connection, workspace_id: UUID, limit: int) -> Sequence[Queue]:
    """Return the newest queues with work in them, but for those that a release's own status shows."""
    gates = sa.select(pairings_table.c.queue_id).join(comparisons, comparisons.c.id == pairings_table.c.comparison_id)
    gates = gates.where(
        pairings_table.c.workspace_id == workspace_id, pairings_table.c.decides, comparisons.c.kind == "gate"
    )
    has_work = sa.exists().where(review_items.c.queue_id == queues_table.c.id, progress.IS_OPEN)
    query = _visible(workspace_id).where(has_work, queues_table.c.id.not_in(gates))
    return conn.execute(query.order_by(queues_table.c.created_at.desc()).limit(limit)).all()


def add_question(
    tx: Transaction, who: Principal, queue_id: UUID, question: requests.RubricItem, scale: FeedbackScale | None
) -> Queue:
    """`scale` becomes the key's feedback config, unless it has one."""
    queue, key = lock_single_queue(tx, who.workspace_id, queue_id), question.feedback_key
    if scale and not list_feedback_configs(tx.conn, who.workspace_id, keys=[key]):
        create_feedback_config(tx, who, NewFeedbackConfig(feedback_key=key, feedback_config=scale))
    if len(queue.rubric_items) >= requests.MOST_QUESTIONS:
        raise Conflict(f"A rubric may have at most {requests.MOST_QUESTIONS} questions.")
    return update_queue(tx, who, queue_id, requests.QueueChange(rubric_items=[*queue.rubric_items, question]))


def shown_queues(conn: sa.Connection, found: Sequence[Queue]) -> list[QueueReply]:
    ids = [queue.id for queue in found]
    waiting = {queue_id: total - done for queue_id, (done, total) in sizes_of(conn, ids).items()}
    people = sa.select(assignments.c.queue_id, *users_table.c["id", "name"]).where(assignments.c.queue_id.in_(ids))
    assigned = defaultdict(list)
    for queue_id, user_id, name in conn.execute(people.join(users_table, users_table.c.id == assignments.c.user_id)):
        assigned[queue_id].append({"id": user_id, "name": name})
    shown = [
        {name: value for name, value in queue._asdict().items() if name not in ("workspace_id", "announcements")}
        | {
            "tenant_id": queue.workspace_id,
            "rubric_items": with_configs(conn, queue.workspace_id, queue.rubric_items),
            "rubric_keys": [item["feedback_key"] for item in queue.rubric_items],
            "assigned_reviewers": assigned[queue.id],
            "total_runs": waiting[queue.id],
        }
        for queue in found
    ]
    return cast(list[QueueReply], shown)


def _require_same_reviewing(queue: Queue, change: requests.QueueChange) -> None:
    for name in ("num_reviewers_per_item", "reviewer_access_mode"):
        if getattr(change, name) not in (None, getattr(queue, name)):
            raise Conflict(
                f"{name}: fixed once a pairwise queue is open. A release's policy sets `reviewers_per_item`."
            )


def _columns(tx: Transaction, who: Principal, change: requests.QueueChange, rubric: Rubric) -> dict[str, Any]:
    given = {name: getattr(change, name) for name in change.model_fields_set & requests.QueueChange.model_fields.keys()}
    columns = {name: value for name, value in given.items() if value is not None or name in _CLEARABLE}
    if change.num_reviewers_per_item or change.reviewer_access_mode:
        changes.announce(tx, BLINDING_CHANGED)
    if change.default_dataset:
        get_dataset(tx.conn, who.workspace_id, change.default_dataset)
    if change.rubric_items is not None:
        columns["rubric_items"] = stored_rubric(change.rubric_items, rubric)
    return columns | {"updated_at": clock.now()}


def stored_rubric(wanted: Sequence[requests.RubricItem], before: Rubric) -> Rubric:
    """An item that says nothing of its conditions keeps those that it had."""
    earlier = {item["feedback_key"]: item for item in before}
    rubric: dict[str, dict[str, Any]] = {}
    for item in wanted:
        key = item.feedback_key
        if key in rubric:
            raise Invalid(f"rubric_items: the key {key!r} appears twice.")
        kept = {name: earlier.get(key, {}).get(name) for name in _CONDITIONS if name not in item.model_fields_set}
        fields = {name: value for name, value in (item.model_dump() | kept).items() if value is not None}
        for rule in (rule for name in _CONDITIONS if name in fields for rule in fields[name]["rules"]):
            if rule["key"] not in rubric:
                raise Invalid(f"rubric_items: {key!r} depends on {rule['key']!r}, which is not an earlier item.")
        rubric[key] = fields
    return list(rubric.values())


def with_configs(conn: sa.Connection, workspace_id: UUID, rubric: Rubric) -> Rubric:
    found = list_feedback_configs(conn, workspace_id, keys=[item["feedback_key"] for item in rubric]) if rubric else []
    extras = {each["feedback_key"]: {"feedback_config": each, "feedback_config_id": each["id"]} for each in found}
    return [item | extras.get(item["feedback_key"], {}) for item in rubric]
