"""The list of queues, a queue's own page, and the judges' records."""

from typing import Any
from uuid import UUID

import sqlalchemy as sa
from fastapi import Response

from tiebreak.server.access import IdentifiedPage, Page, Permission, ReaderPage
from tiebreak.server.datasets import list_datasets
from tiebreak.server.feedback import list_feedback_configs
from tiebreak.server.reviews import (
    answers,
    findings,
    invitations,
    judge_records,
    listing,
    pages_elsewhere,
    pages_from_runs,
    pages_reviewing,
    pairings,
    progress,
    queues,
    reviewers,
    submissions,
    teaching,
)
from tiebreak.server.reviews.listing import ItemFilter
from tiebreak.server.reviews.queues import Queue, QueueQuery
from tiebreak.server.traces import mask_for_review
from tiebreak.server.web.charts import Interval
from tiebreak.server.web.registry import Nav, Pages, page_router

router = page_router()

_ROWS = 20
_CHOICES = 1000


@router.get("/queues")
def list_queues(page: IdentifiedPage, q: str | None = None) -> Response:
    """Those who cannot read the workspace see only the queues that they are assigned to."""
    if not page.can("READ"):
        page.who.require(Permission.REVIEW)
    paging = page.paging()
    asked = QueueQuery(
        name_contains=q, assigned_to_me=not page.can("READ"), offset=paging.offset, limit=paging.limit + 1
    )
    with page.server.db.read() as conn:
        found = queues.list_queues(conn, page.who, asked)
        return page.render(
            "reviews/list.html",
            queues=queues.shown_queues(conn, found[: paging.limit]),
            sizes=queues.sizes_of(conn, [each.id for each in found]),
            more=len(found) > paging.limit,
            paging=paging,
        )


@router.get("/queues/judges")
def list_judges(page: ReaderPage) -> Response:
    with page.server.db.read() as conn:
        return page.render("reviews/judges.html", records=judge_records.list_records(conn, page.who.workspace_id))


@router.get("/queues/{queue_id}")
def show_queue(page: IdentifiedPage, queue_id: UUID) -> Response:
    if not page.can("READ"):
        return page.redirect(page.url("queues", queue_id, "review"))
    workspace_id = page.who.workspace_id
    with page.server.db.read() as conn:
        queue = queues.get_queue(conn, workspace_id, queue_id)
        done, total = queues.sizes_of(conn, [queue_id])[queue_id]
        return page.render(
            f"reviews/{queue.queue_type}.html",
            queue=queue,
            done=done,
            total=total,
            may_review=page.can("REVIEW") and progress.may_review(conn, page.who, queue),
            may_invite=page.can("REVIEW") and invitations.may_invite(conn, page.who, queue_id),
            people=reviewers.list_reviewers(conn, queue),
            team=reviewers.assignable(conn, queue) if page.can("EDIT") else [],
            guests={each["user_id"]: each for each in invitations.list_invitations(conn, workspace_id, queue_id)},
            **(_pairwise if queue.queue_type == "pairwise" else _single)(page, conn, queue),
        )


def _pairwise(page: Page, conn: sa.Connection, queue: Queue) -> dict[str, Any]:
    pairing, paging = pairings.get_pairing(conn, queue.workspace_id, queue.id), page.paging(limit=_ROWS)
    found = findings.findings_of(conn, queue, pairing)
    disagreements = [each for each in found.listed if each.disagrees]
    listed = disagreements if disagreements and not page.query.get("all") else found.listed
    comparison = pairings.comparison_of(conn, pairing)
    needed = comparison.plan.policy.agreement if comparison else 0
    return {
        "pairing": pairing,
        "one_side": pairings.has_one_side(pairing),
        "found": found,
        "needed": needed,
        "rows": _agreement_rows(found, needed),
        "verdicts": findings.verdicts(conn, pairing, found, listed[paging.offset : paging.offset + paging.limit]),
        "listed": len(listed),
        "disagreements": len(disagreements),
        "paging": paging,
        "judge": teaching.judge_of(conn, queue),
    }


def _agreement_rows(found: findings.Findings, needed: float) -> list[Interval]:
    if found.agreements is None:
        return []
    named = [("Overall", found.agreements.overall), ("Without ties", found.agreements.without_ties)]
    named += [(f"People chose the {length}", each) for length, each in found.agreements.by_length.items()]
    return [
        Interval(name, each.rate, *each.interval, "info" if each.rate >= needed else "warn", str(each.pairs))
        for name, each in (*named, *found.agreements.slices.items())
        if each
    ]


def _single(page: Page, conn: sa.Connection, queue: Queue) -> dict[str, Any]:
    views = {
        "waiting": ItemFilter(),
        "finished": ItemFilter(status="archived"),
        "disagreed": ItemFilter(status="archived", agreement="disagreed"),
    }
    counts = {name: listing.count_items(conn, page.who, queue, asked) for name, asked in views.items()}
    view = asked if (asked := page.query.get("show", "")) in views else "waiting" if counts["waiting"] else "finished"
    paging, editing = page.paging(limit=_ROWS), page.can("EDIT")
    rows = [
        {
            "item": item,
            "run": next(iter(mask_for_review(conn, submissions.find_runs_of(conn, item, 1))), None),
            "keys": answers.reviews_of(conn, queue, item)["keys"] if item.completed_at else [],
            "notes": answers.notes_on(conn, item) if item.completed_at else [],
        }
        for item in listing.slice_items(conn, page.who, queue, views[view], paging.offset, paging.limit)
    ]
    configs = list_feedback_configs(conn, queue.workspace_id, limit=_CHOICES) if editing else []
    return {
        "rows": rows,
        "view": view,
        "counts": counts,
        "paging": paging,
        "known_keys": [each["feedback_key"] for each in configs],
        "datasets": list_datasets(conn, queue.workspace_id) if editing else [],
    }


PAGES = Pages(
    __file__,
    [router, pages_reviewing.router],
    nav=[Nav("Review", "queues", "inbox", Permission.IDENTIFY, key="r", order=50)],
    slots=pages_from_runs.SLOTS | pages_elsewhere.SLOTS,
)
