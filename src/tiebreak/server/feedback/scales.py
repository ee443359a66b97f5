"""What a feedback key's scores mean: a range, a set of categories, or free text."""

from typing import Any, Literal, Self

from pydantic import BaseModel, FiniteFloat, model_validator


class FeedbackCategory(BaseModel):
    value: FiniteFloat
    label: str | None = None


class FeedbackScale(BaseModel):
    """The API calls this a `feedback_config`."""

    type: Literal["continuous", "categorical", "freeform"]
    min: FiniteFloat | None = None
    max: FiniteFloat | None = None
    categories: list[FeedbackCategory] | None = None
    allows_multiple_categories: bool | None = None

    @model_validator(mode="after")
    def _make_sense(self) -> Self:
        categories = self.categories or []
        labels = [each.label for each in categories if each.label is not None]
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError("min must be less than max")
        if self.type == "categorical" and len(categories) < 2:
            raise ValueError("a categorical config needs at least two categories")
        if len({each.value for each in categories}) < len(categories) or len(set(labels)) < len(labels):
            raise ValueError("two categories have the same value or label")
        return self

    def stored(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)

    def objection(self, score: float | None, value: Any) -> str | None:
        """Say why a score or value is off this scale."""
        if self.type == "continuous" and score is not None:
            if self.min is not None and score < self.min:
                return f"score {score:g} is below the minimum {self.min:g}"
            if self.max is not None and score > self.max:
                return f"score {score:g} is above the maximum {self.max:g}"
        if self.type == "categorical":
            values = [each.value for each in self.categories or ()]
            labels = [each.label for each in self.categories or () if each.label is not None]
            if score is not None and score not in values:
                return f"score {score:g} is not one of {', '.join(f'{each:g}' for each in values)}"
            if score is None and value is not None and value not in [*values, *labels]:
                return f"value is not one of {', '.join(labels or [f'{each:g}' for each in values])}"
        return None
