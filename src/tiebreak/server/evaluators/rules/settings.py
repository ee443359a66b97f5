"""What a rule picks, and what it does with it. Field names are the LangSmith API's where it has one."""

from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import Field, model_validator

from tiebreak.server.evaluators.definitions import StrictModel
from tiebreak.server.filters.language import MAX_LENGTH
from tiebreak.server.http.router import Name, UtcTime
from tiebreak.server.traces import RunQuery

Share = Annotated[float, Field(ge=0, le=1)]
Filter = Annotated[str, Field(max_length=MAX_LENGTH)]


class RuleSettings(StrictModel):
    display_name: Name
    is_enabled: bool = True
    session_id: UUID | None = None
    dataset_id: UUID | None = None

    filter: Filter | None = None
    trace_filter: Filter | None = None
    tree_filter: Filter | None = None
    thread_filter: Filter | None = None
    environment: Name | None = None
    group_by: Literal["thread_id", "trajectory_id"] | None = None
    thread_idle_seconds: Annotated[float, Field(ge=0, le=7 * 86400)] = 600
    sampling_rate: Share = 1
    promotion_sampling_rate: Share | None = None
    promotion_hours: Annotated[float, Field(gt=0, le=30 * 24)] = 24
    backfill_from: UtcTime | None = None
    transient: bool = False

    evaluator_id: UUID | None = None
    is_tracing_disabled: bool = True
    add_to_annotation_queue_id: UUID | None = None
    add_to_dataset_id: UUID | None = None
    add_to_dataset_prefer_correction: bool = False
    add_to_dataset_with_outputs: bool = False
    """Off by default: most runs are picked because their answer was wrong."""

    extend_only: bool = False
    extend_evaluator_trace_retention: bool = True
    extend_annotation_queue_trace_retention: bool = True
    extend_dataset_trace_retention: bool = False
    extend_webhook_trace_retention: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.session_id is None) == (self.dataset_id is None):
            raise ValueError("needs exactly one of session_id and dataset_id")
        if self.dataset_id:
            self.group_by = None
        if self.thread_filter and not self.group_by:
            raise ValueError("thread_filter needs group_by")
        if self.transient and not self.backfill_from:
            raise ValueError("a transient rule needs backfill_from")
        return self

    @property
    def source_id(self) -> UUID:
        source = self.session_id or self.dataset_id
        assert source
        return source

    @property
    def looks_at_whole_trace(self) -> bool:
        return bool(self.trace_filter or self.tree_filter or self.environment)

    @property
    def filters_on_feedback(self) -> bool:
        return any("feedback" in (text or "").lower() for text in (self.filter, self.trace_filter, self.tree_filter))

    @property
    def query(self) -> RunQuery:
        """The filters alone. In an experiment, only the run of each example counts, not the steps inside it."""
        return RunQuery(
            filter=self.filter,
            trace_filter=self.trace_filter,
            tree_filter=self.tree_filter,
            is_root=True if self.dataset_id or self.group_by else None,
        )
