"""The questions that a queue asks: feedback keys, each with guidance for the reviewer."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal
from uuid import UUID

import sqlalchemy as sa
from pydantic import BaseModel, Field, FiniteFloat

from tiebreak.server.errors import Invalid
from tiebreak.server.feedback import list_feedback_configs
from tiebreak.server.http.router import Name

Rubric = list[dict[str, Any]]

_CONDITIONS = ("required_if", "visible_if")


class RubricRule(BaseModel):
    key: Name
    op: Literal["is", "is_one_of", "is_empty", "is_not_empty"]
    values: list[FiniteFloat] = []


class Conditions(BaseModel):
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
    required_if: Conditions | None = None
    visible_if: Conditions | None = None


def stored_rubric(wanted: Sequence[RubricItem], before: Rubric) -> Rubric:
    """An item that says nothing of its conditions keeps those that it had."""
    earlier = {item["feedback_key"]: item for item in before}
    rubric: dict[str, dict[str, Any]] = {}
    for item in wanted:
        key = item.feedback_key
        if key in rubric:
            raise Invalid(f"rubric_items: the key {key!r} appears twice.")
        kept = {name: earlier.get(key, {}).get(name) for name in _CONDITIONS if name not in item.model_fields_set}
        fields = {name: value for name, value in (item.model_dump() | kept).items() if value is not None}
        for rule in (rule for name in _CONDITIONS if name in fields for rule in fields[name]["rules"]):
            if rule["key"] not in rubric:
                raise Invalid(f"rubric_items: {key!r} depends on {rule['key']!r}, which is not an earlier item.")
        rubric[key] = fields
    return list(rubric.values())


def with_configs(conn: sa.Connection, workspace_id: UUID, rubric: Rubric) -> Rubric:
    found = list_feedback_configs(conn, workspace_id, keys=[item["feedback_key"] for item in rubric]) if rubric else []
    extras = {each["feedback_key"]: {"feedback_config": each, "feedback_config_id": each["id"]} for each in found}
    return [item | extras.get(item["feedback_key"], {}) for item in rubric]
