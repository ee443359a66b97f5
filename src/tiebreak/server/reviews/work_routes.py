"""Routes for working through a queue of either type, and for what its answers show.

Those that can end a comparison's review, such as answering a pair, are in `comparisons.routes.reviews`.
"""

from uuid import UUID

from fastapi import Response
from pydantic import BaseModel

from tiebreak.server.access import Editor, Reader, Reviewer
from tiebreak.server.context import CurrentServer
from tiebreak.server.feedback import FeedbackScale
from tiebreak.server.http.router import JsonReply, api_router
from tiebreak.server.reviews import findings, listing, pair_contents, pairings, progress, queues, submissions
from tiebreak.server.reviews.item_routes import Ids
from tiebreak.server.reviews.queues import get_queue, lock_queue
from tiebreak.server.reviews.rubrics import RubricItem

router = api_router("review")

_QUEUE = "/annotation-queues/{queue_id}"
_PAIR = _QUEUE + "/pairs/{item_id}"


class Export(BaseModel):
    item_ids: Ids | None = None
    """Default: every finished item."""


class Question(RubricItem):
    feedback_config: FeedbackScale | None = None


@router.post(_QUEUE + "/items/{item_id}/skip")
def skip_item(server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID) -> Response:
    with server.db.write() as tx:
        queue = lock_queue(tx, who.workspace_id, queue_id)
        progress.skip(tx, who, queue, listing.get_item(tx.conn, who.workspace_id, item_id, queue_id).id)
    return JsonReply({})


@router.put(_QUEUE + "/items/{item_id}/submission")
def submit_review(
    server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID, given: submissions.Submission
) -> Response:
    """Answer a single run's or a thread's whole rubric, and complete the review."""
    with server.db.write() as tx:
        return JsonReply(submissions.submit(tx, who, queue_id, item_id, given))


@router.post(_QUEUE + "/examples")
def export_examples(server: CurrentServer, who: Editor, queue_id: UUID, export: Export) -> Response:
    with server.db.write() as tx:
        return JsonReply(submissions.export_examples(tx, who, queue_id, export.item_ids))


@router.post(_QUEUE + "/rubric-items")
def add_question(server: CurrentServer, who: Editor, queue_id: UUID, question: Question) -> Response:
    item = RubricItem.model_validate(question.model_dump(exclude_unset=True))
    with server.db.write() as tx:
        return JsonReply(queues.add_question(tx, who, queue_id, item, question.feedback_config).rubric_items)


@router.get(_PAIR)
def read_pair(server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID) -> Response:
    with server.db.read() as conn:
        return JsonReply(pair_contents.blind_pair(server, conn, who, queue_id, item_id))


@router.get(_QUEUE + "/findings")
def read_findings(server: CurrentServer, who: Reader, queue_id: UUID) -> Response:
    with server.db.read() as conn:
        pairing = pairings.get_pairing(conn, who.workspace_id, queue_id)
        found = findings.findings_of(conn, get_queue(conn, who.workspace_id, queue_id), pairing)
    return JsonReply(found.figures | {"comparison_id": pairing.comparison_id, "closed_because": pairing.closed_because})
