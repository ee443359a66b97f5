from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

import msgspec
import pydantic
import pytest

from tiebreak.errors import TiebreakError
from tiebreak.llm.spec import ModelSpec
from tiebreak.server.errors import Invalid
from tiebreak.server.validation import convert, plain_message, validate

CASES = [
    (float, {}, "fast", "This must be a number."),
    (int, {}, 1.5, "This must be a whole number."),
    (str | None, {}, 7, "This must be text."),
    (list[str] | str, {}, 7, "This must be (a list|text)."),
    (UUID, {}, "abc", "This must be an ID in the form of a UUID."),
    (datetime, {}, "today", "This must be a date or a time, as in 2026-01-31T09:30:00Z."),
    (float, {"le": 1}, 2, "This must be at most 1."),
    (float, {"gt": 0}, 0, "This must be more than 0."),
    (str, {"min_length": 1}, "", "This cannot be empty."),
    (str, {"max_length": 3}, "long", "This must have at most 3 characters."),
    (list[int], {"max_length": 1}, [1, 2], "This must have at most 1 item."),
    (str, {"pattern": r"\S"}, " ", "This cannot be empty."),
    (
        str,
        {"pattern": r"^[a-z][a-z0-9_.-]{0,39}$"},
        "My name",
        "Use only lower-case letters, digits, '_', '.' and '-', and start with lower-case letters. At most 40 .*",
    ),
    (Literal["a", "b"], {}, "c", "(Choose 'a' or 'b'|'c' is not one of the choices)."),
]


@pytest.mark.parametrize(("kind", "limits", "value", "sentence"), CASES)
def test_both_validators_name_the_field_and_use_the_same_plain_words(kind, limits, value, sentence):
    model = pydantic.create_model("Model", size=Annotated[kind, pydantic.Field(**limits)])
    struct = msgspec.defstruct("Struct", [("size", Annotated[kind, msgspec.Meta(**limits)])])
    for given, expected in (({"size": value}, sentence), ({}, "This is required.")):
        with pytest.raises(Invalid, match=f"^body.size: {expected}$"):
            validate(model, given, "body")
        with pytest.raises(Invalid, match=f"^size: {expected}$"):
            convert(given, struct)


def test_validator_text_that_a_lower_package_quotes_is_worded_anew():
    with pytest.raises(TiebreakError) as refusal:
        ModelSpec.from_config({"model": "openai:m", "base_url": 7})
    assert plain_message(refusal.value).endswith("are not valid: base_url: This must be text.")
