"""Checking data against a model, with an error that names the field."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from tiebreak.server.core.errors import Invalid

_MOST_FIELDS_NAMED = 5

Model = TypeVar("Model", bound=BaseModel)


def validate(model: type[Model], raw: Any, what: str) -> Model:
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        raise invalid_fields(error.errors(), what) from None


def invalid_fields(problems: Sequence[Mapping[str, Any]], *within: str) -> Invalid:
    named = (f"{'.'.join(map(str, (*within, *each['loc'])))}: {each['msg']}" for each in problems[:_MOST_FIELDS_NAMED])
    return Invalid("; ".join(named))
