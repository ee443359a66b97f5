"""The pages of evaluators and rules, and their tab on projects and datasets."""

from collections.abc import Iterator
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from fastapi import Response

from tiebreak.checks.factory import READY_MADE
from tiebreak.judges import starters
from tiebreak.server.access import EditorPage, Page, ReaderPage
from tiebreak.server.datasets import Dataset, get_dataset, list_datasets
from tiebreak.server.errors import NotFound
from tiebreak.server.evaluators import spend, store
from tiebreak.server.evaluators.definitions import KINDS
from tiebreak.server.evaluators.overview import Overview
from tiebreak.server.evaluators.rules import rules, tasks
from tiebreak.server.evaluators.rules.settings import RuleSettings
from tiebreak.server.evaluators.scoring import checks
from tiebreak.server.feedback import feedback_stats_by_run
from tiebreak.server.models import list_model_connections
from tiebreak.server.reviews import QueueQuery, list_queues
from tiebreak.server.traces import Project, get_project, list_projects
from tiebreak.server.web.registry import SearchResult, page_router

router = page_router()

_STARTING_FIELDS: dict[str, dict[str, Any]] = {
    "llm": starters.prompt_and_schema("relevant"),
    "check": {"use": "no_refusal"},
    "code": {"code": 'def perform_eval(run):\n    return {"answered": bool(run["outputs"])}\n'},
    "composite": {"key": "overall", "weights": {"correct": 2, "concise": 1}},
    "decision_model": {
        "questions": {
            "answered": {"type": "yes_no", "instructions": "Does the output answer the question?"},
            "topic": {"type": "choice", "instructions": "What is it about?", "options": ["billing", "other"]},
            "tone": {"type": "score", "instructions": "How is its tone?", "levels": ["rude", "plain", "warm"]},
        }
    },
}


@router.get("/evaluators")
def list_evaluators(page: ReaderPage) -> Response:
    with page.server.db.read() as conn:
        overview = Overview(conn, page.who.workspace_id)
        return page.render("evaluators/list.html", overview=overview, renewal=spend.week_start() + spend.WEEK)


@router.get("/evaluators/new")
def new_evaluator(page: EditorPage, type: str = "llm", template: str | None = None, use: str | None = None) -> Response:
    if type not in KINDS or template not in (None, *starters.STARTERS) or use not in (None, *READY_MADE):
        raise NotFound("There is no such kind of evaluator.")
    if not page.query:
        return page.render("evaluators/choose.html", starters=starters.STARTERS, checks=READY_MADE)
    fields = starters.prompt_and_schema(template) if template else _STARTING_FIELDS[type]
    if use:
        type, fields = "check", {"use": use}
    with page.server.db.read() as conn:
        return _editor(page, conn, type, fields, evaluator=None)


@router.get("/evaluators/{evaluator_id}")
def show_evaluator(page: ReaderPage, evaluator_id: UUID, version: int | None = None) -> Response:
    with page.server.db.read() as conn:
        evaluator = store.get_evaluator(conn, page.who.workspace_id, evaluator_id)
        versions = store.list_versions(conn, evaluator)
        shown = next((each for each in versions if each.number == (version or evaluator.version)), None)
        if shown is None:
            raise NotFound(f"{evaluator.name} has no version {version}.")
        definition, overview = shown.definition, Overview(conn, page.who.workspace_id)
        is_locked = not store.is_unrestricted(conn, evaluator)
        more = {"evaluator": evaluator, "versions": versions, "shown": shown, "overview": overview}
        return _editor(page, conn, definition.type, definition.model_dump(), is_locked=is_locked, **more)


def _editor(page: Page, conn: sa.Connection, type: str, fields: dict[str, Any], **values: Any) -> Response:
    workspace_id = page.who.workspace_id
    return page.render(
        "evaluators/evaluator.html",
        kind=KINDS[type],
        fields=fields,
        check=checks.form_for(fields) if type == "check" else None,
        connections=list_model_connections(conn, workspace_id),
        projects=list_projects(conn, workspace_id, is_experiment=False),
        datasets=list_datasets(conn, workspace_id),
        **values,
    )


@router.get("/rules/new")
def new_rule(
    page: EditorPage, project: UUID | None = None, dataset: UUID | None = None, evaluator: UUID | None = None
) -> Response:
    usual = {"session_id": project, "dataset_id": dataset, "filter": None if dataset else "is_root:true"}
    with page.server.db.read() as conn:
        return _rule_form(page, conn, None, RuleSettings.model_construct(**usual, evaluator_id=evaluator))  # type: ignore[arg-type]


@router.get("/rules/{rule_id}/edit")
def edit_rule(page: EditorPage, rule_id: UUID) -> Response:
    with page.server.db.read() as conn:
        rule = rules.get_rule(conn, page.who.workspace_id, rule_id)
        return _rule_form(page, conn, rule, rule.settings)


def _rule_form(page: Page, conn: sa.Connection, rule: rules.RunRule | None, settings: RuleSettings) -> Response:
    workspace_id = page.who.workspace_id
    return page.render(
        "evaluators/rule_form.html",
        rule=rule,
        settings=settings,
        overview=Overview(conn, workspace_id),
        projects=list_projects(conn, workspace_id, is_experiment=False),
        datasets=list_datasets(conn, workspace_id),
        queues=list_queues(conn, page.who, QueueQuery()),
    )


@router.get("/rules/{rule_id}")
def show_rule(page: ReaderPage, rule_id: UUID, state: tasks.TaskState = "done") -> Response:
    paging = page.paging()
    with page.server.db.read() as conn:
        rule = rules.get_rule(conn, page.who.workspace_id, rule_id)
        log = rules.log_of(conn, rule, state, paging.offset, paging.limit)
        return page.render(
            "evaluators/rule.html",
            rule=rule,
            overview=Overview(conn, rule.workspace_id),
            counts=tasks.counts(conn, rule.id),
            log=log,
            scores=feedback_stats_by_run(conn, rule.workspace_id, [run.id for _, run in log]),
            state=state,
            paging=paging,
        )


@router.get("/projects/p/{project_id}/rules")
def rules_of_project(page: ReaderPage, project_id: UUID) -> Response:
    with page.server.db.read() as conn:
        project, overview = get_project(conn, page.who.workspace_id, project_id), Overview(conn, page.who.workspace_id)
        return page.render("evaluators/tab.html", project=project, overview=overview)


@router.get("/datasets/{dataset_id}/rules")
def rules_of_dataset(page: ReaderPage, dataset_id: UUID) -> Response:
    with page.server.db.read() as conn:
        dataset, overview = get_dataset(conn, page.who.workspace_id, dataset_id), Overview(conn, page.who.workspace_id)
        return page.render("evaluators/tab.html", dataset=dataset, overview=overview)


def project_tab(page: Page, project: Project, tab: str, **_: Any) -> str:
    href = page.url("projects", "p", project.id, "rules")
    return "" if project.is_experiment else page.tab("Rules", href, tab == "rules")


def dataset_tab(page: Page, dataset: Dataset, tab: str, **_: Any) -> str:
    return page.tab("Evaluators", page.url("datasets", dataset.id, "rules"), tab == "rules")


def search(page: Page, text: str) -> Iterator[SearchResult]:
    with page.server.db.read() as conn:
        every = store.list_evaluators(conn, page.who.workspace_id)
    named = [each for each in every if text.lower() in each.name.lower()]
    return (SearchResult(each.name, page.url("evaluators", each.id), "Evaluator") for each in named[:5])
