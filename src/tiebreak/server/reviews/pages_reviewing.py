"""The screen on which a reviewer works. It loads one item at a time, and holds nothing that a guest may not see."""

from uuid import UUID

from fastapi import Response

from tiebreak.server.access import ReviewerPage
from tiebreak.server.reviews import answers, listing, pair_contents, pairings, progress, rubrics, submissions
from tiebreak.server.reviews.queues import get_queue
from tiebreak.server.traces import mask_for_review
from tiebreak.server.web.registry import page_router

router = page_router()


@router.get("/queues/{queue_id}/review")
def show_screen(page: ReviewerPage, queue_id: UUID) -> Response:
    with page.server.db.read() as conn:
        queue = get_queue(conn, page.who.workspace_id, queue_id)
        progress.require_reviewer(conn, page.who, queue)
        pairing = pairings.get_pairing(conn, queue.workspace_id, queue.id) if queue.queue_type == "pairwise" else None
    return page.render("reviews/screen.html", queue=queue, one_side=bool(pairing and pairings.has_one_side(pairing)))


@router.get("/queues/{queue_id}/review/{item_id}")
def show_item(page: ReviewerPage, queue_id: UUID, item_id: UUID) -> Response:
    with page.server.db.read() as conn:
        queue = get_queue(conn, page.who.workspace_id, queue_id)
        if queue.queue_type == "pairwise":
            return page.render(
                "reviews/pair_item.html", pair=pair_contents.blind_pair(page.server, conn, page.who, queue_id, item_id)
            )
        progress.require_reviewer(conn, page.who, queue)
        item = listing.get_item(conn, page.who.workspace_id, item_id, queue_id)
        return page.render(
            "reviews/single_item.html",
            queue=queue,
            item=item,
            runs=mask_for_review(conn, submissions.find_runs_of(conn, item)),
            rubric=rubrics.with_configs(conn, queue.workspace_id, queue.rubric_items),
            given=answers.own_answers(conn, page.who, item),
            note_key=answers.NOTE,
        )
