"""Routes for working through a queue of either type, for what its answers show, and for teaching them to a judge.

Those that can end a comparison's review, such as answering a pair, are in `comparisons.routes.reviews`.
"""

from typing import Annotated
from uuid import UUID

from fastapi import Query, Response
from msgspec import Struct
from pydantic import BaseModel, Field

from tiebreak.gate.statistics.agreement import Agreement
from tiebreak.server.access import Editor, Reader, Reviewer
from tiebreak.server.context import CurrentServer
from tiebreak.server.feedback import FeedbackScale
from tiebreak.server.http.router import JsonReply, Offset, api_router, body_of
from tiebreak.server.reviews import judge_records, teaching
from tiebreak.server.reviews.pairwise import contents, findings, pairings
from tiebreak.server.reviews.queues import items, progress, store
from tiebreak.server.reviews.queues.store import RubricItem, get_queue, lock_queue
from tiebreak.server.reviews.routes.items import Ids
from tiebreak.server.reviews.single import submissions

router = api_router("review")

_QUEUE = "/annotation-queues/{queue_id}"
_PAIR = _QUEUE + "/pairs/{item_id}"


class ItemExport(BaseModel):
    item_ids: Ids | None = None
    """Default: every finished item."""


class NewRubricItem(RubricItem):
    feedback_config: FeedbackScale | None = None


@router.post(_QUEUE + "/items/{item_id}/skip")
def skip_item(server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID) -> Response:
    with server.db.write() as tx:
        queue = lock_queue(tx, who.workspace_id, queue_id)
        progress.skip(tx, who, queue, items.get_item(tx.conn, who.workspace_id, item_id, queue_id).id)
    return JsonReply({})


@router.put(_QUEUE + "/items/{item_id}/submission")
def submit_review(
    server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID, given: submissions.Submission
) -> Response:
    """Answer a single run's or a thread's whole rubric, and complete the review."""
    with server.db.write() as tx:
        return JsonReply(submissions.submit(tx, who, queue_id, item_id, given))


@router.post(_QUEUE + "/examples")
def export_examples(server: CurrentServer, who: Editor, queue_id: UUID, export: ItemExport) -> Response:
    with server.db.write() as tx:
        return JsonReply(submissions.export_examples(tx, who, queue_id, export.item_ids))


@router.post(_QUEUE + "/rubric-items")
def add_question(server: CurrentServer, who: Editor, queue_id: UUID, question: NewRubricItem) -> Response:
    item = RubricItem.model_validate(question.model_dump(exclude_unset=True))
    with server.db.write() as tx:
        return JsonReply(store.add_question(tx, who, queue_id, item, question.feedback_config).rubric_items)


@router.get(_PAIR)
def read_pair(server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID) -> Response:
    with server.db.read() as conn:
        return JsonReply(contents.blind_pair(server, conn, who, queue_id, item_id))


@router.get(_QUEUE + "/findings")
def read_findings(server: CurrentServer, who: Reader, queue_id: UUID) -> Response:
    with server.db.read() as conn:
        pairing = pairings.get_pairing(conn, who.workspace_id, queue_id)
        found = findings.findings_of(conn, get_queue(conn, who.workspace_id, queue_id), pairing)
    return JsonReply(found.figures | {"comparison_id": pairing.comparison_id, "closed_because": pairing.closed_because})


MOST_WORKED_EXAMPLES = 50


class VerdictQuery(BaseModel):
    key: str | None = None
    """For a queue of single runs: which of its rubric's keys."""
    unseen_by: list[str] = []
    """Judges, as name:ref, whose worked examples to leave out."""
    offset: Offset = 0
    limit: Annotated[int, Field(ge=1, le=200)] = 50


class TeachRequest(BaseModel):
    ids: Annotated[list[str], Field(min_length=1, max_length=MOST_WORKED_EXAMPLES)]
    judge: str | None = None
    """As name:ref. Default: the one that judged the queue's pairs."""
    key: str | None = None


class JudgeScore(Struct, forbid_unknown_fields=True):
    judge: str
    agreement: Agreement


@router.get(_QUEUE + "/verdicts")
def list_verdicts(
    server: CurrentServer, who: Reader, queue_id: UUID, asked: Annotated[VerdictQuery, Query()]
) -> Response:
    """People's verdicts, those that the judge disagrees with first. Held-out examples are left out."""
    with server.db.read() as conn:
        queue, window = get_queue(conn, who.workspace_id, queue_id), slice(asked.offset, asked.offset + asked.limit)
        shown, total = teaching.list_verdicts(server.db, conn, queue, asked.key, asked.unseen_by, window)
        return JsonReply({"items": shown, "total": total, "judge": teaching.judge_of(conn, queue)})


@router.post(_QUEUE + "/judge-commits")
def teach_judge(server: CurrentServer, who: Editor, queue_id: UUID, lesson: TeachRequest) -> Response:
    with server.db.write() as tx:
        new = teaching.teach(
            tx, who, get_queue(tx.conn, who.workspace_id, queue_id), lesson.judge, lesson.ids, lesson.key
        )
    return JsonReply({"prompt": new.prompt, "commit": new.hash, "judge": f"{new.prompt}:{new.hash[:8]}"})


@router.post(_QUEUE + "/judge-scores")
def record_score(
    server: CurrentServer, who: Editor, queue_id: UUID, score: Annotated[JudgeScore, body_of(JudgeScore)]
) -> Response:
    with server.db.write() as tx:
        teaching.record_score(tx, who, get_queue(tx.conn, who.workspace_id, queue_id), score.judge, score.agreement)
    return JsonReply({})


@router.get("/judge-records")
def list_records(server: CurrentServer, who: Reader, dataset_id: UUID | None = None) -> Response:
    with server.db.read() as conn:
        return JsonReply(judge_records.list_records(conn, who.workspace_id, dataset_id))
