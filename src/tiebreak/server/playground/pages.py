"""The playground, the page that starts a comparison, and the links to both from earlier pages."""

from typing import Any
from uuid import UUID

import sqlalchemy as sa
from fastapi import Response
from msgspec import to_builtins

from tiebreak.gate.report import Report
from tiebreak.server.access.pages import EditorPage, Page
from tiebreak.server.access.roles import Permission
from tiebreak.server.comparisons.catalog import Comparison
from tiebreak.server.core.errors import Forbidden, Invalid
from tiebreak.server.core.web.registry import Nav, Pages, page_router
from tiebreak.server.datasets.catalog import list_datasets
from tiebreak.server.models import connections
from tiebreak.server.models.calling import serving
from tiebreak.server.playground import answers, failures, held_out
from tiebreak.server.playground.drafts import Draft, Entry, draft_of
from tiebreak.server.playground.traced_calls import template_of_run
from tiebreak.server.policies.store import policy_of_prompt
from tiebreak.server.prompts import commits, moves, repos
from tiebreak.server.prompts.commits import Commit
from tiebreak.server.releases import history
from tiebreak.server.releases.refusals import command
from tiebreak.server.traces.queries import Run, get_run
from tiebreak.templates import read_manifest
from tiebreak.templates.models import CONNECTION_KEY
from tiebreak.templates.references import SHORT_HASH, split_reference

router = page_router()

_COMMITS_SUGGESTED = 20


@router.get("/playground")
def playground(page: EditorPage, run: UUID | None = None) -> Response:
    """`prompt` may be given twice, for two variants."""
    workspace_id = page.who.workspace_id
    with page.server.db.read() as conn:
        offered = _offered(connections.find_all(conn, workspace_id))
        variants = [_from_run(conn, page, run)] if run else []
        variants += [
            _from_commit(conn, workspace_id, each) for each in page.query.getlist("prompt")[: 2 - len(variants)]
        ]
        prompts = [repo.name for repo in repos.list_repos(conn, workspace_id)]
        datasets = list_datasets(conn, workspace_id)
    blank = Draft([Entry("system", "You are a helpful assistant."), Entry("user", "{question}")])
    variants = variants or [{"draft": blank, "label": "New prompt", "with_model": True}]
    for variant in variants:
        _connect(variant, offered)
    state = to_builtins({"variants": variants, "connections": offered, "mostRows": answers.MOST_ROWS})
    return page.render("playground/playground.html", state=state, prompts=prompts, datasets=datasets)


def _offered(stored: list[connections.Connection]) -> list[dict[str, Any]]:
    """Each connection as a commit would name it: with no URL, if that already leads to it."""
    return [
        {
            "name": each.name,
            "provider": each.provider,
            "base_url": "" if serving(stored, each.provider, None) == [each] else each.base_url,
            "url": each.base_url,
            "models": each.models,
        }
        for each in sorted(stored, key=lambda each: not each.is_default)
    ]


def _connect(variant: dict[str, Any], offered: list[dict[str, Any]]) -> None:
    """Suggest a model to a draft that has none, and a connection to a traced call, which has no URL."""
    draft, fitting = variant["draft"], []
    if not draft.model and offered:
        fitting, draft.model = offered[:1], next(iter(offered[0]["models"]), "")
    elif "run" in variant:
        fitting = [each for each in offered if each["name"] == variant["connection"]] or [
            each for each in offered if draft.model in each["models"] and each["provider"] == draft.provider
        ]
    if len(fitting) == 1:
        draft.connection, draft.provider, draft.base_url = (fitting[0][key] for key in ("name", "provider", "base_url"))


def _from_commit(conn: sa.Connection, workspace_id: UUID, reference: str) -> dict[str, Any]:
    commit = commits.resolve(conn, workspace_id, *split_reference(reference))
    template = read_manifest(commit.manifest)
    return {
        "draft": draft_of(template),
        "label": f"{commit.prompt}:{commit.hash[:SHORT_HASH]}",
        "prompt": commit.prompt,
        "commit": commit.hash,
        "head": repos.read_repo(conn, workspace_id, commit.prompt).head,
        "with_model": template.model is not None,
    }


def _from_run(conn: sa.Connection, page: Page, run_id: UUID) -> dict[str, Any]:
    run = get_run(conn, page.who.workspace_id, run_id)
    held_out.refuse_run(conn, page.who.workspace_id, run)
    return {
        "draft": draft_of(template_of_run(run)),
        "label": f"Run {run.name}",
        "run": run.id,
        "connection": run.metadata.get(CONNECTION_KEY),
        "with_model": True,
    }


@router.get("/playground/compare")
def start_comparison(page: EditorPage, candidate: str, baseline: str = "", dataset: str = "") -> Response:
    workspace_id = page.who.workspace_id
    with page.server.db.read() as conn:
        commit = commits.resolve(conn, workspace_id, *split_reference(candidate))
        stored = policy_of_prompt(conn, workspace_id, commit.prompt)
        tags = {each.tag: each.commit for each in moves.list_tags(conn, workspace_id, [commit.prompt])}
        recent = commits.list_commits(conn, workspace_id, commit.prompt, limit=_COMMITS_SUGGESTED)
        offered, datasets = _offered(connections.find_all(conn, workspace_id)), list_datasets(conn, workspace_id)
    live = stored.policy.tags[-1] if stored else "prod"
    usual = live if tags.get(live, commit.hash) != commit.hash else (commit.parent or "")[:SHORT_HASH]
    return page.render(
        "playground/compare.html",
        commit=commit,
        stored=stored,
        command=_gate_command(stored.release if stored else None, {commit.prompt: commit.hash}),
        is_live=tags.get(live) == commit.hash,
        baseline=baseline or (usual and f"{commit.prompt}:{usual}"),
        references=[f"{commit.prompt}:{ref}" for ref in (*tags, *(each.hash[:SHORT_HASH] for each in recent))],
        connections=offered,
        datasets=datasets,
        dataset=dataset,
    )


def _gate_command(release: str | None, candidate: history.Commits) -> str:
    """What takes the options that a refusal may advise."""
    named = [f"{prompt}:{commit[:SHORT_HASH]}" for prompt, commit in candidate.items()]
    return command("compare", release, "--candidate", ",".join(named)) if release else ""


def _run_link(page: Page, run: Run) -> str:
    if run.run_type != "llm" or not page.can("EDIT"):
        return ""
    try:
        with page.server.db.read() as conn:
            held_out.refuse_run(conn, page.who.workspace_id, run)
        template_of_run(run)
    except (Forbidden, Invalid):
        return ""
    return page.fragment("playground/run_slot.html", run=run)


def _commit_link(page: Page, commit: Commit) -> str:
    with page.server.db.read() as conn:
        failure = failures.find(conn, page.who.workspace_id, f"{commit.prompt}:{commit.hash}")
        stored = policy_of_prompt(conn, page.who.workspace_id, commit.prompt) if failure else None
    terminal = _gate_command(stored.release if stored else None, {commit.prompt: commit.hash})
    return page.fragment("playground/commit_slot.html", commit=commit, failure=failure, command=terminal)


def _failure(page: Page, comparison: Comparison, report: Report) -> str:
    with page.server.db.read() as conn:
        failure = failures.find(conn, page.who.workspace_id, comparison.id)
    if not failure or report.running or report.verdict != "inconclusive":
        return ""
    terminal = _gate_command(comparison.release, comparison.plan.candidate.commits)
    return page.fragment("playground/report_slot.html", comparison=comparison, failure=failure, command=terminal)


PAGES = Pages(
    __file__,
    [router],
    nav=[Nav("Playground", "playground", "play", Permission.EDIT, key="l", order=25)],
    slots={"run.actions": _run_link, "commit.actions": _commit_link, "report.top": _failure},
)
