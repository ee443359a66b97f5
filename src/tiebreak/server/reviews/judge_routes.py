"""Routes for setting a judge beside people's verdicts, and for teaching it some of them."""

from typing import Annotated
from uuid import UUID

from fastapi import Query, Response
from msgspec import Struct
from pydantic import BaseModel, Field

from tiebreak.gate.statistics.agreement import Agreement
from tiebreak.server.access import Editor, Reader
from tiebreak.server.context import CurrentServer
from tiebreak.server.http.router import JsonReply, Offset, api_router, body_of
from tiebreak.server.reviews import judge_records, teaching
from tiebreak.server.reviews.queues import get_queue

router = api_router("review")

_QUEUE = "/annotation-queues/{queue_id}"
MOST_WORKED_EXAMPLES = 50


class VerdictQuery(BaseModel):
    key: str | None = None
    """For a queue of single runs: which of its rubric's keys."""
    unseen_by: list[str] = []
    """Judges, as name:ref, whose worked examples to leave out."""
    offset: Offset = 0
    limit: Annotated[int, Field(ge=1, le=200)] = 50


class Lesson(BaseModel):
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
def teach_judge(server: CurrentServer, who: Editor, queue_id: UUID, lesson: Lesson) -> Response:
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
