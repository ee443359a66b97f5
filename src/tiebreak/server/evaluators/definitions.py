"""What an evaluator does, as data. Field names are the LangSmith API's where it has one."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from tiebreak.errors import did_you_mean
from tiebreak.judges import questions, starters
from tiebreak.judges.questions import MOST_KEYS
from tiebreak.server.errors import Invalid
from tiebreak.server.http.router import JsonObject, Name
from tiebreak.server.validation import validate

LONGEST_TEXT = 100_000

EvaluatorType = Literal["llm", "decision_model", "check", "code", "composite"]
Words = Annotated[str, Field(min_length=1, max_length=LONGEST_TEXT)]

_LEFT_OUT = {
    "dependencies": "the sandbox installs no packages",
    "workspace_secrets_keys": "the sandbox has no network and no secrets",
    "require_attachments": "the sandbox has no files",
    "advanced_features_enabled": "the sandbox has no network and installs no packages",
    "managed_code_evaluator_key": "there are no managed evaluators",
    "managed_code_evaluator_settings": "there are no managed evaluators",
    "base_url": "a model's URL belongs to its stored connection",
    "model_headers": "a model's headers belong to its stored connection",
    "alerts": "alerts are set on the project, not on a rule",
    "create_alignment_queue": "name a queue with add_to_annotation_queue_id",
    "tracer_session_issue_id": "there are no issues",
}


class StrictModel(BaseModel, extra="forbid", serialize_by_alias=True):
    """Refuses a field that it does not know, and reads null as the default."""

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, raw: Any) -> Any:
        if not isinstance(raw, dict):
            return raw
        for name, why in _LEFT_OUT.items():
            if raw.get(name):
                raise ValueError(f"{name} is not supported: {why}")
        return {name: value for name, value in raw.items() if value is not None and name not in _LEFT_OUT}


class CodeEvaluator(StrictModel):
    type: ClassVar[EvaluatorType] = "code"
    wire_name: ClassVar = "code_evaluator"

    code: Words
    language: Literal["python"] = "python"
    code_evaluator_input: Literal["thread", "all_messages", "human_ai_pairs", "first_human_last_ai"] | None = None


class CheckEvaluator(StrictModel):
    """A ready-made check, written as in `tiebreak.toml`: the other fields are its arguments."""

    model_config = ConfigDict(extra="allow")

    type: ClassVar[EvaluatorType] = "check"
    wire_name: ClassVar = "check_evaluator"

    use: Name
    name: Name | None = None
    """The feedback key, in place of the name that the check gives itself."""


class CompositeEvaluator(StrictModel):
    type: ClassVar[EvaluatorType] = "composite"
    wire_name: ClassVar = "composite_evaluator"

    key: Name
    weights: Annotated[dict[Name, Annotated[float, Field(ge=-1e6, le=1e6)]], Field(min_length=1, max_length=MOST_KEYS)]
    method: Literal["average", "sum", "minimum"] = "average"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.key in self.weights:
            raise ValueError(f"{self.key!r} cannot be a part of itself")
        if self.method == "average" and min(self.weights.values()) <= 0:
            raise ValueError("the weights of an average must be above 0")
        return self


def _as_pairs(prompt: Any) -> Any:
    return list(prompt.items()) if isinstance(prompt, dict) else prompt


class ModelEvaluator(StrictModel):
    """What judges and decision evaluators share."""

    prompt: Annotated[list[tuple[Name, Words]], Field(max_length=100), BeforeValidator(_as_pairs)] = []
    """Pairs of a role and a template, or an object of templates by role."""
    template_format: Literal["mustache", "f-string"] = "mustache"
    variable_mapping: dict[Name, Name] = {}
    model: Name | None = None
    parameters: JsonObject = {}
    playground_settings_id: Name | None = None
    """A stored connection's name or ID."""
    timeout_seconds: Annotated[float, Field(gt=0, le=600)] = 60
    num_few_shot_examples: Annotated[int, Field(ge=0, le=20)] = 0


class JudgeEvaluator(ModelEvaluator):
    type: ClassVar[EvaluatorType] = "llm"
    wire_name: ClassVar = "llm_evaluator"

    output_schema: Annotated[JsonObject | None, Field(alias="schema")] = None
    prompt_repo_handle: Name | None = None
    commit_hash_or_tag: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _fill_in_template(cls, raw: Any) -> Any:
        if not isinstance(raw, dict) or "template" not in raw:
            return raw
        name, rest = raw["template"], {key: value for key, value in raw.items() if key != "template"}
        if name and str(name) not in starters.STARTERS:
            hint = did_you_mean(str(name)[:100], starters.STARTERS) or f" There are: {', '.join(starters.STARTERS)}."
            raise ValueError(f"there is no such template.{hint}")
        return rest | starters.prompt_and_schema(name) if name else rest

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.prompt) == bool(self.prompt_repo_handle):
            raise ValueError("needs exactly one of template, prompt and prompt_repo_handle")
        return self


def _named(options: Any) -> Any:
    return dict.fromkeys(map(str, options)) if isinstance(options, list) else options


class DecisionQuestion(StrictModel):
    type: Annotated[Literal["yes_no", "choice", "score"], BeforeValidator(lambda it: "yes_no" if it == "noul" else it)]
    instructions: Words
    yes: Words | None = None
    no: Words | None = None
    options: Annotated[dict[Name, Words | None], Field(max_length=255), BeforeValidator(_named)] = {}
    levels: Annotated[list[Name], Field(max_length=10)] = []
    """Lowest first."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.type == "choice" and len(self.options) < 2:
            raise ValueError("a choice needs at least two options")
        if self.type == "score" and not 2 <= len(self.levels) == len(set(self.levels)):
            raise ValueError("a score needs 2 to 10 different levels, lowest first")
        return self

    def under(self, key: str) -> questions.JudgeQuestion:
        if self.type == "yes_no":
            return questions.yes_no(key, self.instructions, self.yes, self.no)
        if self.type == "choice":
            return questions.choice(key, self.instructions, self.options)
        return questions.scale(key, self.instructions, self.levels)


class DecisionEvaluator(ModelEvaluator):
    type: ClassVar[EvaluatorType] = "decision_model"
    wire_name: ClassVar = "decision_evaluator"

    questions: Annotated[dict[Name, DecisionQuestion], Field(min_length=1, max_length=MOST_KEYS)]


Definition = JudgeEvaluator | DecisionEvaluator | CheckEvaluator | CodeEvaluator | CompositeEvaluator
KINDS: dict[str, type[Definition]] = {
    kind.type: kind for kind in (JudgeEvaluator, DecisionEvaluator, CheckEvaluator, CodeEvaluator, CompositeEvaluator)
}


def read_definition(type: str, fields: Any) -> Definition:
    if type not in KINDS:
        raise Invalid(f"type: must be one of {', '.join(KINDS)}")
    return validate(KINDS[type], fields, KINDS[type].wire_name)
