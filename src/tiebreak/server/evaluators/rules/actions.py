"""What a rule does with the runs that it picks, apart from scoring them, and how it forgets the runs that it sent."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.gate.findings import plural
from tiebreak.server.context import Server
from tiebreak.server.datasets import ExampleWrite, example_id_for_run, locate_examples, target_inputs, write_examples
from tiebreak.server.db import bulk
from tiebreak.server.db.database import Transaction
from tiebreak.server.delivery import deliver, deliveries_carrying, forget_deliveries, payload_names_any
from tiebreak.server.delivery.tables import deliveries
from tiebreak.server.errors import ApiError, Busy
from tiebreak.server.evaluators.actor import RULE_SOURCE_TYPE
from tiebreak.server.evaluators.events import RULE_MATCHED
from tiebreak.server.evaluators.rules.rules import RunRule, webhooks_by_rule
from tiebreak.server.evaluators.scoring.subjects import Subject
from tiebreak.server.evaluators.tables import rule_tasks
from tiebreak.server.feedback import feedback
from tiebreak.server.reviews import NewQueueItem, add_queue_items
from tiebreak.server.traces import RetentionExtending, RunQuery, classic_runs, run_store

_RUNS_PER_DELIVERY = 20
_MARGIN = timedelta(minutes=10)
"""For a slow transaction, and for replicas whose clocks differ."""


def act(server: Server, tx: Transaction, rule: RunRule, subjects: Sequence[Subject]) -> dict[int, str]:
    """Return, by run key, why it could not be done. For those runs nothing was done."""
    settings = rule.settings
    if not subjects:
        return {}

    def add(some: Sequence[Subject]) -> None:
        if queue_id := settings.add_to_annotation_queue_id:
            add_queue_items(tx, rule.actor, queue_id, [_item(each) for each in some], "RULE", rule.id)
        if dataset_id := settings.add_to_dataset_id:
            _add_examples(tx, rule, dataset_id, some)

    refused = {}
    if (settings.add_to_annotation_queue_id or settings.add_to_dataset_id) and _refusal(tx, add, subjects):
        refused = {each.run.key: why for each in subjects if (why := _refusal(tx, add, [each]))}
    accepted = [each for each in subjects if each.run.key not in refused]
    for start in range(0, len(accepted), _RUNS_PER_DELIVERY) if rule.channel_ids else ():
        _call_webhooks(server, tx, rule, accepted[start : start + _RUNS_PER_DELIVERY])
    if (
        settings.extend_only
        or (settings.add_to_annotation_queue_id and settings.extend_annotation_queue_trace_retention)
        or (settings.add_to_dataset_id and settings.extend_dataset_trace_retention)
        or (rule.channel_ids and settings.extend_webhook_trace_retention)
    ):
        extend_retention(tx, rule, accepted)
    return refused


def extend_retention(tx: Transaction, rule: RunRule, subjects: Sequence[Subject]) -> None:
    run_ids = {run.id for each in subjects for run in each.turns or [each.run]}
    if run_ids and rule.settings.session_id:
        tx.emit(RetentionExtending(rule.workspace_id, run_ids))


def _refusal(tx: Transaction, work: Callable[[Sequence[Subject]], None], some: Sequence[Subject]) -> str | None:
    try:
        with tx.conn.begin_nested():
            work(some)
    except Busy:
        raise
    except ApiError as error:
        return str(error)
    return None


def _item(subject: Subject) -> NewQueueItem:
    run = subject.run
    if subject.turns:
        return NewQueueItem.model_construct(run_id=None, thread_id=run.thread_id, project_id=run.project.id)
    return NewQueueItem(run_id=run.id)


def _add_examples(tx: Transaction, rule: RunRule, dataset_id: UUID, subjects: Sequence[Subject]) -> None:
    # The same IDs as the page that adds runs by hand gives them, so that neither adds a run twice.
    by_id = {example_id_for_run(dataset_id, each.run.id): each for each in subjects}
    known = locate_examples(tx.conn, rule.workspace_id, by_id)
    corrected = _corrections(tx, rule, subjects) if rule.settings.add_to_dataset_prefer_correction else {}
    drafts = []
    for example_id, subject in by_id.items():
        run = subject.run
        inputs = {"messages": subject.root("all_messages")[:-1]} if subject.turns else target_inputs(run)
        outputs = corrected.get(run.id) or (run.outputs if rule.settings.add_to_dataset_with_outputs else None)
        source = {"source": "rule", "source_rule": rule.name}
        if example_id not in known:
            drafts.append(ExampleWrite(example_id, inputs, outputs, source, source_run_id=run.id))
    if drafts:
        write_examples(tx, rule.actor, dataset_id, drafts)


def _corrections(tx: Transaction, rule: RunRule, subjects: Sequence[Subject]) -> dict[UUID, dict[str, Any]]:
    query = feedback.select().filter_by(workspace_id=rule.workspace_id).order_by(feedback.c.modified_at)
    found = tx.conn.execute(query.where(feedback.c.run_id.in_([each.run.id for each in subjects])))
    given = ((row.run_id, row.correction) for row in found if row.correction and row.source_type != RULE_SOURCE_TYPE)
    return {run_id: each if isinstance(each, dict) else {"output": each} for run_id, each in given}


def _call_webhooks(server: Server, tx: Transaction, rule: RunRule, subjects: Sequence[Subject]) -> None:
    runs = [each.run for each in subjects]
    starts = [run.start_time for run in runs]
    payload: dict[str, Any] = {"rule_id": rule.id, "start_time": min(starts), "end_time": max(starts)}
    payload["runs"] = classic_runs(server, tx.conn, runs)
    subject = f"{rule.name} picked {plural(len(runs), 'thread' if rule.settings.group_by else 'run')}"
    deliver(tx, rule.workspace_id, RULE_MATCHED, subject, payload, link=rule.path, to=[*map(UUID, rule.channel_ids)])


def forget_delivered_runs(tx: Transaction, workspace_id: UUID, query: RunQuery) -> None:
    """The log of deliveries keeps whole runs.

    Call while their tasks are still there. Those say when each was sent, so that little of the log is read.
    """
    if not (channels := webhooks_by_rule(tx.conn, workspace_id)):
        return
    ids = {run.key: run.id for run in run_store(tx.conn, workspace_id).iter_runs(query, with_bodies=False)}
    task = rule_tasks.c
    acted = sa.select(task.rule_id, sa.func.min(task.created_at), sa.func.max(task.due_at)).group_by(task.rule_id)
    acted = acted.where(task.rule_id.in_(channels), bulk.among(task.run_key, ids), task.has_acted)
    is_theirs = partial(payload_names_any, ids=set(ids.values()))
    for rule_id, first, last in tx.conn.execute(acted).all():
        when = deliveries.c.created_at.between(first - _MARGIN, last + _MARGIN)
        where = deliveries.c.channel_id.in_(channels[rule_id])
        forget_deliveries(tx, deliveries_carrying(tx.conn, workspace_id, RULE_MATCHED, is_theirs, where, when))
