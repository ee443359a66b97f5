"""Expires old traces, a batch at a time, in workspaces that have set a period."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server import clock, jobs, traces
from tiebreak.server.access import Principal, Role, record_audit
from tiebreak.server.db import bulk
from tiebreak.server.db.bulk import in_batches
from tiebreak.server.db.database import Transaction
from tiebreak.server.delivery.tables import deliveries
from tiebreak.server.evaluators import RULE_MATCHED
from tiebreak.server.feedback import FeedbackSaved
from tiebreak.server.privacy import purging, settings
from tiebreak.server.privacy.events import PrivacyChanged
from tiebreak.server.privacy.settings import ProjectPrivacy, WorkspacePrivacy
from tiebreak.server.privacy.tables import extended_runs

SWEEP_JOB = "privacy.expire"
GRACE = timedelta(minutes=10)
"""After a period changes, nothing expires for this long, so that a slip of the finger can be taken back."""
RUNS_AT_ONCE = 500
_BETWEEN_SWEEPS = timedelta(hours=1)


def feedback_saved(tx: Transaction, event: FeedbackSaved) -> None:
    extending = {item.run_id for item in event.items if item.run_id and item.extend_trace_retention}
    _extend(tx, event.who.workspace_id, extending)


def retention_extending(tx: Transaction, event: traces.RetentionExtending) -> None:
    _extend(tx, event.workspace_id, event.run_ids)


def _extend(tx: Transaction, workspace_id: UUID, run_ids: Collection[UUID]) -> None:
    marks = [(run_id.bytes, workspace_id.bytes) for run_id in sorted(run_ids)]
    bulk.insert_rows(tx.conn, extended_runs, marks, skip_known=True)


def privacy_changed(tx: Transaction, event: PrivacyChanged) -> None:
    """Start the sweeps afresh. One that is under way deletes nothing more."""
    jobs.cancel(tx, _lane(event.workspace_id))
    _schedule(tx, event.workspace_id, {}, GRACE)


def sweep(job: jobs.Job) -> None:
    """The payload holds how far the sweep has come: a project, a cursor in it, and the traces removed from it."""
    who = Principal(job.workspace_id, UUID(int=0), None, "retention", Role.OWNER)
    with job.finish(locking=_lane(job.workspace_id)) as tx:
        traces.lock_runs(tx, job.workspace_id)
        workspace = settings.of_workspace(tx.conn, who.workspace_id)
        own, reached = settings.of_projects(tx.conn, who.workspace_id), job.payload.get("project", 0)
        for project in reversed(traces.list_projects(tx.conn, who.workspace_id, is_experiment=False)):
            chosen = own.get(project.id, ProjectPrivacy()).over(workspace)
            if project.key >= reached and chosen.base_days and not settings.holds_evidence(project):
                progress = job.payload if project.key == reached else {}
                _schedule(tx, who.workspace_id, _expire_some(tx, who, project, chosen, progress), timedelta())
                return
        if workspace.base_days:
            _expire_leftovers(tx, who.workspace_id, _cutoff(workspace.base_days))
        _schedule(tx, who.workspace_id, {}, _BETWEEN_SWEEPS)


def _expire_some(
    tx: Transaction, who: Principal, project: traces.Project, chosen: WorkspacePrivacy, progress: Any
) -> dict[str, Any]:
    query = traces.RunQuery(project_ids=[project.id], started_before=_cutoff(chosen.base_days), oldest_first=True)
    page = traces.run_store(tx.conn, who.workspace_id).find_runs(
        query, RUNS_AT_ONCE, progress.get("cursor"), with_bodies=False
    )
    expired = _expired(tx.conn, project, chosen, {run.trace_id for run in page.runs})
    if expired:
        purging.purge_traces(tx, who, project, expired, is_expiry=True)
    removed = progress.get("removed", 0) + len(expired)
    if page.next_cursor:
        return {"project": project.key, "cursor": page.next_cursor, "removed": removed}
    if removed:
        record_audit(tx, who, "traces.expire", project.name, project_id=project.id, traces=removed)
    return {"project": project.key + 1}


def _expired(
    conn: sa.Connection, project: traces.Project, chosen: WorkspacePrivacy, trace_ids: set[UUID]
) -> Sequence[UUID]:
    """A trace goes whole, once its newest run is past the period."""
    members = traces.run_store(conn, project.workspace_id).trace_members(trace_ids)
    extended: set[bytes] = set()
    for some in in_batches([*trace_ids, *(UUID(bytes=row.id) for row in members)]):
        marks = sa.select(extended_runs.c.run_id).where(extended_runs.c.run_id.in_(some))
        extended |= {each.bytes for each in conn.scalars(marks.filter_by(workspace_id=project.workspace_id))}
    longer = {row.trace_id for row in members if row.id in extended or row.trace_id in extended}
    base = clock.to_micros(_cutoff(chosen.base_days))
    further = clock.to_micros(_cutoff(max(chosen.extended_days, chosen.base_days))) if chosen.extended_days else 0
    kept = {row.trace_id for row in members if (row.start_time or 0) >= (further if row.trace_id in longer else base)}
    return [trace_id for trace_id in trace_ids if trace_id.bytes not in kept]


def _expire_leftovers(tx: Transaction, workspace_id: UUID, cutoff: datetime) -> None:
    """Runs in the log of deliveries, rejected items, and patches whose run never came."""
    sent = deliveries.delete().filter_by(workspace_id=workspace_id, event=RULE_MATCHED.name)
    tx.conn.execute(sent.where(deliveries.c.created_at < cutoff, deliveries.c.state != "pending"))
    traces.expire_rejections(tx, workspace_id, cutoff)
    traces.run_store(tx, workspace_id).delete_waiting_patches(written_before=cutoff, limit=10 * RUNS_AT_ONCE)


def _schedule(tx: Transaction, workspace_id: UUID, progress: dict[str, Any], delay: timedelta) -> None:
    own = settings.of_projects(tx.conn, workspace_id).values()
    if settings.of_workspace(tx.conn, workspace_id).base_days or any(each.base_days for each in own):
        jobs.enqueue(tx, workspace_id, SWEEP_JOB, progress, delay, _lane(workspace_id))


def _cutoff(days: int) -> datetime:
    return clock.now() - timedelta(days)


def _lane(workspace_id: UUID) -> str:
    return f"retention/{workspace_id}"
