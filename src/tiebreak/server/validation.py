"""Checking data against a model, with an error that names the field and says in plain words what to do.

Each problem is a line, `path.to.field: Sentence.`, and operations word theirs the same way. A form shows the field's
label in place of the path (web/static/refusals.js).
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from pydantic import BaseModel, ValidationError

from tiebreak.server import validation_wording as wording
from tiebreak.server.errors import Invalid

_MOST_FIELDS_NAMED = 5
_COMPARISONS = {"greater_than": ">", "greater_than_equal": ">=", "less_than": "<", "less_than_equal": "<="}
_UNION_MEMBER = re.compile(r"[\w-]+\[.*\]|constrained-\w+|str|int|float|bool|uuid|\[key\]")

Model = TypeVar("Model", bound=BaseModel)
Struct = TypeVar("Struct")


def validate(model: type[Model], raw: Any, what: str) -> Model:
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        raise invalid_fields(error.errors(), what) from None


def require_object(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("must be a JSON object")
    return value


def invalid_fields(problems: Sequence[Mapping[str, Any]], *within: str) -> Invalid:
    """Word pydantic's errors. Of a field that may have several types, the first is named."""
    by_path: dict[str, str] = {}
    for problem in problems:
        path = (str(step) for step in (*within, *problem["loc"]) if not _UNION_MEMBER.fullmatch(str(step)))
        by_path.setdefault(".".join(path), _from_pydantic(problem))
    return Invalid("\n".join(f"{path}: {text}" for path, text in list(by_path.items())[:_MOST_FIELDS_NAMED]))


def convert(raw: Any, kind: type[Struct]) -> Struct:
    """Like `validate`, for msgspec's types."""
    try:
        return msgspec.convert(raw, kind)
    except msgspec.ValidationError as error:
        raise Invalid(_msgspec_line(error)) from None


def plain_message(error: BaseException) -> str:
    """Return an error's message. If code below the server quoted msgspec in it, that part is worded anew."""
    message, cause = str(error), error.__context__
    while cause and not isinstance(cause, msgspec.ValidationError):
        cause = cause.__context__
    if not cause:
        return message
    line = _msgspec_line(cause)
    return re.sub(rf"{re.escape(str(cause))}\.?", lambda _: line, message) if str(cause) not in line else message


def _msgspec_line(error: BaseException) -> str:
    problem, _, place = str(error).partition(" - at `")
    path = re.findall(r"\w+", place.partition("$")[2])
    if named := re.fullmatch(r"Object (missing required|contains unknown) field `(.*)`", problem, re.DOTALL):
        path.append(named[2])
        text = wording.REQUIRED if "missing" in named[1] else wording.UNKNOWN
    else:
        text = _from_msgspec(problem)
    return f"{'.'.join(path)}: {text}" if path else text


def _from_pydantic(problem: Mapping[str, Any]) -> str:
    kind, details = problem["type"], problem.get("ctx", {})
    first = next(iter(details.values()), None)
    if kind in _COMPARISONS:
        return wording.bound(_COMPARISONS[kind], first)
    if kind.endswith(("too_short", "too_long")):
        sign, limit = (">=", details["min_length"]) if "min_length" in details else ("<=", details["max_length"])
        return wording.length(sign, limit, is_text=kind.startswith("string"))
    match kind:
        case "missing":
            return wording.REQUIRED
        case "extra_forbidden":
            return wording.UNKNOWN
        case "string_pattern_mismatch":
            return wording.pattern(details["pattern"])
        case "literal_error" | "enum":
            return f"Choose {details['expected']}."
        case "value_error" | "assertion_error":
            return wording.sentence(str(first))
    return wording.of_type(kind.partition("_")[0]) or wording.sentence(problem["msg"].removeprefix("Input "))


def _from_msgspec(problem: str) -> str:
    if found := re.fullmatch(r"Expected `str` matching regex (['\"])(.*)\1", problem):
        return wording.pattern(found[2].replace("\\\\", "\\"))
    if found := re.fullmatch(r"Expected `(\w+)` of length ([<>]=) (\d+)", problem):
        return wording.length(found[2], int(found[3]), is_text=found[1] == "str")
    if found := re.fullmatch(r"Expected `\w+` ([<>]=?) (\S+)", problem):
        return wording.bound(found[1], found[2])
    if found := re.fullmatch(r"Invalid (?:enum )?value (.*)", problem, re.DOTALL):
        return f"{found[1][:100]} is not one of the choices."
    found = re.match(r"Expected `(\w+)[\w |]*`|Invalid (?:RFC3339 encoded )?(\w+)", problem)
    return (found and wording.of_type((found[1] or found[2]).lower())) or wording.sentence(problem)
