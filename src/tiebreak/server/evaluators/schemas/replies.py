"""Evaluators and rules as the API spells them."""

from datetime import datetime
from typing import Any, Literal, NotRequired, TypedDict, cast
from uuid import UUID

from tiebreak.judges.questions import NamedScore
from tiebreak.server.delivery.channels import MASK
from tiebreak.server.evaluators.definitions import CodeEvaluator, Definition, EvaluatorType, JudgeEvaluator
from tiebreak.server.evaluators.overview import Overview
from tiebreak.server.evaluators.rules import tasks
from tiebreak.server.evaluators.rules.rules import RunRule
from tiebreak.server.evaluators.schemas.spend import SpendLimitReply, limit_reply
from tiebreak.server.evaluators.store import Evaluator


class DecisionQuestionReply(TypedDict):
    type: Literal["yes_no", "choice", "score"]
    instructions: str
    yes: str | None
    no: str | None
    options: dict[str, str | None]
    levels: list[str]


class DefinitionFields(TypedDict, total=False):
    """Those that its type of evaluator has. A check has its own arguments too."""

    evaluator_id: UUID
    prompt: list[tuple[str, str]] | None
    template_format: Literal["mustache", "f-string"]
    variable_mapping: dict[str, str]
    model: str | None
    parameters: dict[str, Any]
    playground_settings_id: str | None
    timeout_seconds: float
    num_few_shot_examples: int
    schema: dict[str, Any] | None
    prompt_repo_handle: str | None
    commit_hash_or_tag: str | None
    hub_ref: str | None
    questions: dict[str, DecisionQuestionReply]
    use: str
    name: str | None
    code: str
    language: Literal["python", "PYTHON"]
    code_evaluator_input: str | None
    require_attachments: bool
    key: str | None
    weights: dict[str, float]
    method: Literal["average", "sum", "minimum"]


class RuleSummary(TypedDict):
    id: UUID
    session_id: UUID | None
    session_name: str | None
    dataset_id: UUID | None
    dataset_name: str | None
    group_by: Literal["thread_id", "trajectory_id", "THREAD_ID", "TRAJECTORY_ID"] | None
    spend_limit: SpendLimitReply | None
    spend_usd: float
    trace_count: int
    skipped_count: int


class EvaluatorReply(TypedDict):
    id: UUID
    name: str
    version: int
    metadata: dict[str, Any]
    feedback_keys: list[str]
    created_by: str
    created_at: datetime
    updated_at: datetime
    tenant_id: UUID
    type: EvaluatorType
    is_managed: bool
    llm_evaluator: NotRequired[DefinitionFields]
    decision_evaluator: NotRequired[DefinitionFields]
    check_evaluator: NotRequired[DefinitionFields]
    code_evaluator: NotRequired[DefinitionFields]
    composite_evaluator: NotRequired[DefinitionFields]
    spend_limit: SpendLimitReply | None
    run_rules: list[RuleSummary]


class SavedEvaluator(TypedDict):
    evaluator: EvaluatorReply


class EvaluatorList(TypedDict):
    evaluators: list[EvaluatorReply]
    total: int


class EvaluatorVersionReply(TypedDict):
    number: int
    definition: DefinitionFields
    author: str
    created_at: datetime


class EvaluatorTemplate(DefinitionFields):
    group: str


class UndeletedEvaluator(TypedDict):
    id: UUID
    error: str


class DeletedEvaluators(TypedDict):
    succeeded: list[UUID]
    failed: list[UndeletedEvaluator]


class EvaluatorTrialResult(TypedDict):
    run_id: UUID
    app_path: str
    inputs_preview: str | None
    outputs_preview: str | None
    scores: list[NamedScore]
    error: str | None
    cost: float


class EvaluatorTrialResults(TypedDict):
    results: list[EvaluatorTrialResult]


class RuleWebhookReply(TypedDict):
    url: str
    headers: dict[str, str] | None


class InlineJudgeReply(TypedDict):
    structured: DefinitionFields


class RuleReply(RuleSummary):
    """Under /v2, the values of enumerations are in capitals."""

    display_name: str
    is_enabled: bool
    filter: str | None
    trace_filter: str | None
    tree_filter: str | None
    thread_filter: str | None
    environment: str | None
    thread_idle_seconds: float
    sampling_rate: float
    promotion_sampling_rate: float | None
    promotion_hours: float
    backfill_from: datetime | None
    transient: bool
    evaluator_id: UUID | None
    is_tracing_disabled: bool
    add_to_annotation_queue_id: UUID | None
    add_to_dataset_id: UUID | None
    add_to_dataset_prefer_correction: bool
    add_to_dataset_with_outputs: bool
    extend_only: bool
    extend_evaluator_trace_retention: bool
    extend_annotation_queue_trace_retention: bool
    extend_dataset_trace_retention: bool
    extend_webhook_trace_retention: bool
    last_success_at: datetime | None
    last_error: str | None
    last_error_at: datetime | None
    is_failing: bool
    backlog: int
    backfill_status: NotRequired[Literal["running", "completed", "RUNNING", "COMPLETED"]]
    backfill_progress: NotRequired[float]
    tenant_id: UUID
    created_at: datetime
    updated_at: datetime
    add_to_dataset_name: str | None
    add_to_annotation_queue_name: str | None
    webhooks: list[RuleWebhookReply]
    evaluator_name: str | None
    evaluator_type: EvaluatorType | None
    evaluator_version: int
    evaluators: list[InlineJudgeReply] | None
    code_evaluators: list[DefinitionFields] | None
    effective_spend_limit: SpendLimitReply | None
    use_corrections_dataset: bool
    num_few_shot_examples: int | None
    is_managed_evaluator: bool
    include_extended_stats: bool
    signing_secrets: NotRequired[list[str | None]]
    """Of the webhooks that this request made."""


class RuleReplyV2(RuleReply):
    project_id: UUID | None
    project_name: str | None


class RetriedRuns(TypedDict):
    count: int


class RuleLogEntry(TypedDict):
    run_id: UUID
    run_name: str
    thread_id: str | None
    app_path: str
    state: tasks.TaskState
    time: datetime
    error: str | None
    evaluator_version: int | None


def fields_of(definition: Definition) -> DefinitionFields:
    return cast(DefinitionFields, definition.model_dump())


def evaluator_reply(overview: Overview, evaluator: Evaluator) -> EvaluatorReply:
    same = ("id", "name", "version", "metadata", "feedback_keys", "created_by", "created_at", "updated_at")
    definition = evaluator.definition
    reply = {name: getattr(evaluator, name) for name in same} | {
        "tenant_id": evaluator.workspace_id,
        "type": definition.type,
        "is_managed": False,
        definition.wire_name: fields_of(definition) | {"evaluator_id": evaluator.id},
        "spend_limit": limit_reply(evaluator.weekly_cap),
        "run_rules": [_rule_summary(overview, rule) for rule in overview.rules_of(evaluator)],
    }
    return cast(EvaluatorReply, reply)


def rule_reply(overview: Overview, rule: RunRule, with_progress: bool = True) -> RuleReply:
    settings, evaluator, health = rule.settings, overview.evaluators.get(rule.evaluator_id), overview.health[rule.id]
    definition, own_cap = evaluator.definition if evaluator else None, evaluator.weekly_cap if evaluator else None
    caps = [cap for cap in (own_cap, overview.cap) if cap is not None]
    few_shot = getattr(definition, "num_few_shot_examples", 0)
    is_code = isinstance(definition, CodeEvaluator)
    reply: RuleReply = {
        **cast(RuleReply, settings.model_dump()),
        **_rule_summary(overview, rule),
        "last_success_at": health.last_success_at,
        "last_error": health.last_error,
        "last_error_at": health.last_error_at,
        "is_failing": health.is_failing,
        "backlog": health.backlog,
        "tenant_id": rule.workspace_id,
        "created_at": rule.created_at,
        "updated_at": rule.updated_at,
        "add_to_dataset_name": overview.names.get(settings.add_to_dataset_id),
        "add_to_annotation_queue_name": overview.names.get(settings.add_to_annotation_queue_id),
        "webhooks": webhooks_reply(overview, rule),
        "evaluator_name": evaluator.name if evaluator else None,
        "evaluator_type": definition.type if definition else None,
        "evaluator_version": evaluator.version if evaluator else 1,
        "evaluators": [_inline_judge(definition)] if isinstance(definition, JudgeEvaluator) else None,
        "code_evaluators": [fields_of(definition) | {"require_attachments": False}] if definition and is_code else None,
        "effective_spend_limit": limit_reply(min(caps, default=None)),
        "use_corrections_dataset": bool(few_shot),
        "num_few_shot_examples": few_shot or None,
        "is_managed_evaluator": False,
        "include_extended_stats": False,
    }
    if settings.backfill_from and with_progress:
        counts = tasks.counts(overview.conn, rule.id, only_backfill=True)
        is_running, found = rule.is_backfilling or counts["pending"], sum(counts.values())
        reply["backfill_status"] = "running" if is_running else "completed"
        reply["backfill_progress"] = 1 - counts["pending"] / found if found else float(not is_running)
    return reply


def as_v2(rule: RuleReply) -> RuleReplyV2:
    parts: list[Any] = [rule, rule["spend_limit"], rule["effective_spend_limit"], *(rule["code_evaluators"] or ())]
    for part in filter(None, parts):
        for name in filter(part.get, ("group_by", "backfill_status", "window", "language", "code_evaluator_input")):
            part[name] = part[name].upper()
    return {**rule, "project_id": rule["session_id"], "project_name": rule["session_name"]}


def webhooks_reply(overview: Overview, rule: RunRule) -> list[RuleWebhookReply]:
    ours = (each for each in overview.channels if str(each.id) in rule.channel_ids)
    return [{"url": each.address, "headers": dict.fromkeys(each.header_names, MASK) or None} for each in ours]


def _rule_summary(overview: Overview, rule: RunRule) -> RuleSummary:
    settings, usage, evaluator = rule.settings, overview.usage(rule.id), overview.evaluators.get(rule.evaluator_id)
    return {
        "id": rule.id,
        "session_id": settings.session_id,
        "session_name": overview.names.get(settings.session_id),
        "dataset_id": settings.dataset_id,
        "dataset_name": overview.names.get(settings.dataset_id),
        "group_by": settings.group_by,
        "spend_limit": limit_reply(evaluator.weekly_cap if evaluator else None),
        "spend_usd": usage.dollars,
        "trace_count": usage.scored,
        "skipped_count": usage.skipped,
    }


def _inline_judge(judge: JudgeEvaluator) -> InlineJudgeReply:
    hub_ref = judge.prompt_repo_handle and f"{judge.prompt_repo_handle}:{judge.commit_hash_or_tag or 'latest'}"
    same = judge.model_dump(include={"output_schema", "template_format", "variable_mapping", "playground_settings_id"})
    return {"structured": cast(DefinitionFields, same) | {"hub_ref": hub_ref, "prompt": judge.prompt or None}}
