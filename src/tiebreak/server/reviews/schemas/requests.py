"""Request bodies and query parameters."""

from typing import Annotated, Literal, Self
from uuid import UUID

from msgspec import Struct
from pydantic import AliasChoices, BaseModel, Field, FiniteFloat, model_validator

from tiebreak.gate.statistics.agreement import Agreement
from tiebreak.server.feedback import FeedbackScale
from tiebreak.server.http.router import JsonObject, Limit, Name, Offset, UtcTime

MOST_ITEMS = 10_000
Ids = Annotated[list[UUID], Field(max_length=MOST_ITEMS)]
QueueSection = Literal[
    "open", "all", "needs_my_review", "needs_others_review", "waiting_on_others", "archived", "completed"
]
ReviewStatus = Literal["viewed", "completed"]
QueueType = Literal["single", "pairwise"]
MOST_QUESTIONS = 200
MOST_WORKED_EXAMPLES = 50
Text = Annotated[str, Field(max_length=10_000)]


class RubricRule(BaseModel):
    key: Name
    op: Literal["is", "is_one_of", "is_empty", "is_not_empty"]
    values: list[FiniteFloat] = []


class RubricConditions(BaseModel):
    join: Literal["all", "any"]
    rules: list[RubricRule]


class RubricItem(BaseModel):
    feedback_key: Annotated[str, Field(min_length=1, max_length=390)]  # leaves room for ".final"
    description: str | None = None
    value_descriptions: dict[str, str] | None = None
    score_descriptions: dict[str, str] | None = None
    is_required: bool | None = None
    is_assertion: bool | None = None
    regex_validator: Annotated[str, Field(max_length=500)] | None = None
    required_if: RubricConditions | None = None
    visible_if: RubricConditions | None = None


class NewRubricItem(RubricItem):
    feedback_config: FeedbackScale | None = None


class QueueChange(BaseModel):
    name: Name | None = None
    description: str | None = None
    rubric_instructions: str | None = None
    rubric_items: Annotated[list[RubricItem], Field(max_length=MOST_QUESTIONS)] | None = None
    default_dataset: UUID | None = None
    metadata: JsonObject | None = None
    num_reviewers_per_item: Annotated[int, Field(ge=1, le=1000)] | None = None
    reviewer_access_mode: Literal["any", "assigned"] | None = None
    """`assigned` waits for every assigned reviewer, instead of for a number of reviews."""
    enable_reservations: bool | None = None
    reservation_minutes: Annotated[int, Field(ge=1, le=7 * 24 * 60)] | None = None


class NewQueue(QueueChange):
    id: UUID | None = None
    name: Name


class QueueRequest(NewQueue):
    session_ids: list[UUID] | None = None
    """One experiment fills the queue with its runs. Two, the baseline first, make it pairwise."""
    comparison_id: UUID | None = None
    """Makes a pairwise queue of all that comparison's examples, which has no effect on its verdict."""


class QueueQuery(BaseModel):
    ids: list[UUID] | None = None
    name: str | None = None
    name_contains: str | None = None
    dataset_id: UUID | None = None
    queue_type: QueueType | None = None
    assigned_to_me: bool = False
    sort_by: Literal["name", "created_at", "updated_at"] = "created_at"
    sort_by_desc: bool = True
    offset: Offset = 0
    limit: Limit = 100


class NewQueueItem(BaseModel):
    run_id: UUID | None = None
    thread_id: Name | None = None
    project_id: Annotated[UUID | None, Field(validation_alias=AliasChoices("project_id", "session_id"))] = None

    @model_validator(mode="after")
    def _name_one_thing(self) -> Self:
        if self.run_id is None and not (self.thread_id and self.project_id):
            raise ValueError("needs a run_id, or a thread_id and a project_id")
        return self


class ItemFilter(BaseModel):
    status: QueueSection = "open"
    item_type: Literal["RUN", "THREAD"] | None = None
    agreement: Literal["disagreed"] | None = None
    has_unresolved_keys: bool | None = None
    source_rule_id: UUID | None = None
    min_start_time: UtcTime | None = None
    max_start_time: UtcTime | None = None
    start_time: UtcTime | None = None
    """Completed after this."""
    end_time: UtcTime | None = None
    """Completed before this."""


class ItemPageQuery(ItemFilter):
    cursor: str | None = None
    direction: Literal["forward", "backward"] = "forward"
    page_size: Limit = 100


class ExperimentsToQueue(BaseModel):
    queue_id: UUID
    session_ids: list[UUID]


class QueuedRunRemoval(BaseModel):
    run_ids: Ids | None = None
    delete_all: bool = False
    exclude_run_ids: Ids | None = None


class CompletionPeriod(BaseModel):
    start_time: UtcTime | None = None
    end_time: UtcTime | None = None


class NewQueueItems(BaseModel):
    items: Annotated[list[NewQueueItem], Field(max_length=MOST_ITEMS)]


class ItemRemoval(BaseModel):
    item_ids: Ids | None = None
    run_ids: Ids | None = None


class ItemTimes(BaseModel):
    added_at: UtcTime | None = None
    last_reviewed_time: UtcTime | None = None


class ItemStatusChange(BaseModel):
    status: ReviewStatus | None = None
    override_added_at: UtcTime | None = None


class NewQueueReviewer(BaseModel):
    identity_id: UUID
    email: Name | None = None
    """Where notices and reminders go."""


class NewGuest(BaseModel):
    name: Name
    email: Name | None = None
    """Where reminders go."""


class RubricAnswer(BaseModel):
    """An empty one clears what was there."""

    score: FiniteFloat | None = None
    value: str | None = None
    values: list[str] | None = None


class Assertion(BaseModel):
    """A claim that any correct answer must meet."""

    key: Name
    comment: Text


class Submission(BaseModel):
    answers: dict[str, RubricAnswer] = {}
    """By the rubric's key."""
    comment: Text | None = None
    correction: JsonObject | None = None
    """The outputs as they should have been."""
    assertions: Annotated[list[Assertion], Field(max_length=100)] = []


class PairChoice(BaseModel):
    choice: Literal["left", "right", "tie", "both_bad", "accept", "reject"]
    """The last two are for a first release, whose items have one answer."""
    comment: Annotated[str, Field(max_length=10_000)] | None = None
    ask_first: bool = False
    """If the gate would decide on this answer, save nothing and reply with `needs_confirmation`."""
    replace: bool = True
    """Whether it takes the place of the caller's earlier answer. A page may never have shown that one."""


class ItemExport(BaseModel):
    item_ids: Ids | None = None
    """Default: every finished item."""


class VerdictQuery(BaseModel):
    key: str | None = None
    """For a queue of single runs: which of its rubric's keys."""
    unseen_by: list[str] = []
    """Judges, as name:ref, whose worked examples to leave out."""
    offset: Offset = 0
    limit: Annotated[int, Field(ge=1, le=200)] = 50


class TeachRequest(BaseModel):
    ids: Annotated[list[str], Field(min_length=1, max_length=MOST_WORKED_EXAMPLES)]
    judge: str | None = None
    """As name:ref. Default: the one that judged the queue's pairs."""
    key: str | None = None


class JudgeScore(Struct, forbid_unknown_fields=True):
    judge: str
    agreement: Agreement
