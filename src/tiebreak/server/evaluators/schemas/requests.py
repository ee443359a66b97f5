"""Request bodies and query strings."""

from datetime import date
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, Json, model_validator

from tiebreak.server.errors import Invalid
from tiebreak.server.evaluators.definitions import KINDS, CheckEvaluator, Definition, StrictModel, read_definition
from tiebreak.server.evaluators.overview import Overview
from tiebreak.server.evaluators.rules.rules import RunRule
from tiebreak.server.evaluators.rules.settings import RuleSettings
from tiebreak.server.evaluators.store import Evaluator
from tiebreak.server.http.router import JsonObject, Limit, Name, Offset, UtcTime


class SpendLimit(StrictModel):
    limit_usd: Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False)] | None = None
    window: Literal["weekly"] = "weekly"


class EvaluatorChange(BaseModel, extra="forbid"):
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
        if isinstance(before, CheckEvaluator) and fields.get("use", before.use) != before.use:
            before = CheckEvaluator(use=before.use, name=before.name)  # its arguments do not carry over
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


class SpendQuery(BaseModel):
    period_start: Annotated[date, Field(ge=date(2000, 1, 1), le=date(9000, 1, 1))] | None = None
    group_by: Literal["evaluator", "resource", "run_rule"] = "evaluator"
    evaluator_id: UUID | None = None
    session_id: UUID | None = None
    dataset_id: UUID | None = None
    resource_id: list[UUID] = []
    feedback_key: str | None = None
    type: str | None = None

    def accepts(self, evaluator_id: UUID, evaluator: Evaluator | None, rule: RunRule | None) -> bool:
        sources = [*self.resource_id, *filter(None, (self.session_id, self.dataset_id))]
        return (
            self.evaluator_id in (None, evaluator_id)
            and (not sources or (rule is not None and rule.source_id in sources))
            and self.type in (None, evaluator and evaluator.definition.type)
            and self.feedback_key in (None, *(evaluator.feedback_keys if evaluator else ()))
        )


class Webhook(StrictModel):
    url: str
    headers: dict[str, str] = Field(default={})

    @model_validator(mode="before")
    @classmethod
    def _from_url(cls, raw: Any) -> Any:
        return {"url": raw} if isinstance(raw, str) else raw


class InlineJudge(StrictModel):
    structured: JsonObject


class RuleRequest(BaseModel):
    """Takes the fields of `RuleSettings` too."""

    model_config = ConfigDict(extra="allow", json_schema_extra={"allOf": [RuleSettings.model_json_schema()]})

    evaluators: Annotated[list[InlineJudge], Field(max_length=1)] | None = None
    code_evaluators: Annotated[list[JsonObject], Field(max_length=1)] | None = None
    spend_limit: SpendLimit | None = None
    use_corrections_dataset: bool | None = None
    num_few_shot_examples: int | None = None
    webhooks: Annotated[list[Webhook], Field(max_length=10)] | None = None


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
    page_size: Limit = 100

    def accepts(self, rule: RunRule) -> bool:
        return (
            rule.id in (self.id or [rule.id])
            and (self.session_id or self.project_id) in (None, rule.settings.session_id)
            and self.dataset_id in (None, rule.settings.dataset_id)
            and self.evaluator_id in (None, rule.evaluator_id)
            and self.name_contains.casefold() in rule.name.casefold()
            and (not self.type or (self.type.lower() == "dataset") == bool(rule.settings.dataset_id))
        )


class BackfillRequest(BaseModel):
    backfill_from: UtcTime
