"""The page that has the server run a comparison, and what other pages say of its failures."""

from fastapi import Response

from tiebreak.gate.findings import command
from tiebreak.gate.report import Report
from tiebreak.server.access import EditorPage, Page
from tiebreak.server.comparisons.server_runs import failures
from tiebreak.server.datasets import list_datasets
from tiebreak.server.evidence import Comparison
from tiebreak.server.models import list_model_connections
from tiebreak.server.policies import policy_of_prompt
from tiebreak.server.prompts import Commit, Commits, list_commits, list_tags, resolve_commit
from tiebreak.server.web.registry import page_router
from tiebreak.templates.references import SHORT_HASH, split_reference

router = page_router()

_COMMITS_SUGGESTED = 20


@router.get("/playground/compare")
def show_start_form(page: EditorPage, candidate: str, baseline: str = "", dataset: str = "") -> Response:
    workspace_id = page.who.workspace_id
    with page.server.db.read() as conn:
        commit = resolve_commit(conn, workspace_id, *split_reference(candidate))
        stored = policy_of_prompt(conn, workspace_id, commit.prompt)
        tags = {each.tag: each.commit for each in list_tags(conn, workspace_id, [commit.prompt])}
        recent = list_commits(conn, workspace_id, commit.prompt, limit=_COMMITS_SUGGESTED)
        connected = sorted(list_model_connections(conn, workspace_id), key=lambda each: not each.is_default)
        datasets = list_datasets(conn, workspace_id)
    live = stored.policy.tags[-1] if stored else "prod"
    usual = live if tags.get(live, commit.hash) != commit.hash else (commit.parent or "")[:SHORT_HASH]
    return page.render(
        "comparisons/start.html",
        commit=commit,
        stored=stored,
        command=_gate_command(stored.release if stored else None, {commit.prompt: commit.hash}),
        is_live=tags.get(live) == commit.hash,
        baseline=baseline or (usual and f"{commit.prompt}:{usual}"),
        references=[f"{commit.prompt}:{ref}" for ref in (*tags, *(each.hash[:SHORT_HASH] for each in recent))],
        connections=connected,
        datasets=datasets,
        dataset=dataset,
    )


def _gate_command(release: str | None, candidate: Commits) -> str:
    """What takes the options that a refusal may advise."""
    named = [f"{prompt}:{commit[:SHORT_HASH]}" for prompt, commit in candidate.items()]
    return command("compare", release, "--candidate", ",".join(named)) if release else ""


def commit_link(page: Page, commit: Commit) -> str:
    with page.server.db.read() as conn:
        failure = failures.find(conn, page.who.workspace_id, f"{commit.prompt}:{commit.hash}")
        stored = policy_of_prompt(conn, page.who.workspace_id, commit.prompt) if failure else None
    terminal = _gate_command(stored.release if stored else None, {commit.prompt: commit.hash})
    return page.fragment("comparisons/commit_actions.html", commit=commit, failure=failure, command=terminal)


def failure_notice(page: Page, comparison: Comparison, report: Report) -> str:
    with page.server.db.read() as conn:
        failure = failures.find(conn, page.who.workspace_id, comparison.id)
    if not failure or report.running or report.verdict != "inconclusive":
        return ""
    terminal = _gate_command(comparison.release, comparison.plan.candidate.commits)
    return page.fragment("comparisons/failure_notice.html", comparison=comparison, failure=failure, command=terminal)
