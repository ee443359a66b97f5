"""Turns a judge or a decision evaluator into one prompt, and the model's reply into a score for each key."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from tiebreak.errors import TiebreakError, did_you_mean
from tiebreak.judges import material
from tiebreak.judges.reading import UnreadableReply, read_verdict
from tiebreak.llm.completion import Completion, Json
from tiebreak.messages import text_of
from tiebreak.server.evaluators import starters
from tiebreak.server.evaluators.definitions import MOST_KEYS, Decision, Judge, Question
from tiebreak.server.evaluators.results import Score, Unscorable
from tiebreak.server.evaluators.subjects import ROOTS, Subject, root_of
from tiebreak.templates import build_manifest, read_manifest
from tiebreak.templates.template import Placeholder, Template
from tiebreak.templates.text import TemplateError, Verbatim

_EXPLAINING = ("reason", "reasoning", "comment", "explanation")
_LONGEST_IN_EXAMPLE = 4000
_MAY_BE_ABSENT = ("reference", "example", "error", "metadata")

Answer = tuple[float | None, str | None]


class Correction(NamedTuple):
    subject: Subject
    score: Score


class Asked(NamedTuple):
    messages: list[Json]
    texts: list[str | None]
    """The material, which a verdict must not be copied from."""
    recorded: list[Json]
    """The messages without the corrections, which quote other users' runs and would outlive their erasure."""


class Questionnaire:
    """Building one raises `TiebreakError` for whatever is wrong with the definition."""

    def __init__(self, definition: Judge | Decision, from_hub: Template | None = None) -> None:
        self.template = from_hub or _own_template(definition)
        self._readers: dict[str, Callable[[Any], Answer]]
        if isinstance(definition, Decision):
            self.schema = _schema_of(definition.questions)
            self._readers = {key: partial(_answer_to, each) for key, each in definition.questions.items()}
            self._instructions = [_instructions_for(definition.questions)]
        else:
            self.schema = {"title": "verdict"} | (definition.output_schema or self.template.output_schema or {})
            self._readers = {key: partial(_answer_in, part) for key, part in _scored_properties(self.schema).items()}
            self._instructions = []
        variables = self.template.variables
        mapped = definition.variable_mapping
        self._paths = {name: mapped.get(name, name) for name in variables if name in (*mapped, *variables.required)}
        if not self._paths:
            raise TiebreakError("The prompt shows the model nothing. Put {{input}} and {{output}} in it.")
        for name, path in self._paths.items():
            if root_of(path) not in ROOTS:
                raise TiebreakError(
                    f"The variable {name!r} leads nowhere.{did_you_mean(root_of(path), ROOTS)} In variable_mapping, "
                    f"give it a path such as input.question. Paths start at: {', '.join(ROOTS)}."
                )

    @property
    def keys(self) -> list[str]:
        return list(self._readers)

    @property
    def needs_steps(self) -> bool:
        return any(root_of(path) == "trajectory" or "child_runs" in path for path in self._paths.values())

    def ask(self, subject: Subject, corrections: Sequence[Correction] = ()) -> Asked:
        values = self._values(subject)
        texts = _texts(values)
        shown: dict[str, Any] = {name: _shown(name, value, texts) for name, value in values.items()}
        shown |= {
            each.name: values.get(each.name) or [] for each in self.template.messages if type(each) is Placeholder
        }
        try:
            messages = self.template.render(shown)
        except TemplateError as error:
            raise Unscorable(str(error)) from None
        others = (each for each in corrections if each.subject.run.id != subject.run.id)
        worked, system = [*filter(None, map(self._worked, others))], [*self._instructions, material.EXPLANATION]
        if messages and messages[0]["role"] == "system":  # many chat templates allow one system message only
            system.insert(0, text_of(messages.pop(0)["content"]))
        sent, recorded = (
            [{"role": "system", "content": "\n\n".join([*system, *examples])}, *messages]
            for examples in (worked, ["(A corrected example, which is not recorded.)"] * len(worked))
        )
        return Asked(sent, list(texts.values()), recorded)

    def read(self, completion: Completion, asked: Asked) -> list[Score]:
        """Raises `UnreadableReply` unless every question was answered."""
        scores = []
        for key, reader in self._readers.items():
            answer, reason = read_verdict(completion, key, reader, asked.texts)
            scores.append(Score(key, *answer, reason or self._explanation(completion)))
        return scores

    def _explanation(self, completion: Completion) -> str | None:
        name = next((name for name in _EXPLAINING if name in self.schema["properties"]), None)
        try:
            return name and read_verdict(completion, name, str, ())[0]
        except UnreadableReply:
            return None

    def _values(self, subject: Subject) -> dict[str, Any]:
        return {name: _follow(subject, path) for name, path in self._paths.items()}

    def _worked(self, correction: Correction) -> str | None:
        key, score, value, comment = correction.score
        try:
            texts = _texts(self._values(correction.subject))
        except Unscorable:
            return None
        parts = {name: text and text[:_LONGEST_IN_EXAMPLE] for name, text in texts.items()} | {"why": comment}
        sections = material.sections({f"earlier_{name}": text for name, text in parts.items()})
        verdict = json.dumps(value if score is None else score)
        heading = f"In this earlier case, a person decided that {json.dumps(key)} is {verdict}. Judge like cases alike."
        return "\n".join([heading, *filter(None, sections.values())])


def _own_template(definition: Judge | Decision) -> Template:
    if not definition.prompt:
        role, content = starters.showing("input", "reference", "output")
        return read_manifest(build_manifest([{"role": role, "content": content}], "mustache"))
    messages = [{"role": role, "content": content} for role, content in definition.prompt]
    return read_manifest(build_manifest(messages, definition.template_format))


def _follow(subject: Subject, path: str) -> Any:
    value = subject.root(root := root_of(path))
    for step in path.split(".")[1:]:
        try:
            value = _step(value, step)
        except KeyError:
            if root in _MAY_BE_ABSENT or subject.run.error:
                return None
            raise Unscorable(f"The run has nothing at {path}.") from None
    return value


def _step(value: Any, step: str) -> Any:
    try:
        return value[int(step)] if isinstance(value, list) else value[step]
    except (IndexError, TypeError, ValueError):
        raise KeyError(step) from None


def _texts(values: Mapping[str, Any]) -> dict[str, str | None]:
    return {name: None if value is None else material.as_text(value) for name, value in values.items()}


def _shown(name: str, value: Any, texts: Mapping[str, str | None]) -> "_Section | str":
    return "" if value is None else _Section(name, value, texts)


class _Section(Verbatim, Mapping[str, Any]):
    """Prints between tags that no text can close, and so does any part of it, as in `{{output.answer}}`."""

    def __init__(self, name: str, value: Any, texts: Mapping[str, str | None]) -> None:
        self._name, self._value, self._texts = name, value, texts

    def __str__(self) -> str:
        return material.sections({**self._texts, self._name: material.as_text(self._value)})[self._name]

    def __getitem__(self, step: str) -> "_Section | str":
        return _shown(f"{self._name}.{step}", _step(self._value, step), self._texts)

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 1


def _scored_properties(schema: Json) -> dict[str, Json]:
    properties = schema.get("properties")
    scored = (
        {key: part for key, part in properties.items() if key not in _EXPLAINING} if type(properties) is dict else {}
    )
    if not 0 < len(scored) <= MOST_KEYS:
        raise TiebreakError(f"A judge needs an output schema with 1 to {MOST_KEYS} properties, one for each score.")
    for key, part in scored.items():
        if not isinstance(part, dict) or part.get("type") not in ("boolean", "number", "integer", "string"):
            raise TiebreakError(f"The property {key[:100]!r} must have the type boolean, number, integer or string.")
        bounds = [part.get("minimum", 0), part.get("maximum", 0)]
        if not 0 < len(key) <= 400 or type(part.get("enum", [])) is not list or {*map(type, bounds)} - {int, float}:
            raise TiebreakError(f"The property {key[:100]!r} needs a short name, numbers as bounds and a list as enum.")
    return scored


def _answer_in(part: Json, given: Any) -> Answer:
    if "enum" in part and given not in part["enum"]:
        raise ValueError(f"it must be one of {json.dumps(part['enum'])[:200]}")
    if part["type"] == "string" and isinstance(given, str):
        return None, given
    if part["type"] == "boolean" and isinstance(given, bool):
        return float(given), None
    if part["type"] in ("number", "integer") and type(given) in (int, float):
        least, most = part.get("minimum", -1e100), part.get("maximum", 1e100)
        if least <= given <= most and math.isfinite(given):
            return float(given), None
        raise ValueError(f"it must be from {least:g} to {most:g}")
    raise ValueError(f"it must be of the type {part['type']}")


def _part_for(question: Question) -> Json:
    if question.type == "yes_no":
        return {"type": "boolean"}
    return {"type": "string", "enum": list(question.levels if question.type == "score" else question.options)}


def _schema_of(questions: Mapping[str, Question]) -> Json:
    if "reason" in questions:
        raise TiebreakError('No question can be named "reason", which is where the model explains itself.')
    properties = {"reason": {"type": "string"}} | {key: _part_for(each) for key, each in questions.items()}
    closed = {"required": list(properties), "additionalProperties": False}
    return {"title": "answers", "type": "object", "properties": properties} | closed


def _answer_to(question: Question, given: Any) -> Answer:
    score, value = _answer_in(_part_for(question), given)
    return (question.levels.index(given) / (len(question.levels) - 1) if question.type == "score" else score), value


def _instructions_for(questions: Mapping[str, Question]) -> str:
    lines = ['Reply with one JSON object. Give "reason" first, in a few sentences of your own. Then answer each of:']
    for key, question in questions.items():
        answers = {
            "yes_no": f"true: {question.yes or 'yes'}; false: {question.no or 'no'}",
            "choice": "; ".join(
                json.dumps(name) + (f": {gist}" if gist else "") for name, gist in question.options.items()
            ),
            "score": f"{', '.join(map(json.dumps, question.levels))}, from lowest to highest",
        }
        lines.append(f"- {json.dumps(key)}: {question.instructions} ({answers[question.type]})")
    return "\n".join(lines)
