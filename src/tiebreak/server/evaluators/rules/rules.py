"""Creating, changing and deleting rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from uuid import UUID, uuid4

import sqlalchemy as sa

from tiebreak.server import clock, jobs
from tiebreak.server.access import Principal, Role, record_audit, where_visible
from tiebreak.server.context import Server
from tiebreak.server.datasets import DatasetDeleting, get_dataset
from tiebreak.server.db.bulk import in_batches
from tiebreak.server.db.database import Transaction
from tiebreak.server.delivery import channels
from tiebreak.server.delivery.channels import Destination
from tiebreak.server.errors import Conflict, Invalid, NotFound
from tiebreak.server.evaluators import store
from tiebreak.server.evaluators.actor import RuleActor
from tiebreak.server.evaluators.definitions import CompositeEvaluator
from tiebreak.server.evaluators.rules import tasks
from tiebreak.server.evaluators.rules.settings import RuleSettings
from tiebreak.server.evaluators.tables import rules_table
from tiebreak.server.reviews import get_queue
from tiebreak.server.traces import Project, ProjectDeleting, Run, RunQuery, TracesDeleting, get_project, run_store

BACKFILL_JOB = "rules.backfill"
MOST_RULES = 1000


@dataclass(frozen=True)
class RunRule:
    id: UUID
    workspace_id: UUID
    name: str
    source_id: UUID
    evaluator_id: UUID | None
    is_enabled: bool
    follows_feedback: bool
    settings: RuleSettings
    channel_ids: list[str]
    user_id: UUID
    is_backfilling: bool
    """Whether it is still looking for old runs. Those that it has found may be pending for longer."""
    last_success_at: datetime | None
    last_error: str | None
    last_error_at: datetime | None
    setbacks: int
    resting_until: datetime | None
    created_at: datetime
    updated_at: datetime
    last_error_run_key: int | None

    @property
    def actor(self) -> RuleActor:
        return RuleActor(self.workspace_id, self.user_id, None, f"Rule: {self.name}", Role.EDITOR)

    @property
    def path(self) -> str:
        return f"/o/{self.workspace_id}/rules/{self.id}"


def list_rules(conn: sa.Connection, workspace_id: UUID, **columns: Any) -> list[RunRule]:
    """The last changed first."""
    query = rules_table.select().filter_by(workspace_id=workspace_id, **columns)
    query = query.where(*where_visible(rules_table.c.source_id))
    found = conn.execute(query.order_by(rules_table.c.updated_at.desc(), rules_table.c.id))
    return [replace(RunRule(*row), settings=RuleSettings.model_validate(row.settings)) for row in found]


def find_rule(conn: sa.Connection, workspace_id: UUID, rule_id: UUID) -> RunRule | None:
    return next(iter(list_rules(conn, workspace_id, id=rule_id)), None)


def get_rule(conn: sa.Connection, workspace_id: UUID, rule_id: UUID) -> RunRule:
    if rule := find_rule(conn, workspace_id, rule_id):
        return rule
    raise NotFound(f"There is no rule with the ID {rule_id}.")


def lock_rule(tx: Transaction, workspace_id: UUID, rule_id: UUID) -> RunRule:
    store.lock_definitions(tx, workspace_id)
    return get_rule(tx.conn, workspace_id, rule_id)


def hold_rule(tx: Transaction, rule: RunRule) -> bool:
    """Keep the rule from being deleted until this transaction ends. Return whether it is still there."""
    held = sa.select(rules_table.c.id).filter_by(id=rule.id).with_for_update(read=True, key_share=True)
    return tx.conn.scalar(held) is not None


def create_rule(
    server: Server, tx: Transaction, who: Principal, settings: RuleSettings, webhooks: Sequence[Destination] = ()
) -> RunRule:
    store.lock_definitions(tx, who.workspace_id)
    count = sa.select(sa.func.count()).where(rules_table.c.workspace_id == who.workspace_id)
    if tx.conn.execute(count).scalar_one() >= MOST_RULES:
        raise Invalid(f"A workspace may have at most {MOST_RULES:,} rules.")
    rule_id = uuid4()
    row = _row(tx.conn, who, settings, _open_channels(server, tx, who, rule_id, webhooks))
    identity = {"id": rule_id, "workspace_id": who.workspace_id, "user_id": who.user_id}
    tx.conn.execute(rules_table.insert().values(row | identity | {"is_backfilling": False}))
    record_audit(tx, who, "rule.create", settings.display_name, id=rule_id)
    if settings.backfill_from:
        start_backfill(tx, who, rule_id, settings.backfill_from)
    return get_rule(tx.conn, who.workspace_id, rule_id)


def update_rule(
    server: Server,
    tx: Transaction,
    who: Principal,
    rule_id: UUID,
    settings: RuleSettings,
    webhooks: Sequence[Destination] | None = None,
) -> RunRule:
    """None keeps the webhooks. Runs that it has already picked are not picked again."""
    before = lock_rule(tx, who.workspace_id, rule_id)
    if (settings.source_id, bool(settings.group_by)) != (before.source_id, bool(before.settings.group_by)):
        raise Invalid("A rule's project, dataset and group_by cannot change. Create another rule.")
    if webhooks is not None:
        _close_channels(tx, before)
    channel_ids = before.channel_ids if webhooks is None else _open_channels(server, tx, who, rule_id, webhooks)
    # Switching a rule off must work even when its queue or dataset is gone.
    only_switched = settings == before.settings.model_copy(update={"is_enabled": False}) and webhooks is None
    row = _switched_off(settings) if only_switched else _row(tx.conn, who, settings, channel_ids)
    set_state(tx, rule_id, **row)
    record_audit(tx, who, "rule.update", settings.display_name, id=rule_id, is_enabled=settings.is_enabled)
    tasks.resume(tx, who.workspace_id, rule_id)
    return get_rule(tx.conn, who.workspace_id, rule_id)


def change_evaluator(
    tx: Transaction, who: Principal, evaluator_id: UUID, checked: store.CheckedDefinition | None, **details: Any
) -> store.Evaluator:
    """Update an evaluator, and wake those of its rules that are resting after its errors."""
    evaluator = store.update_evaluator(tx, who, evaluator_id, checked, **details)
    for rule in sorted(list_rules(tx.conn, who.workspace_id, evaluator_id=evaluator_id), key=lambda rule: rule.id):
        if rule.resting_until:
            tasks.resume(tx, who.workspace_id, rule.id)
    return evaluator


def log_of(
    conn: sa.Connection, rule: RunRule, state: tasks.TaskState, offset: int, limit: int
) -> list[tuple[tasks.RuleTask, Run]]:
    found = tasks.newest(conn, rule.id, state, limit, offset)
    theirs = RunQuery(keys=[task.run_key for task in found])
    runs = {run.key: run for run in run_store(conn, rule.workspace_id).iter_runs(theirs, with_bodies=False)}
    return [(task, runs[task.run_key]) for task in found if task.run_key in runs]


def start_backfill(tx: Transaction, who: Principal, rule_id: UUID, since: datetime) -> None:
    """Pick from the runs that started since then. Those that the rule has picked before are left alone."""
    rule = lock_rule(tx, who.workspace_id, rule_id)
    if rule.is_backfilling:
        raise Conflict(f"The rule {rule.name!r} is still looking through old runs.")
    settings = rule.settings.model_copy(update={"backfill_from": since}).model_dump(mode="json")
    set_state(tx, rule_id, is_backfilling=True, settings=settings)
    work = {"rule": rule_id, "since": clock.to_micros(since), "cursor": None}
    jobs.enqueue(tx, who.workspace_id, BACKFILL_JOB, work, lane=f"backfill {rule_id}")


def set_state(tx: Transaction, rule_id: UUID, **state: Any) -> None:
    tx.conn.execute(rules_table.update().filter_by(id=rule_id).values(state))


def record_error(tx: Transaction, rule_id: UUID, summary: str, at: datetime, run_key: int | None = None) -> None:
    """A rule outlives its runs, so `summary` must quote none. The run's task has the whole error."""
    set_state(tx, rule_id, last_error=summary, last_error_at=at, last_error_run_key=run_key)


def schedule_or_retire(tx: Transaction, rule: RunRule) -> None:
    """Schedule what is pending. A transient rule that has dealt with everything goes; one with failures stays."""
    if not tasks.schedule(tx, rule.workspace_id, rule.id) and rule.settings.transient:
        now, counts = find_rule(tx.conn, rule.workspace_id, rule.id), tasks.counts(tx.conn, rule.id)
        if now and not (now.is_backfilling or now.channel_ids or counts["failed"] or counts["skipped"]):
            delete_rule(tx, rule.actor, rule)


def delete_rule(tx: Transaction, who: Principal, rule: RunRule) -> None:
    """Its evaluator and the scores that it gave stay."""
    if tx.conn.execute(rules_table.delete().filter_by(id=rule.id)).rowcount:
        _close_channels(tx, rule)
        record_audit(tx, who, "rule.delete", rule.name, id=rule.id)


def forget_dataset(tx: Transaction, event: DatasetDeleting) -> None:
    for rule in list_rules(tx.conn, event.who.workspace_id, source_id=event.dataset_id):
        delete_rule(tx, event.who, rule)


def forget_project(tx: Transaction, event: ProjectDeleting) -> None:
    for rule in list_rules(tx.conn, event.who.workspace_id, source_id=event.project.id):
        delete_rule(tx, event.who, rule)
    _forget_runs(tx, event.project, RunQuery(project_ids=[event.project.id]))


def forget_traces(tx: Transaction, event: TracesDeleting) -> None:
    project = get_project(tx.conn, event.who.workspace_id, event.project_id)
    for trace_ids in in_batches(list(event.trace_ids)):
        _forget_runs(tx, project, RunQuery(project_ids=[project.id], trace_ids=trace_ids))


def _forget_runs(tx: Transaction, project: Project, target: RunQuery) -> None:
    theirs = sa.select(rules_table.c.id).filter_by(workspace_id=project.workspace_id)
    if rule_ids := tx.conn.scalars(
        theirs.where(rules_table.c.source_id.in_([project.id, project.reference_dataset_id]))
    ).all():
        tasks.forget(tx, rule_ids, run_store(tx.conn, project.workspace_id).list_keys(target))


def check_filters(conn: sa.Connection, workspace_id: UUID, settings: RuleSettings) -> None:
    runs, on_nothing = run_store(conn, workspace_id), replace(settings.query, keys=[])
    runs.list_keys(on_nothing)
    try:
        runs.last_turns(settings.source_id, on_nothing, settings.thread_filter)
    except Invalid as error:
        raise Invalid(f"thread_filter: {error}") from None


def _switched_off(settings: RuleSettings) -> dict[str, Any]:
    return {"is_enabled": False, "settings": settings.model_dump(mode="json"), "updated_at": clock.now()}


def _row(conn: sa.Connection, who: Principal, settings: RuleSettings, channel_ids: list[str]) -> dict[str, Any]:
    workspace_id = who.workspace_id
    check_filters(conn, workspace_id, settings)
    for find, wanted in (
        (get_project, settings.session_id),
        (get_dataset, settings.dataset_id),
        (get_dataset, settings.add_to_dataset_id),
        (get_queue, settings.add_to_annotation_queue_id),
    ):
        if wanted:
            find(conn, workspace_id, wanted)
    evaluator = store.get_evaluator(conn, workspace_id, settings.evaluator_id) if settings.evaluator_id else None
    is_composite = evaluator is not None and isinstance(evaluator.definition, CompositeEvaluator)
    if is_composite and settings.group_by:
        raise Invalid("A composite combines the scores of one run, so its rule takes no group_by.")
    if settings.add_to_dataset_id and settings.dataset_id:
        raise Invalid("add_to_dataset_id: An experiment's runs already have examples, and some may be held out.")
    if not any(
        (evaluator, channel_ids, settings.add_to_dataset_id, settings.add_to_annotation_queue_id, settings.extend_only)
    ):
        raise Invalid("The rule does nothing. Give it an evaluator, a queue, a dataset or a webhook.")
    return _switched_off(settings) | {
        "name": settings.display_name,
        "source_id": settings.source_id,
        "evaluator_id": settings.evaluator_id,
        "is_enabled": settings.is_enabled,
        "follows_feedback": is_composite or settings.filters_on_feedback,
        "channel_ids": channel_ids,
    }


def _open_channels(
    server: Server, tx: Transaction, who: Principal, rule_id: UUID, webhooks: Sequence[Destination]
) -> list[str]:
    named = ((f"rule-{rule_id.hex[:12]}-{number}", each) for number, each in enumerate(webhooks, 1))
    return [str(channels.create_channel(server, tx, who.workspace_id, name, each).id) for name, each in named]


def _close_channels(tx: Transaction, rule: RunRule) -> None:
    for channel in channels.list_channels(tx.conn, rule.workspace_id):
        if str(channel.id) in rule.channel_ids:
            channels.delete_channel(tx, channel)


def forget_channel(tx: Transaction, event: channels.ChannelDeleted) -> None:
    for rule_id, channel_ids in webhooks_by_rule(tx.conn, event.channel.workspace_id).items():
        if event.channel.id in channel_ids:
            set_state(tx, rule_id, channel_ids=[str(each) for each in channel_ids if each != event.channel.id])


def webhooks_by_rule(conn: sa.Connection, workspace_id: UUID) -> dict[UUID, list[UUID]]:
    """Return the webhooks that were made for each rule that has any."""
    query = sa.select(rules_table.c.id, rules_table.c.channel_ids).filter_by(workspace_id=workspace_id)
    return {rule_id: [*map(UUID, channel_ids)] for rule_id, channel_ids in conn.execute(query) if channel_ids}
