"""A reviewer's whole answer about one run or thread, and the dataset example that it can become."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server import datasets
from tiebreak.server.access import Principal
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Invalid
from tiebreak.server.reviews.queues import items, progress
from tiebreak.server.reviews.queues.items import Item
from tiebreak.server.reviews.queues.store import Queue, lock_single_queue
from tiebreak.server.reviews.schemas.replies import AnswerReceipt
from tiebreak.server.reviews.schemas.requests import ItemFilter, RubricAnswer, Submission
from tiebreak.server.reviews.single import answers
from tiebreak.server.traces import Run, RunQuery, run_store

MOST_TURNS = 100


def find_runs_of(conn: sa.Connection, item: Item, most: int = MOST_TURNS) -> list[Run]:
    """Return the item's run, or its thread's latest turns, oldest first."""
    thread = RunQuery(project_ids=[item.project_id], thread_ids=[item.thread_id], is_root=True)
    query = RunQuery(ids=[item.run_id]) if item.run_id else thread
    return run_store(conn, item.workspace_id).find_runs(query, most).runs[::-1]


def submit(tx: Transaction, who: Principal, queue_id: UUID, item_id: UUID, given: Submission) -> AnswerReceipt:
    """Replace all of the caller's answers, and complete their review."""
    queue, item = answers.lock_item(tx, who, item_id, queue_id)
    progress.require_reviewer(tx.conn, who, queue)
    rubric = {each["feedback_key"]: each for each in queue.rubric_items}
    if unknown := given.answers.keys() - rubric.keys():
        raise Invalid(f"answers: the rubric has no key {min(unknown)[:100]!r}.")
    scores: dict[str, Sequence[float | None]] = {}
    for key, question in rubric.items():
        is_visible = "visible_if" not in question or _holds(question["visible_if"], scores)
        answer = given.answers.get(key, RubricAnswer()) if is_visible else RubricAnswer()
        scores[key] = [score for score, _ in answers.checked_picks(tx.conn, queue, key, answer)]
        is_required = question.get("is_required") or (
            "required_if" in question and _holds(question["required_if"], scores)
        )
        if is_visible and is_required and not scores[key]:
            raise Invalid(f"{key}: this question needs an answer.")
        answers.set_review(tx, who, queue, item, key, answer)
    answers.set_note(tx, who, item, given.comment, given.correction, [each.model_dump() for each in given.assertions])
    answers.set_status(tx, who, item_id, "completed")
    return AnswerReceipt(counted=True)


def _holds(conditions: Mapping[str, Any], scores: Mapping[str, Sequence[float | None]]) -> bool:
    def met(rule: Mapping[str, Any]) -> bool:
        if rule["op"] in ("is_empty", "is_not_empty"):
            return bool(scores[rule["key"]]) is (rule["op"] == "is_not_empty")
        return any(score in rule["values"] for score in scores[rule["key"]])

    return (all if conditions["join"] == "all" else any)(map(met, conditions["rules"]))


def export_examples(
    tx: Transaction, who: Principal, queue_id: UUID, item_ids: Sequence[UUID] | None
) -> datasets.ExamplesWritten:
    """Add these items, or all finished ones, to the default dataset. Exporting an item again updates its example."""
    queue = lock_single_queue(tx, who.workspace_id, queue_id)
    if queue.default_dataset is None:
        raise Invalid(f"The queue {queue.name!r} has no default dataset. Choose one in its settings.")
    if item_ids is None:
        chosen = items.slice_items(tx.conn, who, queue, ItemFilter(status="archived"))[::-1]
    else:
        chosen = [items.get_item(tx.conn, who.workspace_id, each, queue.id) for each in item_ids]
    drafts = {
        run.id: _as_example(tx.conn, queue, item, run) for item in chosen for run in find_runs_of(tx.conn, item, 1)
    }
    return datasets.write_examples(tx, who, queue.default_dataset, list(drafts.values()), datasets.WriteMode.UPSERT)


def _as_example(conn: sa.Connection, queue: Queue, item: Item, run: Run) -> datasets.ExampleWrite:
    """A thread gives its last turn. Assertions without a correction replace the recorded outputs, which were wrong."""
    notes = answers.notes_on(conn, item)
    correction = next((note.correction for note in notes if note.correction is not None), None)
    assertions = [each for note in notes for each in (note.extra or {}).get("assertions", ())]
    outputs = (correction or {}) | {"assertions": assertions} if assertions else correction
    draft = datasets.ExampleWrite(
        datasets.example_id_for_run(queue.default_dataset, run.id), run.inputs, outputs, source_run_id=run.id
    )
    if incident := (queue.metadata or {}).get("incident"):  # every recorded answer in its queue is a failure
        draft.inputs, draft.metadata = datasets.target_inputs(run), {"source": "production", "incident": incident}
        draft.metadata[datasets.SPLITS_KEY] = queue.metadata.get(datasets.SPLITS_KEY)
    elif outputs is None:
        draft.outputs = run.outputs
    return draft
