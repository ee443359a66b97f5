import threading
from contextlib import contextmanager
from datetime import timedelta
from uuid import uuid4

import pytest

from support.servers import wait_until
from tiebreak.server import clock, jobs
from tiebreak.server.access import audit
from tiebreak.server.jobs.tables import jobs as job_rows
from tiebreak.server.jobs.worker import Worker


@contextmanager
def workers(server, handlers, count=1):
    stop = threading.Event()
    crew = [Worker(server, handlers) for _ in range(count)]
    threads = [threading.Thread(target=worker.run, args=[stop]) for worker in crew]
    for thread in threads:
        thread.start()
    yield
    stop.set()
    for worker, thread in zip(crew, threads, strict=True):
        worker.wake()
        thread.join()


def pending(ws):
    with ws.db.read() as conn:
        return conn.execute(job_rows.select().filter_by(workspace_id=ws.id)).all()


def effects(ws):
    return sorted(entry["subject"] for entry in ws.api.get("/audit") if entry["action"] == "job")


def logging_handler(ws):
    def handle(job):
        with job.finish() as tx:
            audit.record_audit(tx, ws.who, "job", job.payload)

    return handle


def test_each_job_takes_effect_once_among_several_workers(ws):
    kind, names = uuid4().hex, [f"{number:02}" for number in range(30)]
    with workers(ws.server, {kind: logging_handler(ws)}, count=3):
        with ws.db.write() as tx:
            for name in names:
                jobs.enqueue(tx, ws.id, kind, name)
        wait_until(lambda: not pending(ws))
    assert effects(ws) == names


def test_a_job_goes_with_the_transaction_that_caused_it(ws):
    with pytest.raises(ZeroDivisionError), ws.db.write() as tx:
        jobs.enqueue(tx, ws.id, "never", None)
        raise ZeroDivisionError
    assert pending(ws) == []


def test_a_lapsed_lease_is_taken_over_and_the_first_worker_changes_nothing(ws):
    kind = uuid4().hex
    with ws.db.write() as tx:
        jobs.enqueue(tx, ws.id, kind, "once")
    (stalled,) = Worker(ws.server, {kind: None})._lease()
    with ws.db.write() as tx:
        tx.conn.execute(job_rows.update().filter_by(id=stalled.id).values(due_at=clock.now() - timedelta(seconds=1)))
    with workers(ws.server, {kind: logging_handler(ws)}):
        wait_until(lambda: not pending(ws))
    with pytest.raises(jobs.LeaseLost):
        logging_handler(ws)(stalled)
    assert effects(ws) == ["once"]


@pytest.mark.slow
def test_a_failed_job_keeps_the_kind_of_its_error_and_is_tried_again(ws):
    kind = uuid4().hex

    def fail_once(job):
        if job.attempts == 1:
            raise OSError("not yet")
        logging_handler(ws)(job)

    with workers(ws.server, {kind: fail_once}):
        with ws.db.write() as tx:
            jobs.enqueue(tx, ws.id, kind, "retried")
        assert wait_until(lambda: pending(ws)[0].last_error) == "OSError"  # its text could quote a run
        wait_until(lambda: not pending(ws))
    assert effects(ws) == ["retried"]


def test_a_stuck_lane_holds_up_only_itself(ws):
    kind, unstuck = uuid4().hex, threading.Event()

    def handle(job):
        if job.lane == "stuck":
            unstuck.wait(30)
        logging_handler(ws)(job)

    with workers(ws.server, {kind: handle}):
        with ws.db.write() as tx:
            for lane in ["stuck"] * 40 + ["free", None]:
                jobs.enqueue(tx, ws.id, kind, lane or "plain", lane=lane)
        wait_until(lambda: effects(ws) == ["free", "plain"])
        assert sum(job.attempts for job in pending(ws)) == 1
        unstuck.set()
        wait_until(lambda: not pending(ws))


def test_stuck_lanes_of_one_kind_never_hold_up_another_kind(lite):
    slow, urgent, unstuck = uuid4().hex, uuid4().hex, threading.Event()
    with workers(lite.server, {slow: lambda job: unstuck.wait(30), urgent: logging_handler(lite)}):
        with lite.db.write() as tx:
            for number in range(40):
                jobs.enqueue(tx, lite.id, slow, None, lane=f"slow {number}")
            jobs.enqueue(tx, lite.id, urgent, "rollback", lane="urgent")
        wait_until(lambda: effects(lite) == ["rollback"])
        assert sum(job.attempts for job in pending(lite)) == 32
        unstuck.set()
        wait_until(lambda: not pending(lite))
