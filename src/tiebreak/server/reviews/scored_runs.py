"""People's scores of single runs, from 0 to 1, as a scoring judge would give them."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.datasets import find_examples
from tiebreak.server.db.database import Database
from tiebreak.server.errors import Invalid
from tiebreak.server.feedback import FeedbackScale
from tiebreak.server.reviews import answers, progress
from tiebreak.server.reviews.listing import Item
from tiebreak.server.reviews.queues import Queue
from tiebreak.server.reviews.tables import review_items
from tiebreak.server.traces import RunQuery, mask_for_review, run_store


class ScoredRun(NamedTuple):
    run_id: UUID
    score: float
    item: Item


def scores_of(conn: sa.Connection, queue: Queue, key: str | None) -> list[ScoredRun]:
    """Take the settled answer, or else the mean of the reviewers' own."""
    keys = [each["feedback_key"] for each in queue.rubric_items]
    if (key := key or (keys[0] if len(keys) == 1 else None)) is None or key not in keys:
        raise Invalid(f"key: name one of the rubric's keys: {', '.join(keys) or 'it has none'}.")
    lowest, highest = _range(answers.scale_of(conn, queue, key))
    finished = review_items.select().where(
        review_items.c.queue_id == queue.id, ~progress.IS_OPEN, review_items.c.run_id.is_not(None)
    )
    found = []
    for item in conn.execute(finished.order_by(review_items.c.added_at)).all():
        (given,) = (each for each in answers.reviews_of(conn, queue, item)["keys"] if each["key"] == key)
        said = [given["final"]] if given["final"] else [each["answer"] for each in given["reviews"]]
        if scores := [each["score"] for each in said if each.get("score") is not None]:
            if not 0 <= (score := (sum(scores) / len(scores) - lowest) / (highest - lowest)) <= 1:
                raise Invalid(f"key: {key!r} has scores outside 0 to 1. Give its feedback config a min and a max.")
            found.append(ScoredRun(item.run_id, score, item))
    return found


def _range(scale: FeedbackScale) -> tuple[float, float]:
    if scale.categories and scale.type == "categorical":
        return min(each.value for each in scale.categories), max(each.value for each in scale.categories)
    return (0, 1) if scale.min is None or scale.max is None else (scale.min, scale.max)


def in_full(db: Database, conn: sa.Connection, queue: Queue, some: Sequence[ScoredRun]) -> list[dict[str, Any]]:
    if not some:
        return []
    stored = run_store(conn, queue.workspace_id).iter_runs(RunQuery(ids=[each.run_id for each in some]))
    runs = {run.id: run for run in mask_for_review(conn, list(stored))}
    asked = [run.reference_example_id for run in runs.values() if run.reference_example_id]
    references: dict[UUID | None, Any] = {e.id: e.outputs for e in find_examples(conn, queue.workspace_id, asked)}
    return [
        {
            "id": str(run_id),
            "inputs": runs[run_id].inputs,
            "outputs": runs[run_id].outputs,
            "reference_outputs": references.get(runs[run_id].reference_example_id),
            "score": score,
            "comment": next((note.comment for note in answers.notes_on(conn, item) if note.comment), None),
            "weight": 1,
        }
        for run_id, score, item in some
        if run_id in runs
    ]
