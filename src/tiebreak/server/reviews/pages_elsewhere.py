"""What review adds to the home page, to a comparison's report and to the view of experiments."""

from collections.abc import Callable, Sequence
from typing import Any

from tiebreak.gate.findings import RuleResult
from tiebreak.server.access import Page
from tiebreak.server.evidence import Comparison
from tiebreak.server.reviews import pairings, queues
from tiebreak.server.traces import Project

_WAITING_SHOWN = 5


def _waiting(page: Page) -> str:
    with page.server.db.read() as conn:
        found = queues.shown_queues(conn, queues.waiting_beside_releases(conn, page.who.workspace_id, _WAITING_SHOWN))
    return page.fragment("reviews/waiting.html", queues=found)


def _rule(page: Page, comparison: Comparison, rule: RuleResult) -> str:
    if rule.kind != "review":
        return ""
    with page.server.db.read() as conn:
        pairing = pairings.deciding_queue(conn, comparison.id)
    return (
        page.fragment("reviews/rule.html", pairing=pairing, one_side=comparison.plan.baseline is None)
        if pairing
        else ""
    )


def _report_actions(page: Page, comparison: Comparison, **_: Any) -> str:
    if comparison.plan.baseline is None or comparison.running:
        return ""
    with page.server.db.read() as conn:
        pairing = pairings.deciding_queue(conn, comparison.id)
    waiting = pairing.queue_id if pairing and pairing.closed_because is None else None
    return page.fragment("reviews/open_pairwise.html", waiting=waiting, body={"comparison_id": comparison.id})


def _experiments_actions(page: Page, experiments: Sequence[Project], **_: Any) -> str:
    body = {"session_ids": [each.id for each in experiments]}
    return page.fragment("reviews/open_pairwise.html", waiting=None, body=body) if len(experiments) == 2 else ""


SLOTS: dict[str, Callable[..., str]] = {
    "home.waiting": _waiting,
    "report.rule": _rule,
    "report.actions": _report_actions,
    "experiments.actions": _experiments_actions,
}
