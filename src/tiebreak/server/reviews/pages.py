"""The pages of queues and of judges' records, the reviewer's screen, and what review adds to other features' pages."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from fastapi import Response

from tiebreak.gate.findings import RuleResult
from tiebreak.server.access import IdentifiedPage, Page, Permission, ReaderPage, ReviewerPage
from tiebreak.server.datasets import list_datasets
from tiebreak.server.evidence import Comparison
from tiebreak.server.feedback import list_feedback_configs
from tiebreak.server.reviews import judge_examples, judge_records
from tiebreak.server.reviews.pairwise import contents, findings, pairings
from tiebreak.server.reviews.queues import items, progress, reviewers, store
from tiebreak.server.reviews.queues.store import Queue
from tiebreak.server.reviews.schemas.requests import ItemFilter, QueueQuery
from tiebreak.server.reviews.single import answers, submissions
from tiebreak.server.traces import Project, Run, mask_for_review
from tiebreak.server.web.charts import Interval
from tiebreak.server.web.registry import page_router

router = page_router()

_ROWS = 20
_WAITING_SHOWN = 5
_CHOICES = 1000


@router.get("/queues")
def show_queues(page: IdentifiedPage, q: str | None = None) -> Response:
    """Those who cannot read the workspace see only the queues that they are assigned to."""
    if not page.can("READ"):
        page.who.require(Permission.REVIEW)
    paging = page.paging()
    asked = QueueQuery(
        name_contains=q, assigned_to_me=not page.can("READ"), offset=paging.offset, limit=paging.limit + 1
    )
    with page.server.db.read() as conn:
        found = store.list_queues(conn, page.who, asked)
        return page.render(
            "reviews/list.html",
            queues=store.shown_queues(conn, found[: paging.limit]),
            sizes=store.sizes_of(conn, [each.id for each in found]),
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
        queue = store.get_queue(conn, workspace_id, queue_id)
        done, total = store.sizes_of(conn, [queue_id])[queue_id]
        return page.render(
            f"reviews/{queue.queue_type}.html",
            queue=queue,
            done=done,
            total=total,
            may_review=page.can("REVIEW") and progress.may_review(conn, page.who, queue),
            may_invite=page.can("REVIEW") and reviewers.may_invite(conn, page.who, queue_id),
            people=reviewers.list_reviewers(conn, queue),
            team=reviewers.assignable(conn, queue) if page.can("EDIT") else [],
            guests={each["user_id"]: each for each in reviewers.list_invitations(conn, workspace_id, queue_id)},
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
        "judge": judge_examples.judge_of(conn, queue),
    }


def _agreement_rows(found: findings.PairwiseFindings, needed: float) -> list[Interval]:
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
    counts = {name: items.count_items(conn, page.who, queue, asked) for name, asked in views.items()}
    view = asked if (asked := page.query.get("show", "")) in views else "waiting" if counts["waiting"] else "finished"
    paging, editing = page.paging(limit=_ROWS), page.can("EDIT")
    rows = [
        {
            "item": item,
            "run": next(iter(mask_for_review(conn, submissions.find_runs_of(conn, item, 1))), None),
            "keys": answers.reviews_of(conn, queue, item)["keys"] if item.completed_at else [],
            "notes": answers.notes_on(conn, item) if item.completed_at else [],
        }
        for item in items.slice_items(conn, page.who, queue, views[view], paging.offset, paging.limit)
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


@router.get("/queues/{queue_id}/review")
def show_screen(page: ReviewerPage, queue_id: UUID) -> Response:
    """Where a reviewer works. It loads one item at a time, and holds nothing that a guest may not see."""
    with page.server.db.read() as conn:
        queue = store.get_queue(conn, page.who.workspace_id, queue_id)
        progress.require_reviewer(conn, page.who, queue)
        pairing = pairings.get_pairing(conn, queue.workspace_id, queue.id) if queue.queue_type == "pairwise" else None
    return page.render("reviews/screen.html", queue=queue, one_side=bool(pairing and pairings.has_one_side(pairing)))


@router.get("/queues/{queue_id}/review/{item_id}")
def show_item(page: ReviewerPage, queue_id: UUID, item_id: UUID) -> Response:
    with page.server.db.read() as conn:
        queue = store.get_queue(conn, page.who.workspace_id, queue_id)
        if queue.queue_type == "pairwise":
            return page.render(
                "reviews/pair_item.html", pair=contents.blind_pair(page.server, conn, page.who, queue_id, item_id)
            )
        progress.require_reviewer(conn, page.who, queue)
        item = items.get_item(conn, page.who.workspace_id, item_id, queue_id)
        return page.render(
            "reviews/single_item.html",
            queue=queue,
            item=item,
            runs=mask_for_review(conn, submissions.find_runs_of(conn, item)),
            rubric=store.with_configs(conn, queue.workspace_id, queue.rubric_items),
            given=answers.own_answers(conn, page.who, item),
            note_key=answers.NOTE,
        )


def waiting_slot(page: Page) -> str:
    with page.server.db.read() as conn:
        found = store.shown_queues(conn, store.waiting_beside_releases(conn, page.who.workspace_id, _WAITING_SHOWN))
    return page.fragment("reviews/waiting.html", queues=found)


def rule_slot(page: Page, comparison: Comparison, rule: RuleResult) -> str:
    if rule.kind != "review":
        return ""
    with page.server.db.read() as conn:
        pairing = pairings.deciding_queue(conn, comparison.id)
    one_side = comparison.plan.baseline is None
    return page.fragment("reviews/rule.html", pairing=pairing, one_side=one_side) if pairing else ""


def report_actions_slot(page: Page, comparison: Comparison, **_: Any) -> str:
    if comparison.plan.baseline is None or comparison.running:
        return ""
    with page.server.db.read() as conn:
        pairing = pairings.deciding_queue(conn, comparison.id)
    waiting = pairing.queue_id if pairing and pairing.closed_because is None else None
    return page.fragment("reviews/open_pairwise.html", waiting=waiting, body={"comparison_id": comparison.id})


def experiments_actions_slot(page: Page, experiments: Sequence[Project], **_: Any) -> str:
    body = {"session_ids": [each.id for each in experiments]}
    return page.fragment("reviews/open_pairwise.html", waiting=None, body=body) if len(experiments) == 2 else ""


def add_to_queue_slot(page: Page, run: Run | None = None, **_: Any) -> str:
    if not page.can("EDIT"):
        return ""
    with page.server.db.read() as conn:
        queues = store.list_queues(conn, page.who, QueueQuery(queue_type="single", sort_by="name", sort_by_desc=False))
    return page.fragment("reviews/add_menu.html", run=run, queues=queues)
