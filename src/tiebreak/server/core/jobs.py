"""Background work as rows: written in the transaction that causes it, leased by a worker, done once."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.core import changes, clock
from tiebreak.server.core.database import Database, Transaction
from tiebreak.server.core.errors import Busy
from tiebreak.server.core.tables import jobs

if TYPE_CHECKING:
    from tiebreak.server.core.context import Server

LEASE = timedelta(seconds=10)
MAX_ATTEMPTS = 12
_THREADS = 4
_LANES = 32
"""For each kind of job, so that slow rules or webhooks cannot hold up a rollback."""
_TOPIC = "jobs"
# Built once, since ingestion runs them for every batch.
_INSERT = jobs.insert()
_IN_LANE = sa.select(jobs.c.id).where(jobs.c.lane == sa.bindparam("in_lane"))
_WAITS_TOO_LONG = jobs.c.due_at.is_(None) | ((jobs.c.attempts == 0) & (jobs.c.due_at > sa.bindparam("due")))
_HURRY = jobs.update().where(jobs.c.lane == sa.bindparam("in_lane"), _WAITS_TOO_LONG).values(due_at=sa.bindparam("due"))

log = logging.getLogger(__name__)


class LeaseLost(Exception):
    """Another worker took the job over, so this one's effects are rolled back."""


@dataclass
class Job:
    server: "Server"
    id: int
    workspace_id: UUID
    kind: str
    payload: Any
    attempts: int
    lane: str | None
    finished: bool = False
    _gathered: list[int] = field(default_factory=list)

    @property
    def db(self) -> Database:
        return self.server.db

    @property
    def _still_mine(self) -> sa.ColumnElement[bool]:
        return (jobs.c.id == self.id) & (jobs.c.attempts == self.attempts)

    def gather(self, limit: int, size: Callable[[Any], int] = lambda payload: 1) -> list[Any]:
        """Return this payload and the newest that wait in its lane, until their sizes reach the limit.

        `finish` removes their jobs too. Only for work that is harmless to repeat: another replica may take one as well.
        """
        waiting = sa.select(jobs.c.id, jobs.c.payload).filter_by(kind=self.kind, lane=self.lane, attempts=0)
        payloads, room = [self.payload], limit - size(self.payload)
        with self.db.read() as conn, conn.execute(waiting.order_by(jobs.c.id.desc()).limit(limit)) as found:
            while room > 0 and (row := found.fetchone()):
                self._gathered.append(row.id)
                payloads.append(row.payload)
                room -= size(row.payload)
        return payloads

    @contextmanager
    def finish(self, locking: str | None = None) -> Iterator[Transaction]:
        """Open the transaction that removes the job. What is written in it takes effect exactly once.

        A job that may be cancelled names its lane as `locking`.
        """
        with self.db.write() as tx:
            if locking:
                tx.lock(locking)
            if not tx.conn.execute(jobs.delete().where(self._still_mine)).rowcount:
                raise LeaseLost
            if self._gathered:
                tx.conn.execute(jobs.delete().where(jobs.c.id.in_(self._gathered), jobs.c.attempts == 0))
            yield tx
        self.finished = True


Handler = Callable[[Job], None]


def enqueue(
    tx: Transaction,
    workspace_id: UUID,
    kind: str,
    payload: Any,
    delay: timedelta = timedelta(),
    lane: str | None = None,
) -> None:
    """Give a job that waits on another machine a `lane`, named after that machine.

    A worker runs one job of a lane at a time, on threads set aside for lanes, so a slow lane delays only itself.
    """
    row = {"workspace_id": workspace_id, "kind": kind, "payload": payload, "lane": lane}
    tx.conn.execute(_INSERT, row | {"due_at": clock.now() + delay})
    # The worker looks again when a lane's job ends, so waking it before that is wasted work.
    tx.on_commit(lambda: None if lane in tx.db.busy_lanes else changes.notify(tx.db, _TOPIC))


def ensure(tx: Transaction, workspace_id: UUID, kind: str, payload: Any, lane: str, due_at: datetime) -> None:
    """Keep exactly one job in a lane, due by this time, so that not even replicas do its work side by side.

    One that is running counts. As it finishes it must therefore `tx.lock(lane)`, look for more work, and call this.
    """
    tx.lock(lane)
    if tx.conn.scalar(_IN_LANE, {"in_lane": lane}) is None:
        enqueue(tx, workspace_id, kind, payload, due_at - clock.now(), lane)
    elif tx.conn.execute(_HURRY, {"in_lane": lane, "due": due_at}).rowcount:
        tx.on_commit(lambda: changes.notify(tx.db, _TOPIC))


def cancel(tx: Transaction, lane: str) -> None:
    """Remove a lane's jobs. One that is running can no longer finish."""
    tx.lock(lane)
    tx.conn.execute(jobs.delete().filter_by(lane=lane))


class Worker:
    def __init__(self, server: "Server", handlers: Mapping[str, Handler]) -> None:
        self._server, self._db, self._handlers = server, server.db, handlers
        self._running: dict[Future[None], Job] = {}
        self._wake = threading.Event()
        self._renewed_at = clock.now()
        changes.subscribe(server.db, _TOPIC, self._wake.set)

    def run(self, stop: threading.Event) -> None:
        with ThreadPoolExecutor(_THREADS + _LANES * len(self._handlers), "tiebreak-job") as pool:
            while not stop.is_set():
                self._wake.clear()
                self._running = {future: job for future, job in self._running.items() if not future.done()}
                try:
                    self._renew_leases()
                    for job in self._lease():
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

    def _lease(self) -> list[Job]:
        self._db.busy_lanes = frozenset(job.lane for job in self._running.values() if job.lane)
        in_use = Counter(job.kind if job.lane else None for job in self._running.values())
        is_due = (jobs.c.due_at <= clock.now()) & jobs.c.kind.in_(self._handlers)
        plain = sa.select(jobs.c.id).where(is_due, jobs.c.lane.is_(None)).order_by(jobs.c.due_at)
        heads = sa.select(sa.func.min(jobs.c.id), sa.func.min(jobs.c.kind))
        heads = heads.where(is_due, jobs.c.lane.is_not(None), jobs.c.lane.not_in(self._db.busy_lanes))
        with self._db.read() as conn:  # an idle worker must not take the writer's turn
            wanted = list(conn.scalars(plain.limit(_THREADS - in_use[None])))
            for job_id, kind in conn.execute(heads.group_by(jobs.c.lane).order_by(sa.func.min(jobs.c.due_at))):
                in_use[kind] += 1
                if in_use[kind] <= _LANES:
                    wanted.append(job_id)
        if not wanted:
            return []
        due = sa.select(jobs.c.id).where(jobs.c.id.in_(wanted), is_due)
        with self._db.write() as tx:
            taken = tx.conn.execute(
                jobs.update()
                .where(jobs.c.id.in_(tx.conn.scalars(due.with_for_update(skip_locked=True)).all()))
                .values(due_at=clock.now() + LEASE, attempts=jobs.c.attempts + 1, last_error=None)
                .returning(jobs.c.id, jobs.c.workspace_id, jobs.c.kind, jobs.c.payload, jobs.c.attempts, jobs.c.lane)
            )
            return [Job(self._server, *row) for row in taken]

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
            kind = type(error).__name__  # its text may quote a run, and nothing would tell an erasure whose
            with self._db.write() as tx:
                tx.conn.execute(jobs.update().where(job._still_mine).values(due_at=retry_at, last_error=kind))
