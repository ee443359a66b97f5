"""Whether each rule is keeping up."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.evaluators.tables import rule_tasks, rules_table
from tiebreak.server.traces import RunQuery, run_store


@dataclass(frozen=True)
class RuleHealth:
    id: UUID
    name: str
    source_id: UUID
    """Its project or dataset."""
    evaluator_id: UUID | None
    is_enabled: bool
    last_success_at: datetime | None
    last_error: str | None
    """It may quote a run, so it is for showing and never for storing. A spend cap that skips runs counts too."""
    last_error_summary: str | None
    """The same in words that come from no run."""
    last_error_at: datetime | None
    backlog: int
    """Runs and threads that it has picked and not yet dealt with."""
    waiting_since: datetime | None
    """When the oldest of those was picked. Backfills, and threads that are waiting to go idle, do not count."""

    @property
    def is_failing(self) -> bool:
        """Whether nothing has succeeded since the last error."""
        return bool(self.last_error_at and (not self.last_success_at or self.last_success_at < self.last_error_at))


def recent_failures(conn: sa.Connection, rule_id: UUID, since: datetime) -> tuple[int, int]:
    """Return how many runs the rule has failed on since then and, unless that is none, how many it has finished."""
    task = rule_tasks.c
    count = sa.select(sa.func.count()).where(task.rule_id == rule_id, task.due_at >= since)
    failed = conn.execute(count.where(task.state == "failed")).scalar_one()
    return failed, failed and failed + conn.execute(count.where(task.state == "done")).scalar_one()


def rule_health(conn: sa.Connection, workspace_id: UUID, source_id: UUID | None = None) -> list[RuleHealth]:
    """Return the state of every rule, or of those on one project or dataset, oldest first."""
    task = rule_tasks.c
    pending = (task.rule_id == rules_table.c.id, task.state == "pending")
    failed = (task.rule_id == rules_table.c.id, task.run_key == rules_table.c.last_error_run_key)
    is_late = ~task.is_backfill & (task.thread_id.is_(None) | (task.attempts > 0))
    query = sa.select(
        *rules_table.c["id", "name", "source_id", "evaluator_id", "is_enabled"],
        *rules_table.c["last_success_at", "last_error_at", "last_error_run_key"],
        rules_table.c.last_error.label("last_error_summary"),
        sa.select(task.problem).where(*failed).label("last_error"),
        sa.select(sa.func.count()).where(*pending).label("backlog"),
        sa.select(sa.func.min(task.created_at)).where(*pending, is_late).label("waiting_since"),
    ).where(rules_table.c.workspace_id == workspace_id, *([rules_table.c.source_id == source_id] if source_id else []))
    found = [row._asdict() for row in conn.execute(query.order_by(rules_table.c.created_at))]
    quoted = RunQuery(keys=[row["last_error_run_key"] for row in found if row["last_error"]])
    readable = set(run_store(conn, workspace_id).list_keys(quoted) if quoted.keys else ())
    for row in found:
        if row.pop("last_error_run_key") not in readable or not row["last_error"]:
            row["last_error"] = row["last_error_summary"]
    return [RuleHealth(**row) for row in found]
