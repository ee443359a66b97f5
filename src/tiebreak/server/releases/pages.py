"""The home page, a release's page, and what the gate adds to the pages of prompts.

Slots: `home.waiting` takes rows made with the macro `waits` of releases/parts.html, `home.top` takes sections, and
`release.watch` is given the name as `release`. See also pages_report.py.
"""

from collections import defaultdict
from itertools import pairwise
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from fastapi import Response

from tiebreak.gate.evidence import EVIDENCE_KINDS, Side
from tiebreak.gate.policy_text import describe_difference, describe_policy
from tiebreak.server.access.pages import IdentifiedPage, Page, ReaderPage
from tiebreak.server.access.roles import Permission
from tiebreak.server.comparisons import catalog
from tiebreak.server.comparisons.tables import comparisons
from tiebreak.server.core.web.registry import Found, Nav, Pages, page_router
from tiebreak.server.datasets.catalog import list_datasets
from tiebreak.server.datasets.examples import last_revisions
from tiebreak.server.datasets.held_out_splits import HeldOutSplits
from tiebreak.server.policies.store import StoredPolicy, get_policy, list_policies, policy_history, policy_of_prompt
from tiebreak.server.prompts import moves, repos
from tiebreak.server.prompts.commits import Commit
from tiebreak.server.releases import approvals, history, offers, pages_report
from tiebreak.server.releases.overview import overview
from tiebreak.server.releases.readings import Readings
from tiebreak.server.traces.projects import list_projects
from tiebreak.server.traces.queries import Run, RunQuery, find_runs
from tiebreak.templates.references import CANARY

router = page_router()

_PROMPTS_SHOWN, _TRIALS_SHOWN, _CHANGES_SHOWN, _PROJECTS_SEARCHED, _SETS_SEARCHED = 10, 5, 50, 20, 200


@router.get("")
def home(page: IdentifiedPage) -> Response:
    if not page.can("READ"):
        return page.redirect(page.api())
    workspace_id, readings, tags = page.who.workspace_id, page.server.service(Readings), defaultdict(list)
    with page.server.db.read() as conn:
        policies = [each for each in list_policies(conn, workspace_id) if each.policy.tags or each.policy.baseline]
        gated = {prompt for each in policies for prompt in each.policy.prompts}
        ungated = [repo for repo in repos.list_repos(conn, workspace_id, is_archived=False) if repo.name not in gated]
        for tag in moves.list_tags(conn, workspace_id, [repo.name for repo in ungated[:_PROMPTS_SHOWN]]):
            tags[tag.prompt].append(tag)
        not_evidence = comparisons.c.kind.not_in(EVIDENCE_KINDS)
        trials = catalog.list_comparisons(conn, workspace_id, not_evidence, limit=_TRIALS_SHOWN)
        values: dict[str, Any] = {
            "releases": [overview(page.server, conn, page.who, each) for each in policies],
            "trials": [(each, readings.summary(conn, each)) for each in trials],
            "trace": None if policies else _latest_trace(conn, workspace_id),
            "has_dataset": bool(policies or list_datasets(conn, workspace_id)),
        }
    return page.render(
        "releases/home.html", ungated=ungated[:_PROMPTS_SHOWN], ungated_count=len(ungated), tags=tags, **values
    )


def _latest_trace(conn: sa.Connection, workspace_id: UUID) -> Run | None:
    for project in list_projects(conn, workspace_id, is_experiment=False, limit=_PROJECTS_SEARCHED):
        roots = RunQuery(project_ids=[project.id], is_root=True)
        for run in find_runs(conn, workspace_id, roots, limit=1, with_bodies=False).runs:
            return run
    return None


@router.get("/releases/{name}")
def show_release(page: ReaderPage, name: str) -> Response:
    paging = page.paging(limit=25)
    with page.server.db.read() as conn:
        stored = get_policy(conn, page.who.workspace_id, name)
        release = overview(page.server, conn, page.who, stored)
        record = history.list_moves(conn, stored.workspace_id, release=stored.release)
        changes = release.status.dataset_changes[:_CHANGES_SHOWN]
        changed = last_revisions(conn, stored.workspace_id, [UUID(each.example) for each in changes])
        approval = approvals.last_approval(conn, stored)
    return page.render(
        "releases/release.html",
        stored=stored,
        release=release,
        record=paging.of(record),
        total=len(record),
        paging=paging,
        changes=changes,
        changed={str(example.id): example for example in changed},
        approval=approval,
        held_out=HeldOutSplits([stored.policy.held_out_split]),
    )


@router.get("/releases/{name}/comparisons")
def list_release_comparisons(page: ReaderPage, name: str) -> Response:
    with page.server.db.read() as conn:
        stored = get_policy(conn, page.who.workspace_id, name)
        listed = pages_report.listed_comparisons(conn, page, release=stored.release)
    return page.render("releases/release_comparisons.html", stored=stored, listed=listed)


@router.get("/releases/{name}/policy")
def show_policy(page: ReaderPage, name: str, version: int | None = None) -> Response:
    with page.server.db.read() as conn:
        stored = get_policy(conn, page.who.workspace_id, name)
        versions = policy_history(conn, stored.workspace_id, stored.release)
    shown = next((each for each in versions if each.version == version), stored)
    differences = {new.version: describe_difference(old.policy, new.policy) for new, old in pairwise(versions)}
    return page.render(
        "releases/policy.html",
        stored=stored,
        shown=shown,
        written=describe_policy(shown.policy),
        versions=versions,
        differences=differences,
    )


def _gate_of(page: Page, move: moves.Move) -> tuple[StoredPolicy | None, history.ReleaseMove | None]:
    """Return the policy that gates a prompt's tag, and the promotion that a move of it rests on."""
    with page.server.db.read() as conn:
        stored = policy_of_prompt(conn, page.who.workspace_id, move.prompt)
        if not (stored and move.commit and move.tag in (*stored.policy.tags, CANARY)):
            return None, None
        record = history.list_moves(conn, stored.workspace_id, release=stored.release, tag=move.tag)
    until_then = [each for each in record if each.after_tag_moves.get(move.prompt, 0) < move.number]
    return stored, offers.evidence_for(until_then, {move.prompt: move.commit})


def _hidden_reports(page: Page) -> set[UUID]:
    with page.server.db.read() as conn:
        return offers.hidden_reports(conn, page.who.workspace_id)


def _tag_slot(page: Page, tag: moves.Tag) -> str:
    stored, evidence = _gate_of(page, tag)
    return page.fragment("releases/tag_slot.html", stored=stored, evidence=evidence, hidden=_hidden_reports(page))


def _move_slot(page: Page, move: moves.Move) -> str:
    evidence = _gate_of(page, move)[1] if move.passed_gate else None
    return page.fragment("releases/move_slot.html", evidence=evidence, hidden=_hidden_reports(page)) if evidence else ""


def _actions_slot(page: Page, prompt: str) -> str:
    with page.server.db.read() as conn:
        stored = policy_of_prompt(conn, page.who.workspace_id, prompt)
    return page.fragment("releases/prompt_slot.html", stored=stored) if stored else ""


def _commit_slot(page: Page, commit: Commit) -> str:
    """The latest comparisons in which the commit was the candidate."""
    readings, workspace_id = page.server.service(Readings), page.who.workspace_id
    with page.server.db.read() as conn:
        key = catalog.candidate_key(Side(kind="prompt", label="", commits={commit.prompt: commit.hash}))
        found = catalog.list_comparisons(conn, workspace_id, limit=_TRIALS_SHOWN, candidate_key=key)
        stored = policy_of_prompt(conn, workspace_id, commit.prompt)
        if stored and len(stored.policy.prompts) > 1:  # a set's key is made of all its commits
            recent = catalog.list_comparisons(conn, workspace_id, limit=_SETS_SEARCHED, release=stored.release)
            found += [each for each in recent if each.plan.candidate.commits.get(commit.prompt) == commit.hash]
        rows = [(each, readings.summary(conn, each)) for each in found[:_TRIALS_SHOWN]]
    return page.fragment("releases/commit_slot.html", rows=rows) if rows else ""


def _search(page: Page, text: str) -> list[Found]:
    with page.server.db.read() as conn:
        names = [each.release for each in list_policies(conn, page.who.workspace_id)]
    return [Found(name, page.url("releases", name), "Release") for name in names if text.lower() in name.lower()][:8]


PAGES = Pages(
    __file__,
    [router, pages_report.router],
    nav=[
        Nav("Home", "", "home", Permission.READ, key="h", order=0),
        Nav("Comparisons", "comparisons", "compare", Permission.READ, key="c", order=10),
    ],
    slots={
        "prompt.tag": _tag_slot,
        "prompt.move": _move_slot,
        "prompt.actions": _actions_slot,
        "commit.top": _commit_slot,
    },
    search=_search,
)
