"""Putting runs and threads into a queue, and taking them out."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, Literal, NamedTuple, Self
from uuid import UUID, uuid4

import sqlalchemy as sa
from pydantic import AliasChoices, BaseModel, Field, model_validator

from tiebreak.server import clock
from tiebreak.server.access import Principal, record_audit
from tiebreak.server.db.bulk import in_batches
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Invalid, NotFound
from tiebreak.server.http.router import Name
from tiebreak.server.reviews.listing import Item, get_item
from tiebreak.server.reviews.progress import IS_OPEN
from tiebreak.server.reviews.queues import Queue, lock_single_queue
from tiebreak.server.reviews.tables import review_items
from tiebreak.server.traces import (
    ProjectDeleting,
    RetentionExtending,
    Run,
    RunQuery,
    TracesDeleting,
    get_project,
    run_store,
)

Source = Literal["API", "UI", "RULE", "BULK_ADD"]


class NewItem(BaseModel):
    run_id: UUID | None = None
    thread_id: Name | None = None
    project_id: Annotated[UUID | None, Field(validation_alias=AliasChoices("project_id", "session_id"))] = None

    @model_validator(mode="after")
    def _name_one_thing(self) -> Self:
        if self.run_id is None and not (self.thread_id and self.project_id):
            raise ValueError("needs a run_id, or a thread_id and a project_id")
        return self


class _Subject(NamedTuple):
    project_id: UUID
    run_id: UUID | None
    thread_id: str | None


def add_items(
    tx: Transaction,
    who: Principal,
    queue_id: UUID,
    wanted: Sequence[NewItem],
    source: Source = "API",
    rule_id: UUID | None = None,
    extend_retention: bool = False,
) -> list[Item]:
    """Add all or none, keeping their order. What is already waiting in the queue is returned, not added again."""
    queue = lock_single_queue(tx, who.workspace_id, queue_id)
    starts = _start_times(tx.conn, who.workspace_id, wanted)
    waiting, now = _waiting(tx.conn, queue, list(starts)), clock.now()
    origin = {"workspace_id": who.workspace_id, "queue_id": queue.id, "source_type": source, "source_rule_id": rule_id}
    rows = [
        subject._asdict() | origin | {"id": uuid4(), "start_time": start, "added_at": now + timedelta(microseconds=n)}
        for n, (subject, start) in enumerate(starts.items())
        if subject not in waiting
    ]
    if rows:
        tx.conn.execute(review_items.insert(), rows)
        waiting = _waiting(tx.conn, queue, list(starts))
    if extend_retention:
        tx.emit(RetentionExtending(who.workspace_id, {each.run_id for each in starts if each.run_id}))
    return [waiting[subject] for subject in starts]


def add_experiments(tx: Transaction, who: Principal, queue_id: UUID, experiment_ids: Sequence[UUID]) -> list[Item]:
    wanted = []
    for experiment in (get_project(tx.conn, who.workspace_id, each) for each in experiment_ids):
        if not experiment.is_experiment:
            raise Invalid(f"session_ids: {experiment.name!r} is a tracing project, not an experiment.")
        roots = RunQuery(project_ids=[experiment.id], is_root=True, oldest_first=True)
        found = run_store(tx.conn, who.workspace_id).iter_runs(roots, with_bodies=False)
        wanted += [NewItem(run_id=run.id) for run in found]
    return add_items(tx, who, queue_id, wanted, "BULK_ADD")


def set_times(tx: Transaction, who: Principal, queue_id: UUID, item_id: UUID, **times: datetime | None) -> Item:
    """Change `added_at`, which moves an item within its queue, or `last_reviewed_time`. None keeps one."""
    lock_single_queue(tx, who.workspace_id, queue_id)
    if given := {name: time for name, time in times.items() if time}:
        tx.conn.execute(review_items.update().filter_by(id=item_id, queue_id=queue_id).values(given))
    return get_item(tx.conn, who.workspace_id, item_id, queue_id)


def remove_items(tx: Transaction, who: Principal, queue_id: UUID, ids: Sequence[UUID], *, invert: bool = False) -> int:
    """Remove the items that have, or whose runs have, these IDs; or with `invert`, all the others."""
    queue = lock_single_queue(tx, who.workspace_id, queue_id)
    named = review_items.c.id.in_(ids) | (review_items.c.run_id.is_not(None) & review_items.c.run_id.in_(ids))
    removed = tx.conn.execute(
        review_items.delete().where(review_items.c.queue_id == queue.id, ~named if invert else named)
    ).rowcount
    if removed:
        record_audit(tx, who, "queue.remove_items", queue.name, id=queue.id, items=removed)
    return removed


def forget_project(tx: Transaction, event: ProjectDeleting) -> None:
    tx.conn.execute(review_items.delete().filter_by(project_id=event.project.id))


def forget_traces(tx: Transaction, event: TracesDeleting) -> None:
    for trace_ids in in_batches(list(event.trace_ids)):
        query = RunQuery(project_ids=[event.project_id], trace_ids=trace_ids)
        doomed = [run.id for run in run_store(tx.conn, event.who.workspace_id).iter_runs(query, with_bodies=False)]
        for run_ids in in_batches(doomed):
            tx.conn.execute(
                review_items.delete().where(
                    review_items.c.project_id == event.project_id, review_items.c.run_id.in_(run_ids)
                )
            )


def _start_times(conn: sa.Connection, workspace_id: UUID, wanted: Sequence[NewItem]) -> dict[_Subject, datetime]:
    runs = {
        run.id: run
        for ids in in_batches([each.run_id for each in wanted if each.run_id])
        for run in run_store(conn, workspace_id).iter_runs(RunQuery(ids=ids), with_bodies=False)
    }
    starts = {}
    for item in wanted:
        run = runs.get(item.run_id) if item.run_id else _first_of_thread(conn, workspace_id, item)
        if run is None:
            absent = f"run with the ID {item.run_id}" if item.run_id else f"thread {item.thread_id!r} in that project"
            raise NotFound(f"There is no {absent}, so nothing was added. If it was just traced, flush the client.")
        starts[_Subject(run.project.id, item.run_id, None if item.run_id else item.thread_id)] = run.start_time
    return starts


def _first_of_thread(conn: sa.Connection, workspace_id: UUID, item: NewItem) -> Run | None:
    assert item.project_id and item.thread_id
    query = RunQuery(project_ids=[item.project_id], thread_ids=[item.thread_id], oldest_first=True)
    return next(iter(run_store(conn, workspace_id).find_runs(query, limit=1, with_bodies=False).runs), None)


def _waiting(conn: sa.Connection, queue: Queue, subjects: Sequence[_Subject]) -> dict[_Subject, Item]:
    queued = review_items.select().where(review_items.c.queue_id == queue.id, IS_OPEN)
    found: list[Item] = []
    for column in review_items.c["run_id", "thread_id"]:
        for batch in in_batches([name for each in subjects if (name := getattr(each, column.name))]):
            found += conn.execute(queued.where(column.in_(batch)))
    return {_Subject(item.project_id, item.run_id, item.thread_id): item for item in found}
