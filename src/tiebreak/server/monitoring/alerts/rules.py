"""Alerts that people define: a figure of a project or a prompt, and the limit that it must keep."""

from dataclasses import dataclass
from datetime import datetime
from typing import cast
from uuid import UUID

import sqlalchemy as sa

from tiebreak.errors import did_you_mean
from tiebreak.server.access import Principal, hidden_ids, record_audit
from tiebreak.server.db.database import Transaction
from tiebreak.server.delivery.channels import ChannelDeleted, get_channel
from tiebreak.server.errors import Conflict, Forbidden, Invalid, NotFound
from tiebreak.server.monitoring.alerts import incidents
from tiebreak.server.monitoring.alerts.incidents import Recipients, Trouble
from tiebreak.server.monitoring.schemas import AlertReply, AlertRule
from tiebreak.server.monitoring.tables import alert_rules
from tiebreak.server.prompts import read_repo
from tiebreak.server.traces import Project, find_project, list_projects

MOST_RULES = 500


@dataclass(frozen=True)
class StoredAlert:
    id: UUID
    rule: AlertRule
    project: Project | None
    created_at: datetime

    @property
    def cause(self) -> str:
        return f"rule {self.id}"

    @property
    def subject(self) -> str:
        rule = self.rule
        prompt = (rule.prompt and rule.tag and f"{rule.prompt}:{rule.tag}") or rule.prompt
        project = self.project.name if self.project else rule.project and "a deleted project"
        return " in ".join(filter(None, (prompt, project))) or "any prompt"

    def trouble(self, detail: str) -> Trouble:
        rule, project = self.rule, self.project
        return Trouble(
            kind=rule.metric,
            title=f"{rule.name}: {rule.condition}",
            detail=detail,
            prompt=rule.prompt,
            project=project.name if project else None,
            project_id=project.id if project else None,
            channels=tuple(map(UUID, rule.channels)),
        )

    def tells(self, recipients: Recipients) -> list[str]:
        """Return the names of the webhooks that would hear of it now."""
        trouble = self.trouble("")
        return [each.name for each in recipients.of(trouble.channels, trouble.about)]

    def shown(self, recipients: Recipients) -> AlertReply:
        return {
            **cast(AlertReply, {"id": self.id} | self.rule.model_dump()),
            "project_name": self.project.name if self.project else None,
            "subject": self.subject,
            "condition": self.rule.condition,
            "tells": self.tells(recipients),
        }


def list_rules(conn: sa.Connection, workspace_id: UUID) -> list[StoredAlert]:
    rows = conn.execute(alert_rules.select().filter_by(workspace_id=workspace_id).order_by(alert_rules.c.name)).all()
    hidden = set(map(str, hidden_ids()))
    rows = [row for row in rows if row.rule["project"] not in hidden]
    projects = {str(each.id): each for each in list_projects(conn, workspace_id, is_experiment=False)} if rows else {}
    return [
        StoredAlert(row.id, AlertRule(**row.rule), projects.get(row.rule["project"]), row.created_at) for row in rows
    ]


def get_rule(conn: sa.Connection, workspace_id: UUID, name_or_id: str) -> StoredAlert:
    every = list_rules(conn, workspace_id)
    for stored in every:
        if name_or_id in (stored.rule.name, str(stored.id)):
            return stored
    hint = did_you_mean(name_or_id[:200], [each.rule.name for each in every])
    raise NotFound(f"There is no alert {name_or_id[:200]!r}.{hint}")


def lock_rules(tx: Transaction, workspace_id: UUID) -> None:
    tx.lock("alert rules", workspace_id)


def save_rule(tx: Transaction, who: Principal, rule: AlertRule, may_replace: bool) -> StoredAlert:
    conn, workspace_id = tx.conn, who.workspace_id
    lock_rules(tx, workspace_id)
    others = sa.select(sa.func.count()).where(
        alert_rules.c.workspace_id == workspace_id, alert_rules.c.name != rule.name
    )
    if conn.execute(others).scalar_one() >= MOST_RULES:
        raise Invalid(f"A workspace may have at most {MOST_RULES} alerts.")
    replaced = conn.scalar(sa.select(alert_rules.c.rule).filter_by(workspace_id=workspace_id, name=rule.name))
    if replaced and replaced["project"] in map(str, hidden_ids()):
        raise Forbidden(f"An alert named {rule.name!r} watches a project that is restricted. Choose another name.")
    if rule.prompt:
        read_repo(conn, workspace_id, rule.prompt)
    stored = rule.model_dump() | {
        "project": str(tracing_project(conn, workspace_id, rule.project).id) if rule.project else None,
        "channels": [str(get_channel(conn, workspace_id, each).id) for each in rule.channels],
    }
    if replaced and not may_replace and replaced != stored:  # a client may repeat a request whose reply it lost
        taken = get_rule(conn, workspace_id, rule.name)
        raise Conflict(
            f"An alert named {rule.name!r} already watches {taken.subject}: {taken.rule.condition}. "
            "Choose another name, or edit that one."
        )
    tx.upsert(alert_rules, {"workspace_id": workspace_id, "name": rule.name}, {"rule": stored})
    record_audit(tx, who, "alert.save", rule.name, rule=stored)
    return get_rule(conn, workspace_id, rule.name)


def delete_rule(tx: Transaction, who: Principal, name_or_id: str) -> None:
    stored = get_rule(tx.conn, who.workspace_id, name_or_id)
    tx.conn.execute(alert_rules.delete().filter_by(id=stored.id))
    incidents.resolve(tx, who.workspace_id, stored.cause, f"The alert was deleted by {who.name}.")
    record_audit(tx, who, "alert.delete", stored.rule.name, id=stored.id)


def forget_channel(tx: Transaction, event: ChannelDeleted) -> None:
    """An alert that is left with none tells those that subscribe to alerts."""
    gone, workspace_id = str(event.channel.id), event.channel.workspace_id
    lock_rules(tx, workspace_id)
    for row in tx.conn.execute(alert_rules.select().filter_by(workspace_id=workspace_id)).all():
        if gone in row.rule["channels"]:
            left = row.rule | {"channels": [each for each in row.rule["channels"] if each != gone]}
            tx.conn.execute(alert_rules.update().filter_by(id=row.id).values(rule=left))


def tracing_project(conn: sa.Connection, workspace_id: UUID, name_or_id: str) -> Project:
    if (named := find_project(conn, workspace_id, name_or_id)) and not named.is_experiment:
        return named
    every = list_projects(conn, workspace_id, is_experiment=False)
    for project in every:
        if str(project.id) == name_or_id:
            return project
    hint = did_you_mean(name_or_id, [each.name for each in every])
    raise NotFound(f"There is no tracing project {name_or_id!r}.{hint}")
