"""Background work as rows: written in the transaction that causes it, leased by a worker, done once."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.core import changes, clock
from tiebreak.server.core.database import Database, Transaction
from tiebreak.server.core.errors import Busy
from tiebreak.server.core.tables import jobs

LEASE = timedelta(seconds=10)
MAX_ATTEMPTS = 12
_THREADS = 4
_TOPIC = "jobs"

log = logging.getLogger(__name__)


class LeaseLost(Exception):
    """Another worker took the job over, so this one's effects are rolled back."""


@dataclass
class Job:
    db: Database
    id: int
    workspace_id: UUID
    kind: str
    payload: Any
    attempts: int
    finished: bool = False

    @property
    def _still_mine(self) -> sa.ColumnElement[bool]:
        return (jobs.c.id == self.id) & (jobs.c.attempts == self.attempts)

    @contextmanager
    def finish(self) -> Iterator[Transaction]:
        """Open the transaction that removes the job. What is written in it takes effect exactly once."""
        with self.db.write() as tx:
            if not tx.conn.execute(jobs.delete().where(self._still_mine)).rowcount:
                raise LeaseLost
            yield tx
        self.finished = True


Handler = Callable[[Job], None]


def enqueue(tx: Transaction, workspace_id: UUID, kind: str, payload: Any, delay: timedelta = timedelta()) -> None:
    due_at = clock.now() + delay
    tx.conn.execute(jobs.insert().values(workspace_id=workspace_id, kind=kind, payload=payload, due_at=due_at))
    tx.on_commit(lambda: changes.notify(tx.db, _TOPIC))


class Worker:
    def __init__(self, db: Database, handlers: Mapping[str, Handler]) -> None:
        self._db, self._handlers = db, handlers
        self._running: dict[Future[None], Job] = {}
        self._wake = threading.Event()
        self._renewed_at = clock.now()
        changes.subscribe(db, _TOPIC, self._wake.set)

    def run(self, stop: threading.Event) -> None:
        with ThreadPoolExecutor(_THREADS, "tiebreak-job") as pool:
            while not stop.is_set():
                self._wake.clear()
                self._running = {future: job for future, job in self._running.items() if not future.done()}
                try:
                    self._renew_leases()
                    for job in self._lease(_THREADS - len(self._running)):
                        future = pool.submit(self._perform, job)
                        self._running[future] = job
                        future.add_done_callback(lambda _: self._wake.set())
                except (sa.exc.SQLAlchemyError, Busy) as error:
                    log.warning("Cannot lease jobs: %s", error)
                self._wake.wait(1)

    def wake(self) -> None:
        self._wake.set()

    def _renew_leases(self) -> None:
        if self._running and clock.now() - self._renewed_at > LEASE / 3:
            self._renewed_at = clock.now()
            held = sa.or_(*(job._still_mine for job in self._running.values())) & jobs.c.last_error.is_(None)
            with self._db.write() as tx:
                tx.conn.execute(jobs.update().where(held).values(due_at=clock.now() + LEASE))

    def _lease(self, count: int) -> list[Job]:
        due = sa.select(jobs.c.id).where(jobs.c.due_at <= clock.now(), jobs.c.kind.in_(self._handlers))
        due = due.order_by(jobs.c.due_at).limit(count)
        with self._db.read() as conn:  # an idle worker must not take the writer's turn
            if not conn.execute(due).first():
                return []
        with self._db.write() as tx:
            taken = tx.conn.execute(
                jobs.update()
                .where(jobs.c.id.in_(tx.conn.scalars(due.with_for_update(skip_locked=True)).all()))
                .values(due_at=clock.now() + LEASE, attempts=jobs.c.attempts + 1, last_error=None)
                .returning(jobs.c.id, jobs.c.workspace_id, jobs.c.kind, jobs.c.payload, jobs.c.attempts)
            )
            return [Job(self._db, *row) for row in taken]

    def _perform(self, job: Job) -> None:
        try:
            self._handlers[job.kind](job)
            if not job.finished:
                with job.finish():
                    pass
        except LeaseLost:
            pass
        except Exception as error:
            log.warning("Job %s (%s) failed on attempt %d: %r", job.id, job.kind, job.attempts, error)
            retry_at = clock.now() + timedelta(seconds=2 ** (job.attempts - 1)) if job.attempts < MAX_ATTEMPTS else None
            with self._db.write() as tx:
                tx.conn.execute(jobs.update().where(job._still_mine).values(due_at=retry_at, last_error=repr(error)))
