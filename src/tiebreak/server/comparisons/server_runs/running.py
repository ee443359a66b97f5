"""The jobs that fill a comparison, and that start one for each new commit."""

import asyncio
import logging
import threading
from dataclasses import replace
from datetime import timedelta
from uuid import UUID

import msgspec
import sqlalchemy as sa

from tiebreak.errors import TiebreakError
from tiebreak.gate.protocol import RunAssignment
from tiebreak.runner.pipeline.listener import Listener
from tiebreak.server import jobs
from tiebreak.server.access import Principal
from tiebreak.server.comparisons import recording, verdict
from tiebreak.server.comparisons.schemas import GateRun
from tiebreak.server.comparisons.server_runs import failures
from tiebreak.server.comparisons.server_runs.launching import TooManyRunning, launch_comparison
from tiebreak.server.context import Server
from tiebreak.server.db import changes
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Busy, Conflict
from tiebreak.server.evidence import Comparison, find_comparisons, get_comparison, mark_running
from tiebreak.server.jobs import Job, LeaseLost
from tiebreak.server.policies import policy_of_prompt
from tiebreak.server.prompts import CommitCreated

ON_COMMIT = "comparison.on_commit"

_GRACE_SECONDS = 2
_WAIT_FOR_ROOM = timedelta(seconds=10)

log = logging.getLogger(__name__)


class ShutdownSignal(threading.Event):
    """Set once this replica begins to shut down."""

    def __init__(self, server: Server) -> None:
        super().__init__()
        changes.subscribe(server.db, changes.STOPPING, self.set)


class _CurrentAttempt(Listener):
    """Follows which attempt is being filled: a baseline whose model is gone leads on to another."""

    def __init__(self, comparison_id: UUID) -> None:
        self.id = comparison_id

    def started(self, assignment: RunAssignment) -> None:
        self.id = assignment.id


def run_comparison(job: Job) -> None:
    """Results are stored as they come, so after a restart this fills only what is missing."""
    who, key = msgspec.convert(job.payload["who"], Principal), UUID(job.payload["comparison"])
    stopping = job.server.service(ShutdownSignal)
    with job.db.write() as tx:
        found = find_comparisons(tx.conn, job.workspace_id, id=key)
        mark_running(tx, key, True)
    key, failure = _attempt(job.server, who, found[0], stopping) if found else (key, None)
    with job.finish() as tx:
        if find_comparisons(tx.conn, job.workspace_id, id=key):  # it goes with its dataset
            recording.finish_comparison(tx, who, key)
            if failure:
                failures.save(tx, job.workspace_id, key, failure)


def _attempt(
    server: Server, who: Principal, comparison: Comparison, stopping: ShutdownSignal
) -> tuple[UUID, str | None]:
    """Return the comparison that it ended on, and why that failed, if it did.

    What trying again may mend is raised, which leaves the job in place.
    """
    started, failure = _CurrentAttempt(comparison.id), None
    try:
        asyncio.run(_fill(server, who, comparison, stopping, started))
    except (Busy, LeaseLost, sa.exc.SQLAlchemyError):
        raise
    except TiebreakError as error:
        failure = str(error)
    except Exception:
        log.exception("The comparison %s failed", comparison.id)
        failure = "Something went wrong in the server. Its log says what."
    if failure is None:
        with server.db.read() as conn:
            decision = verdict.decide_afresh(conn, get_comparison(conn, who.workspace_id, started.id))[1]
        if decision.missing and not decision.preferences.stopped:
            failure = "Some calls failed on every try. Resuming makes only those again."
    return started.id, failure


async def _fill(
    server: Server, who: Principal, comparison: Comparison, stopping: ShutdownSignal, listener: Listener
) -> None:
    from tiebreak.runner.callables import RunLimits
    from tiebreak.runner.execution import execute
    from tiebreak.server.comparisons.server_runs.backend import ServerRunSetup

    plan = comparison.plan
    setup = ServerRunSetup(server, who, plan.policy, comparison.release)
    job = setup.job(plan.kind, plan.baseline.commits if plan.baseline else None, plan.candidate.commits)
    if job.request.versions != plan.versions:
        raise Conflict("The built-in judge or checks have changed since this comparison began. Start it again.")
    job = replace(job, request=msgspec.structs.replace(job.request, id=comparison.id))
    work = asyncio.create_task(execute(job, RunLimits(), listener))
    while not (work.done() or stopping.is_set()):
        await asyncio.wait([work], timeout=0.2)
    if work.done():
        work.result()
        return
    while work.cancel():  # the first lets calls under way finish; the second abandons them
        await asyncio.wait([work], timeout=_GRACE_SECONDS)
    raise LeaseLost  # leaves the job for the next start, or for another replica


def on_commit(tx: Transaction, event: CommitCreated) -> None:
    stored = policy_of_prompt(tx.conn, event.who.workspace_id, event.prompt)
    if stored and stored.policy.compare_on_commit:
        jobs.enqueue(tx, stored.workspace_id, ON_COMMIT, event)


def compare_commit(job: Job) -> None:
    """Harmless to repeat: a second start finds the first one's comparison."""
    event = msgspec.convert(job.payload, CommitCreated)
    try:
        launch_comparison(job.server, event.who, GateRun(event.prompt, event.commit), automatic=True)
    except (TooManyRunning, Busy):
        with job.finish() as tx:
            jobs.enqueue(tx, job.workspace_id, ON_COMMIT, event, _WAIT_FOR_ROOM)
    except TiebreakError as error:
        with job.finish() as tx:
            failures.save(tx, job.workspace_id, f"{event.prompt}:{event.commit}", str(error))
