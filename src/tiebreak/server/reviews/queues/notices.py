"""Tells people that a queue is waiting for them, and reminds them."""

from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

import sqlalchemy as sa

from tiebreak.gate.findings import plural
from tiebreak.server.access import members_table, users_table
from tiebreak.server.db.database import Transaction
from tiebreak.server.delivery import EventType, deliver
from tiebreak.server.jobs import Job, enqueue
from tiebreak.server.reviews.queues import progress
from tiebreak.server.reviews.queues.items import count_where
from tiebreak.server.reviews.queues.store import Queue
from tiebreak.server.reviews.tables import assignments, queues_table, review_items

OPENED = EventType("review:opened", "A comparison is waiting for people to review it")
ASSIGNED = EventType("review:assigned", "Somebody was asked to review a queue")
REMINDER = EventType("review:reminder", "A queue is still waiting for its reviewers")
REMIND_JOB = "reviews.remind"
REMIND_AFTER = timedelta(days=1)
MOST_REMINDERS = 3


def queue_path(workspace_id: UUID, queue_id: UUID) -> str:
    return f"/o/{workspace_id}/queues/{queue_id}"


def announce(tx: Transaction, queue: Queue, assignee: UUID | None = None) -> None:
    """Say that the queue has opened, or that it has one more reviewer."""
    _tell(tx, queue, ASSIGNED if assignee else OPENED, "needs review", assignee)
    # The latest announcement's reminders are the ones that go out.
    raised = queues_table.update().filter_by(id=queue.id).values(announcements=queues_table.c.announcements + 1)
    _remind_later(tx, queue, tx.conn.execute(raised.returning(queues_table.c.announcements)).scalar_one(), 1)


def remind(job: Job) -> None:
    announcement, number = job.payload["announcement"], job.payload["number"]
    with job.finish() as tx:
        current = queues_table.select().filter_by(id=UUID(job.payload["queue"]), announcements=announcement)
        if (queue := tx.conn.execute(current).first()) and _waiting(tx.conn, queue):
            _tell(tx, queue, REMINDER, "is still waiting for review")
            if number < MOST_REMINDERS:
                _remind_later(tx, queue, announcement, number + 1)


def _remind_later(tx: Transaction, queue: Queue, announcement: int, number: int) -> None:
    payload = {"queue": queue.id, "announcement": announcement, "number": number}
    enqueue(tx, queue.workspace_id, REMIND_JOB, payload, REMIND_AFTER)


def _waiting(conn: sa.Connection, queue: Queue) -> int:
    return count_where(conn, (review_items.c.queue_id == queue.id) & progress.IS_OPEN)


def _tell(tx: Transaction, queue: Queue, event: EventType, news: str, only: UUID | None = None) -> None:
    """Reviewers read this, so it names no version."""
    email = sa.func.coalesce(assignments.c.email, users_table.c.email).label("email")
    roster = sa.select(users_table.c.id, users_table.c.name, email).join_from(users_table, members_table)
    roster = roster.join(assignments, assignments.c.user_id == users_table.c.id)
    roster = roster.where(members_table.c.workspace_id == queue.workspace_id)
    people: Sequence[sa.Row[UUID, str, str | None]] = [
        each
        for each in tx.conn.execute(roster.where(assignments.c.queue_id == queue.id).order_by(users_table.c.name)).all()
        if each.id == only
        or (only is None and count_where(tx.conn, progress.in_section(queue, each.id, "needs_my_review")))
    ]
    waiting, names = _waiting(tx.conn, queue), [each.name for each in people]
    deliver(
        tx,
        queue.workspace_id,
        event,
        f"{queue.name} {news}",
        {"queue_id": queue.id, "queue": queue.name, "waiting": waiting, "reviewers": names},
        text=f"{plural(waiting, 'item')} waiting" + (f" for {', '.join(names)}." if names else "."),
        link=f"{queue_path(queue.workspace_id, queue.id)}/review",
        about=[queue.name, str((queue.metadata or {}).get("release") or queue.name)],
        emails=[each.email for each in people if each.email],
    )
