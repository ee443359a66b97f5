"""Our own routes for a queue of either type: working through it, its findings, teaching a judge, and inviting guests.

Those that can end a comparison's review, such as answering a pair, are in `comparisons.routes`.
"""

from typing import Annotated
from uuid import UUID

from fastapi import Depends, Query, Request, Response

from tiebreak.server.access import (
    PUBLIC,
    SESSION_COOKIE,
    Editor,
    Principal,
    Reader,
    Reviewer,
    find_credential,
    refuse_other_sites,
    start_session,
)
from tiebreak.server.context import CurrentServer
from tiebreak.server.datasets import ExamplesWritten
from tiebreak.server.db.database import Transaction
from tiebreak.server.http.router import Done, JsonReply, api_router, body_of, replies_with
from tiebreak.server.reviews import judge_examples, judge_records
from tiebreak.server.reviews.pairwise import contents, findings, pairings
from tiebreak.server.reviews.queues import items, progress, reviewers, store
from tiebreak.server.reviews.queues.store import get_queue, lock_queue
from tiebreak.server.reviews.schemas import replies, requests
from tiebreak.server.reviews.single import submissions
from tiebreak.server.web.page import BasePage

router = api_router("review")

_QUEUE = "/annotation-queues/{queue_id}"
_LINK = "/review-invitations/{invitation_id}/{token}"


@router.post(_QUEUE + "/items/{item_id}/skip")
def skip_item(server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID) -> JsonReply[Done]:
    with server.db.write() as tx:
        queue = lock_queue(tx, who.workspace_id, queue_id)
        progress.skip(tx, who, queue, items.get_item(tx.conn, who.workspace_id, item_id, queue_id).id)
    return JsonReply({})


@router.put(_QUEUE + "/items/{item_id}/submission")
def submit_review(
    server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID, given: requests.Submission
) -> JsonReply[replies.AnswerReceipt]:
    """Answer a single run's or a thread's whole rubric, and complete the review."""
    with server.db.write() as tx:
        return JsonReply(submissions.submit(tx, who, queue_id, item_id, given))


@router.post(_QUEUE + "/examples")
def export_examples(
    server: CurrentServer, who: Editor, queue_id: UUID, export: requests.ItemExport
) -> JsonReply[ExamplesWritten]:
    with server.db.write() as tx:
        return JsonReply(submissions.export_examples(tx, who, queue_id, export.item_ids))


@router.post(_QUEUE + "/rubric-items")
def add_question(
    server: CurrentServer, who: Editor, queue_id: UUID, question: requests.NewRubricItem
) -> JsonReply[list[replies.RubricItemReply]]:
    item = requests.RubricItem.model_validate(question.model_dump(exclude_unset=True))
    with server.db.write() as tx:
        return JsonReply(store.add_question(tx, who, queue_id, item, question.feedback_config).rubric_items)


@router.get(_QUEUE + "/pairs/{item_id}")
def read_pair(server: CurrentServer, who: Reviewer, queue_id: UUID, item_id: UUID) -> JsonReply[replies.BlindPair]:
    with server.db.read() as conn:
        return JsonReply(contents.blind_pair(server, conn, who, queue_id, item_id))


@router.get(_QUEUE + "/findings")
def read_findings(server: CurrentServer, who: Reader, queue_id: UUID) -> JsonReply[replies.FindingsReply]:
    with server.db.read() as conn:
        pairing = pairings.get_pairing(conn, who.workspace_id, queue_id)
        return JsonReply(
            findings.findings_of(conn, get_queue(conn, who.workspace_id, queue_id), pairing).shown(pairing)
        )


@router.get(_QUEUE + "/verdicts")
def list_verdicts(
    server: CurrentServer, who: Reader, queue_id: UUID, asked: Annotated[requests.VerdictQuery, Query()]
) -> JsonReply[replies.ReviewVerdicts]:
    """People's verdicts, those that the judge disagrees with first. Held-out examples are left out."""
    with server.db.read() as conn:
        queue, window = get_queue(conn, who.workspace_id, queue_id), slice(asked.offset, asked.offset + asked.limit)
        shown, total = judge_examples.list_verdicts(conn, queue, asked.key, asked.unseen_by, window)
        return JsonReply({"items": shown, "total": total, "judge": judge_examples.judge_of(conn, queue)})


@router.post(_QUEUE + "/judge-commits")
def teach_judge(
    server: CurrentServer, who: Editor, queue_id: UUID, asked: requests.TeachRequest
) -> JsonReply[replies.JudgeCommit]:
    with server.db.write() as tx:
        new = judge_examples.teach(tx, who, get_queue(tx.conn, who.workspace_id, queue_id), asked)
    return JsonReply({"prompt": new.prompt, "commit": new.hash, "judge": f"{new.prompt}:{new.hash[:8]}"})


@router.post(_QUEUE + "/judge-scores")
def record_score(
    server: CurrentServer,
    who: Editor,
    queue_id: UUID,
    score: Annotated[requests.JudgeScore, body_of(requests.JudgeScore)],
) -> JsonReply[Done]:
    with server.db.write() as tx:
        judge_examples.record_score(
            tx, who, get_queue(tx.conn, who.workspace_id, queue_id), score.judge, score.agreement
        )
    return JsonReply({})


@router.get("/judge-records")
def list_records(
    server: CurrentServer, who: Reader, dataset_id: UUID | None = None
) -> JsonReply[list[replies.JudgeRecord]]:
    with server.db.read() as conn:
        return JsonReply(judge_records.list_records(conn, who.workspace_id, dataset_id))


@router.post(_QUEUE + "/invitations")
def invite(
    server: CurrentServer, who: Editor, queue_id: UUID, guest: requests.NewGuest
) -> JsonReply[replies.GuestInvitationLink]:
    """The link in the reply is not shown again."""
    with server.db.write() as tx:
        return JsonReply(reviewers.invite(server, tx, who, queue_id, guest.name, guest.email))


@router.get(_QUEUE + "/invitations")
def list_invitations(server: CurrentServer, who: Editor, queue_id: UUID) -> JsonReply[list[replies.GuestInvitation]]:
    with server.db.read() as conn:
        return JsonReply(reviewers.list_invitations(conn, who.workspace_id, queue_id))


@router.delete(_QUEUE + "/invitations/{invitation_id}")
def withdraw_invitation(server: CurrentServer, who: Editor, queue_id: UUID, invitation_id: UUID) -> JsonReply[Done]:
    with server.db.write() as tx:
        reviewers.withdraw_invitation(tx, who, queue_id, invitation_id)
    return JsonReply({})


@router.get(_LINK, dependencies=PUBLIC, status_code=303, responses=replies_with("text/html"))
def open_invitation(server: CurrentServer, request: Request, invitation_id: UUID, token: str) -> Response:
    """Sign the guest in, unless that would sign someone else out."""
    with server.db.write() as tx:
        before = _signed_in(tx, request)
        guest, invitation = reviewers.accept_invitation(server, tx, invitation_id, token, before)
        page = BasePage(request, guest)
        screen = page.url("queues", invitation.queue_id, "review")
        if before and before.user_id != guest.user_id:
            return page.render("reviews/switch_to_guest.html", before=before, guest=guest, screen=screen)
        return start_session(server, tx, guest, page.redirect(screen), ends=invitation.expires_at)


@router.post(_LINK, dependencies=[*PUBLIC, Depends(refuse_other_sites)])
def accept_invitation(server: CurrentServer, request: Request, invitation_id: UUID, token: str) -> JsonReply[Done]:
    """Sign the guest in, in place of whoever is signed in."""
    with server.db.write() as tx:
        guest, invitation = reviewers.accept_invitation(server, tx, invitation_id, token, _signed_in(tx, request))
        reply = JsonReply[Done]({})
        start_session(server, tx, guest, reply, ends=invitation.expires_at)
    return reply


def _signed_in(tx: Transaction, request: Request) -> Principal | None:
    session = find_credential(tx.conn, cookie) if (cookie := request.cookies.get(SESSION_COOKIE)) else None
    return session.principal if session and not session.expired else None
