"""`/runs/rules`."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Query, Response
from pydantic import BaseModel, Field

from tiebreak.server.access import Editor, Principal, Reader
from tiebreak.server.context import CurrentServer, Server
from tiebreak.server.errors import Invalid
from tiebreak.server.evaluators.definitions import DecisionEvaluator, read_definition
from tiebreak.server.evaluators.overview import Overview
from tiebreak.server.evaluators.rules import rules, tasks
from tiebreak.server.evaluators.rules.rules import RunRule
from tiebreak.server.evaluators.rules.saving import RuleRequest, Saved, save_rule
from tiebreak.server.http.router import JsonObject, JsonReply, Offset, UtcTime, api_router
from tiebreak.server.http.stale_edits import Seen
from tiebreak.server.traces import read_cursor
from tiebreak.server.validation import validate

router = api_router("rules")

_PROVIDERS = {"openai_decisions": "openai", "azure_openai_decisions": "azure"}
_OF_THE_EVALUATOR = {*DecisionEvaluator.model_fields, "base_url", "model_headers"}


class RuleQuery(BaseModel):
    id: list[UUID] = []
    session_id: UUID | None = None
    project_id: UUID | None = None
    dataset_id: UUID | None = None
    evaluator_id: UUID | None = None
    name_contains: str = ""
    type: Literal["session", "dataset", "PROJECT", "DATASET"] | None = None
    include_backfill_progress: bool = False
    cursor: str | None = None
    page_size: Annotated[int, Field(ge=1, le=1000)] = 100

    def among(self, overview: Overview) -> Iterator[RunRule]:
        for rule in overview.rules:
            if (
                rule.id in (self.id or [rule.id])
                and (self.session_id or self.project_id) in (None, rule.settings.session_id)
                and self.dataset_id in (None, rule.settings.dataset_id)
                and self.evaluator_id in (None, rule.evaluator_id)
                and self.name_contains.casefold() in rule.name.casefold()
                and (not self.type or (self.type.lower() == "dataset") == bool(rule.settings.dataset_id))
            ):
                yield rule


class BackfillRequest(BaseModel):
    backfill_from: UtcTime


@router.post("/runs/rules")
def create_rule(server: CurrentServer, who: Editor, body: RuleRequest) -> Response:
    return _reply(save_rule(server, who, body))


@router.post("/runs/rules/decision-models")
def create_decision_rule(server: CurrentServer, who: Editor, body: JsonObject) -> Response:
    """A decision evaluator and its rule at once. Any chat model answers the questions."""
    return _with_questions(server, who, body)


@router.post("/runs/rules/trajectory-models")
def create_trajectory_rule(server: CurrentServer, who: Editor, body: JsonObject) -> Response:
    """The same for each thread that goes idle, shown with its tool calls."""
    prompt = [["user", "{{conversation}}\n\n{{trajectory}}"]]
    return _with_questions(server, who, {"prompt": prompt, "group_by": "thread_id"} | body)


def _with_questions(server: Server, who: Principal, body: dict[str, Any]) -> Response:
    fields = {name: value for name, value in body.items() if name in _OF_THE_EVALUATOR}
    if provider := body.get("provider"):
        if str(provider) not in _PROVIDERS:
            raise Invalid('provider: Leave it out, and name a chat model, as in model="openai:gpt-4o-mini".')
        fields["model"] = fields.get("model") and f"{_PROVIDERS[provider]}:{fields['model']}"
    rest = {name: value for name, value in body.items() if name not in (*_OF_THE_EVALUATOR, "provider", "max_retries")}
    request = validate(RuleRequest, rest, "rule")
    return _reply(save_rule(server, who, request, inline=read_definition(DecisionEvaluator.type, fields)))


@router.get("/runs/rules")
def list_rules(server: CurrentServer, who: Reader, asked: Annotated[RuleQuery, Query()]) -> Response:
    with server.db.read() as conn:
        overview = Overview(conn, who.workspace_id)
        return JsonReply([overview.shown_rule(rule, asked.include_backfill_progress) for rule in asked.among(overview)])


@router.get("/v2/runs/rules")
def page_of_rules(server: CurrentServer, who: Reader, asked: Annotated[RuleQuery, Query()]) -> Response:
    start = read_cursor(asked.cursor, 1)[0] if asked.cursor else 0
    with server.db.read() as conn:
        overview = Overview(conn, who.workspace_id)
        found, end = list(asked.among(overview)), start + asked.page_size
        items = [_in_capitals(overview.shown_rule(rule, asked.include_backfill_progress)) for rule in found[start:end]]
    return JsonReply({"items": items, "next_cursor": str(end) if end < len(found) else None})


@router.get("/runs/rules/{rule_id}")
def read_rule(server: CurrentServer, who: Reader, rule_id: UUID) -> Response:
    with server.db.read() as conn:
        return JsonReply(Overview(conn, who.workspace_id).shown_rule(rules.get_rule(conn, who.workspace_id, rule_id)))


@router.patch("/runs/rules/{rule_id}")
def update_rule(server: CurrentServer, who: Editor, rule_id: UUID, body: RuleRequest, seen: Seen) -> Response:
    return _reply(save_rule(server, who, body, rule_id, seen=seen))


@router.delete("/runs/rules/{rule_id}")
def delete_rule(server: CurrentServer, who: Editor, rule_id: UUID, seen: Seen) -> Response:
    with server.db.write() as tx:
        rule = rules.lock_rule(tx, who.workspace_id, rule_id)
        seen.check(rule.updated_at)
        rules.delete_rule(tx, who, rule)
    return JsonReply({})


@router.post("/runs/rules/{rule_id}/backfill", status_code=202)
def start_backfill(server: CurrentServer, who: Editor, rule_id: UUID, body: BackfillRequest) -> Response:
    with server.db.write() as tx:
        rules.start_backfill(tx, who, rule_id, body.backfill_from)
    return JsonReply({}, 202)


@router.post("/runs/rules/{rule_id}/retry", status_code=202)
def retry(server: CurrentServer, who: Editor, rule_id: UUID) -> Response:
    """Try again the runs that failed, or that a spend cap skipped."""
    with server.db.write() as tx:
        rule = rules.get_rule(tx.conn, who.workspace_id, rule_id)
        return JsonReply({"count": tasks.retry(tx, who.workspace_id, rule.id)}, 202)


@router.get("/runs/rules/{rule_id}/logs")
def read_log(
    server: CurrentServer,
    who: Reader,
    rule_id: UUID,
    state: tasks.TaskState = "done",
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    """The runs that the rule picked and that are now in this state, latest first."""
    with server.db.read() as conn:
        rule = rules.get_rule(conn, who.workspace_id, rule_id)
        entries = [
            {"run_id": run.id, "run_name": run.name, "thread_id": task.thread_id, "app_path": run.path}
            | {
                "state": task.state,
                "time": task.due_at,
                "error": task.problem,
                "evaluator_version": task.scored_version,
            }
            for task, run in rules.log_of(conn, rule, state, offset, limit)
        ]
    return JsonReply(entries)


def _reply(saved: Saved) -> Response:
    return JsonReply(saved.shown | ({"signing_secrets": saved.signing_secrets} if saved.signing_secrets else {}))


def _in_capitals(rule: dict[str, Any]) -> dict[str, Any]:
    """The second version of the API writes the values of enumerations so."""
    for part in (rule, rule["spend_limit"], rule["effective_spend_limit"], *(rule["code_evaluators"] or ())):
        for name in ("group_by", "backfill_status", "window", "language", "code_evaluator_input") if part else ():
            if part.get(name):
                part[name] = part[name].upper()
    return rule | {"project_id": rule["session_id"], "project_name": rule["session_name"]}
