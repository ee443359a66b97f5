"""`client.evaluators`, and trials."""

from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Query, Response
from pydantic import BaseModel, ConfigDict, Field, Json

from tiebreak.judges import starters
from tiebreak.server.access import Editor, Principal, Reader
from tiebreak.server.context import CurrentServer, Server
from tiebreak.server.errors import ApiError, Invalid
from tiebreak.server.evaluators import store, trials
from tiebreak.server.evaluators.definitions import KINDS, CheckEvaluator, Definition, read_definition
from tiebreak.server.evaluators.overview import Overview, SpendLimit
from tiebreak.server.evaluators.rules import rules
from tiebreak.server.evaluators.rules.settings import RuleSettings
from tiebreak.server.evaluators.scoring import scorer
from tiebreak.server.evaluators.store import Evaluator
from tiebreak.server.http.router import JsonObject, JsonReply, Name, Offset, api_router
from tiebreak.server.http.stale_edits import Seen, SeenState
from tiebreak.server.traces import preview_text
from tiebreak.server.validation import validate

router = api_router("evaluators")


class EvaluatorChange(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Name | None = None
    type: str | None = None
    metadata: JsonObject | None = None
    spend_limit: SpendLimit | None = None
    llm_evaluator: JsonObject | None = None
    decision_evaluator: JsonObject | None = None
    check_evaluator: JsonObject | None = None
    code_evaluator: JsonObject | None = None
    composite_evaluator: JsonObject | None = None

    def definition(self, before: Definition | None = None) -> Definition | None:
        """The fields that are given replace those that it had before; null resets one."""
        given = [kind for kind in KINDS.values() if getattr(self, kind.wire_name) is not None]
        if len(given) > 1 or not (given or before):
            raise Invalid(f"Give exactly one of {', '.join(kind.wire_name for kind in KINDS.values())}.")
        if not given:
            return None
        kind = given[0]
        if (type := before.type if before else self.type or kind.type) != kind.type:
            raise Invalid(f"An evaluator of the type {type[:50]!r} takes no {kind.wire_name}.")
        fields = {name: value for name, value in getattr(self, kind.wire_name).items() if name != "evaluator_id"}
        if (
            isinstance(before, CheckEvaluator) and fields.get("use", before.use) != before.use
        ):  # its arguments do not carry over
            before = CheckEvaluator(use=before.use, name=before.name)
        return read_definition(kind.type, (before.model_dump(exclude_defaults=True) if before else {}) | fields)

    def details(self) -> dict[str, Any]:
        details: dict[str, Any] = {"metadata": self.metadata or {}} if "metadata" in self.model_fields_set else {}
        if "spend_limit" in self.model_fields_set:
            details["weekly_cap"] = self.spend_limit and self.spend_limit.limit_usd
        return details


class NewEvaluator(EvaluatorChange):
    name: Name


class EvaluatorTrial(EvaluatorChange):
    evaluator_id: UUID | None = None
    """A saved evaluator, which the other fields change for this trial only."""
    on: JsonObject
    """A rule's `session_id` or `dataset_id`, filters and `group_by`."""
    count: Annotated[int, Field(ge=1, le=20)] = 5


class EvaluatorQuery(BaseModel):
    name_contains: str = ""
    type: str | None = None
    feedback_key: str | None = None
    resource_id: list[UUID] = []
    metadata: Json[dict[str, Any]] | None = None
    sort_by: Literal["created_at", "updated_at", "name"] = "created_at"
    sort_by_desc: bool = True
    offset: Offset = 0
    limit: Annotated[int, Field(ge=1, le=100)] = 100

    def accepts(self, evaluator: Evaluator, overview: Overview) -> bool:
        return (
            self.name_contains.casefold() in f"{evaluator.name}\n{evaluator.created_by}".casefold()
            and self.type in (None, evaluator.definition.type)
            and self.feedback_key in (None, *evaluator.feedback_keys)
            and all(evaluator.metadata.get(key) == value for key, value in (self.metadata or {}).items())
            and (
                not self.resource_id or any(each.source_id in self.resource_id for each in overview.rules_of(evaluator))
            )
        )


@router.post("/platform/evaluators", status_code=201)
def create_evaluator(server: CurrentServer, who: Editor, body: NewEvaluator) -> Response:
    definition = body.definition()
    assert definition
    checked = scorer.check(server, who.workspace_id, definition)
    with server.db.write() as tx:
        evaluator = store.create_evaluator(tx, who, body.name, checked, **body.details())
        return JsonReply({"evaluator": Overview(tx.conn, who.workspace_id).shown_evaluator(evaluator)}, 201)


@router.get("/platform/evaluators")
def list_evaluators(server: CurrentServer, who: Reader, asked: Annotated[EvaluatorQuery, Query()]) -> Response:
    with server.db.read() as conn:
        overview = Overview(conn, who.workspace_id)
        found = [each for each in overview.evaluators.values() if asked.accepts(each, overview)]
        found.sort(key=lambda each: getattr(each, asked.sort_by), reverse=asked.sort_by_desc)
        shown = [overview.shown_evaluator(each) for each in found[asked.offset : asked.offset + asked.limit]]
    return JsonReply({"evaluators": shown, "total": len(found)})


@router.get("/platform/evaluators/templates")
def list_templates(who: Reader) -> Response:
    every = starters.STARTERS.items()
    return JsonReply([{"name": name, "group": each.group} | starters.prompt_and_schema(name) for name, each in every])


@router.post("/platform/evaluators/test")
def try_evaluator(server: CurrentServer, who: Editor, body: EvaluatorTrial) -> Response:
    """Score the latest matching runs, and store nothing."""
    with server.db.read() as conn:
        saved = store.get_evaluator(conn, who.workspace_id, body.evaluator_id) if body.evaluator_id else None
    before = saved.definition if saved else None
    definition = body.definition(before) or before
    assert definition
    name = body.name or (saved.name if saved else "score")
    settings = validate(RuleSettings, body.on | {"display_name": name}, "on")
    tried = trials.try_out(server, who.workspace_id, body.evaluator_id, name, definition, settings, body.count)
    results = [
        {
            "run_id": subject.run.id,
            "app_path": subject.run.path,
            "inputs_preview": preview_text(subject.run.inputs),
            "outputs_preview": preview_text(subject.run.outputs),
            "scores": result.scores,
            "error": result.problem,
            "cost": result.cost,
        }
        for subject, result in tried
    ]
    return JsonReply({"results": results})


@router.get("/platform/evaluators/{evaluator_id}")
def read_evaluator(server: CurrentServer, who: Reader, evaluator_id: UUID) -> Response:
    with server.db.read() as conn:
        evaluator = store.get_evaluator(conn, who.workspace_id, evaluator_id)
        return JsonReply(Overview(conn, who.workspace_id).shown_evaluator(evaluator))


@router.get("/platform/evaluators/{evaluator_id}/versions")
def list_versions(server: CurrentServer, who: Reader, evaluator_id: UUID) -> Response:
    with server.db.read() as conn:
        versions = store.list_versions(conn, store.get_evaluator(conn, who.workspace_id, evaluator_id))
    return JsonReply([vars(each) | {"definition": each.definition.model_dump()} for each in versions])


@router.patch("/platform/evaluators/{evaluator_id}")
def update_evaluator(
    server: CurrentServer, who: Editor, evaluator_id: UUID, body: EvaluatorChange, seen: Seen
) -> Response:
    with server.db.read() as conn:
        before = store.get_evaluator(conn, who.workspace_id, evaluator_id)
    seen.check(before.updated_at)
    definition = body.definition(before.definition)
    checked = scorer.check(server, who.workspace_id, definition) if definition else None
    with server.db.write() as tx:
        seen.check(store.require_version(tx, before).updated_at)
        details = body.details() | ({"name": body.name} if body.name else {})
        evaluator = rules.change_evaluator(tx, who, evaluator_id, checked, **details)
        return JsonReply({"evaluator": Overview(tx.conn, who.workspace_id).shown_evaluator(evaluator)})


@router.delete("/platform/evaluators/{evaluator_id}", status_code=204)
def delete_evaluator(
    server: CurrentServer, who: Editor, evaluator_id: UUID, seen: Seen, delete_run_rules: bool = False
) -> Response:
    _delete(server, who, evaluator_id, delete_run_rules, seen)
    return Response(status_code=204)


@router.delete("/platform/evaluators")
def delete_evaluators(
    server: CurrentServer,
    who: Editor,
    evaluator_ids: Annotated[list[UUID], Query(max_length=100)],
    delete_run_rules: bool = False,
) -> Response:
    succeeded, failed = [], []
    for evaluator_id in evaluator_ids:
        try:
            _delete(server, who, evaluator_id, delete_run_rules, SeenState())
            succeeded.append(evaluator_id)
        except ApiError as error:
            failed.append({"id": evaluator_id, "error": str(error)})
    return JsonReply({"succeeded": succeeded, "failed": failed})


def _delete(server: Server, who: Principal, evaluator_id: UUID, with_rules: bool, seen: SeenState) -> None:
    with server.db.write() as tx:
        store.lock_definitions(tx, who.workspace_id)
        seen.check(store.get_evaluator(tx.conn, who.workspace_id, evaluator_id).updated_at)
        for rule in rules.list_rules(tx.conn, who.workspace_id, evaluator_id=evaluator_id) if with_rules else ():
            rules.delete_rule(tx, who, rule)
        store.delete_evaluator(tx, who, evaluator_id)
