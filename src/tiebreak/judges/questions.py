"""What a judge is asked. Each question is one property of its reply, and becomes one score."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from tiebreak.errors import TiebreakError
from tiebreak.llm.completion import Json

MOST_KEYS = 50
EXPLAINING = ("reason", "reasoning", "comment", "explanation")
"""The properties of a reply that are its comment, not a score."""


class NamedScore(msgspec.Struct, frozen=True):
    key: str
    score: float | None = None
    value: str | None = None
    comment: str | None = None


@dataclass(frozen=True)
class JudgeQuestion:
    key: str
    schema: Json
    """Of the answer."""
    wording: str = ""
    """For a question that the prompt does not spell out itself."""
    is_scale: bool = False
    """The schema's `enum` runs from lowest to highest, and scores from 0 to 1."""
    convert: Callable[[Any], Any] | None = None
    """Reads an answer in place of the schema, or raises ValueError."""

    def read(self, given: Any) -> NamedScore:
        """Raises ValueError, saying what was expected."""
        answer = self.convert(given) if self.convert else self._checked(given)
        if not isinstance(answer, str):
            return NamedScore(self.key, float(answer))
        levels = self.schema["enum"] if self.is_scale else None
        return NamedScore(self.key, levels.index(answer) / (len(levels) - 1) if levels else None, answer)

    def _checked(self, given: Any) -> Any:
        schema, kind = self.schema, self.schema["type"]
        if "enum" in schema and given not in schema["enum"]:
            raise ValueError(f"it must be one of {json.dumps(schema['enum'])[:200]}")
        if type(given) not in ([str] if kind == "string" else [bool] if kind == "boolean" else [int, float]):
            raise ValueError(f"it must be of the type {kind}")
        least, most = schema.get("minimum", -1e100), schema.get("maximum", 1e100)
        if kind in ("number", "integer") and not (least <= given <= most and math.isfinite(given)):
            raise ValueError(f"it must be from {least:g} to {most:g}")
        return given


def yes_no(key: str, instructions: str, yes: str | None, no: str | None) -> JudgeQuestion:
    return JudgeQuestion(key, {"type": "boolean"}, f"{instructions} (true: {yes or 'yes'}; false: {no or 'no'})")


def choice(key: str, instructions: str, options: Mapping[str, str | None]) -> JudgeQuestion:
    answers = "; ".join(json.dumps(name) + (f": {gist}" if gist else "") for name, gist in options.items())
    return JudgeQuestion(key, {"type": "string", "enum": list(options)}, f"{instructions} ({answers})")


def scale(key: str, instructions: str, levels: Sequence[str]) -> JudgeQuestion:
    wording = f"{instructions} ({', '.join(map(json.dumps, levels))}, from lowest to highest)"
    return JudgeQuestion(key, {"type": "string", "enum": list(levels)}, wording, is_scale=True)


def questions_in(schema: Json) -> list[JudgeQuestion]:
    properties = schema["properties"] if type(schema.get("properties")) is dict else {}
    scored = {key: part for key, part in properties.items() if key not in EXPLAINING}
    if not 0 < len(scored) <= MOST_KEYS:
        raise TiebreakError(f"A judge needs an output schema with 1 to {MOST_KEYS} properties, one for each score.")
    for key, part in scored.items():
        if not isinstance(part, dict) or part.get("type") not in ("boolean", "number", "integer", "string"):
            raise TiebreakError(f"The property {key[:100]!r} must have the type boolean, number, integer or string.")
        bounds = [part.get("minimum", 0), part.get("maximum", 0)]
        if not 0 < len(key) <= 400 or type(part.get("enum", [])) is not list or {*map(type, bounds)} - {int, float}:
            raise TiebreakError(f"The property {key[:100]!r} needs a short name, numbers as bounds and a list as enum.")
    return [JudgeQuestion(key, part) for key, part in scored.items()]


def reply_schema(questions: Sequence[JudgeQuestion]) -> Json:
    """The reason comes first, as a model writes the properties in order."""
    if any(each.key == "reason" for each in questions):
        raise TiebreakError('No question can be named "reason", which is where the model explains itself.')
    properties = {"reason": {"type": "string"}} | {each.key: each.schema for each in questions}
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def instructions_for(questions: Iterable[JudgeQuestion]) -> str:
    opening = 'Reply with one JSON object. Give "reason" first, in a few sentences of your own. Then answer each of:'
    return "\n".join([opening, *(f"- {json.dumps(each.key)}: {each.wording}" for each in questions)])
