"""Routes for working through a queue of either type, for what its answers show, and for teaching them to a judge.

Those that can end a comparison's review, such as answering a pair, are in `comparisons.routes.reviews`.
"""

from typing import Annotated
from uuid import UUID

from fastapi import Query

from tiebreak.server.access import Editor, Reader, Reviewer
from tiebreak.server.context import CurrentServer
from tiebreak.server.datasets import ExamplesWritten
from tiebreak.server.http.router import Done, JsonReply, api_router, body_of
from tiebreak.server.reviews import judge_records, teaching
from tiebreak.server.reviews.pairwise import contents, findings, pairings
from tiebreak.server.reviews.queues import items, progress, store
from tiebreak.server.reviews.queues.store import get_queue, lock_queue
from tiebreak.server.reviews.schemas.replies import (
    AnswerReceipt,
    BlindPair,
    FindingsReply,
    JudgeCommit,
    JudgeRecord,
    ReviewVerdicts,
    RubricItemReply,
)
from tiebreak.server.reviews.schemas.requests import (
    ItemExport,
    JudgeScore,
    NewRubricItem,
    RubricItem,
    Submission,
    TeachRequest,
    VerdictQuery,
)
from tiebreak.server.reviews.single import submissions

router = api_router("review")

_QUEUE = "/annotation-queues/{queue_id}"


@router.post(_QUEUE + "/items/{item_id}/skip")
def skip_item(server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID) -> JsonReply[Done]:
    with server.db.write() as tx:
        queue = lock_queue(tx, who.workspace_id, queue_id)
        progress.skip(tx, who, queue, items.get_item(tx.conn, who.workspace_id, item_id, queue_id).id)
    return JsonReply({})


@router.put(_QUEUE + "/items/{item_id}/submission")
def submit_review(
    server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID, given: Submission
) -> JsonReply[AnswerReceipt]:
    """Answer a single run's or a thread's whole rubric, and complete the review."""
    with server.db.write() as tx:
        return JsonReply(submissions.submit(tx, who, queue_id, item_id, given))


@router.post(_QUEUE + "/examples")
def export_examples(
    server: CurrentServer, who: Editor, queue_id: UUID, export: ItemExport
) -> JsonReply[ExamplesWritten]:
    with server.db.write() as tx:
        return JsonReply(submissions.export_examples(tx, who, queue_id, export.item_ids))


@router.post(_QUEUE + "/rubric-items")
def add_question(
    server: CurrentServer, who: Editor, queue_id: UUID, question: NewRubricItem
) -> JsonReply[list[RubricItemReply]]:
    item = RubricItem.model_validate(question.model_dump(exclude_unset=True))
    with server.db.write() as tx:
        return JsonReply(store.add_question(tx, who, queue_id, item, question.feedback_config).rubric_items)


@router.get(_QUEUE + "/pairs/{item_id}")
def read_pair(server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID) -> JsonReply[BlindPair]:
    with server.db.read() as conn:
        return JsonReply(contents.blind_pair(server, conn, who, queue_id, item_id))


@router.get(_QUEUE + "/findings")
def read_findings(server: CurrentServer, who: Reader, queue_id: UUID) -> JsonReply[FindingsReply]:
    with server.db.read() as conn:
        pairing = pairings.get_pairing(conn, who.workspace_id, queue_id)
        return JsonReply(
            findings.findings_of(conn, get_queue(conn, who.workspace_id, queue_id), pairing).shown(pairing)
        )


@router.get(_QUEUE + "/verdicts")
def list_verdicts(
    server: CurrentServer, who: Reader, queue_id: UUID, asked: Annotated[VerdictQuery, Query()]
) -> JsonReply[ReviewVerdicts]:
    """People's verdicts, those that the judge disagrees with first. Held-out examples are left out."""
    with server.db.read() as conn:
        queue, window = get_queue(conn, who.workspace_id, queue_id), slice(asked.offset, asked.offset + asked.limit)
        shown, total = teaching.list_verdicts(conn, queue, asked.key, asked.unseen_by, window)
        return JsonReply({"items": shown, "total": total, "judge": teaching.judge_of(conn, queue)})


@router.post(_QUEUE + "/judge-commits")
def teach_judge(server: CurrentServer, who: Editor, queue_id: UUID, asked: TeachRequest) -> JsonReply[JudgeCommit]:
    with server.db.write() as tx:
        new = teaching.teach(tx, who, get_queue(tx.conn, who.workspace_id, queue_id), asked)
    return JsonReply({"prompt": new.prompt, "commit": new.hash, "judge": f"{new.prompt}:{new.hash[:8]}"})


@router.post(_QUEUE + "/judge-scores")
def record_score(
    server: CurrentServer, who: Editor, queue_id: UUID, score: Annotated[JudgeScore, body_of(JudgeScore)]
) -> JsonReply[Done]:
    with server.db.write() as tx:
        teaching.record_score(tx, who, get_queue(tx.conn, who.workspace_id, queue_id), score.judge, score.agreement)
    return JsonReply({})


@router.get("/judge-records")
def list_records(server: CurrentServer, who: Reader, dataset_id: UUID | None = None) -> JsonReply[list[JudgeRecord]]:
    with server.db.read() as conn:
        return JsonReply(judge_records.list_records(conn, who.workspace_id, dataset_id))
