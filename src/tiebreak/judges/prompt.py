"""What every model judge shares: how its prompt is written, checked and called."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from tiebreak.errors import TiebreakError, did_you_mean
from tiebreak.judges import material
from tiebreak.judges.reading import read_verdict
from tiebreak.llm.completion import Completion, Json
from tiebreak.llm.spec import ModelSpec
from tiebreak.templates import build_manifest, read_manifest
from tiebreak.templates.manifests import write_manifest
from tiebreak.templates.template import Message

if TYPE_CHECKING:
    from tiebreak.llm.chat import ChatModel

T = TypeVar("T")
Texts = Mapping[str, str | None]


class Form:
    """The variables that one kind of judge fills in, and the reply that it asks for."""

    def __init__(self, variables: Sequence[str], needed: Sequence[str], key: str, verdict_schema: Json) -> None:
        self.variables, self.needed, self.key = variables, needed, key
        self.schema = {
            "title": "verdict",
            "type": "object",
            "properties": {"reason": {"type": "string"}, key: verdict_schema},  # in the order they are written
            "required": ["reason", key],
            "additionalProperties": False,
        }

    def manifest(
        self, model: ModelSpec | str | None, instructions: str, worked: Iterable[tuple[Texts, str, Any]]
    ) -> Json:
        """`worked` holds the few-shot examples: what was shown, the reason and the verdict."""
        turns = [("system", instructions), *self._turns(worked)]
        messages = [{"role": role, "content": text.replace("{", "{{").replace("}", "}}")} for role, text in turns]
        messages.append({"role": "user", "content": "\n\n".join(f"{{{name}}}" for name in self.variables)})
        spec = ModelSpec.parse(model) if isinstance(model, str) else model
        return build_manifest(messages, model=spec.settings if spec else None, output_schema=self.schema)

    def with_worked(self, manifest: Json, worked: Iterable[tuple[Texts, str, Any]]) -> Json:
        """Add few-shot examples to any judge's prompt, before its last message."""
        template = read_manifest(manifest)
        if missing := [name for name in self.needed if name not in template.variables]:
            raise TiebreakError(f"This is another kind of judge: its prompt never shows {' or '.join(missing)}.")
        added = (Message(role, text, None) for role, text in self._turns(worked))
        return write_manifest(replace(template, messages=(*template.messages[:-1], *added, template.messages[-1])))

    def _turns(self, worked: Iterable[tuple[Texts, str, Any]]) -> list[tuple[str, str]]:
        turns = []
        for texts, reason, verdict in worked:
            shown = material.sections(texts)
            reply = {"reason": reason or "Judged on the criteria.", self.key: verdict}
            turns.append(("user", "\n\n".join(filter(None, (shown[name] for name in self.variables)))))
            turns.append(("assistant", json.dumps(reply, ensure_ascii=False)))
        return turns


class JudgePrompt:
    def __init__(self, form: Form, manifest: Json, model: "ChatModel") -> None:
        self._form, self._model, self._template = form, model, read_manifest(manifest)
        offered = f"A judge's prompt may use {', '.join(form.variables)}."
        for name in self._template.variables.required:
            if name not in form.variables:
                hint = did_you_mean(name, form.variables)
                raise TiebreakError(f"The judge's prompt has the unknown variable {name!r}.{hint} {offered}")
        if missing := [name for name in form.needed if name not in self._template.variables]:
            raise TiebreakError(f"The judge's prompt never shows {' or '.join(missing)}. {offered}")
        self._schema = self._template.output_schema or form.schema
        if f'"{form.key}"' not in json.dumps(self._schema):
            raise TiebreakError(f'The output schema of the judge\'s prompt needs a "{form.key}" property.')

    async def ask(self, texts: Texts, convert: Callable[[Any], T]) -> tuple[T, str, Completion]:
        """Make one call, and return the verdict, its reason and the call."""
        completion = await self._model.complete(self._template.render(material.sections(texts)), self._schema)
        return *read_verdict(completion, self._form.key, convert, texts.values()), completion


def worked_examples(few_shot: Iterable[Any], kind: type[T]) -> list[T]:
    try:
        return [msgspec.convert(each, kind) for each in few_shot]
    except msgspec.ValidationError as error:
        raise TiebreakError(f"A few-shot example of the judge is not valid: {error}") from None


def numbered(criteria: str | Iterable[str]) -> str:
    listed = [criteria] if isinstance(criteria, str) else list(criteria)
    if not listed or not all(isinstance(each, str) and each.strip() for each in listed):
        raise TiebreakError("A judge's criteria must be a list of sentences, the most important first.")
    return "\n".join(f"{number}. {each.strip()}" for number, each in enumerate(listed, 1))


def context(inputs: Any, reference_outputs: Any) -> dict[str, str | None]:
    """Return the `input` and `reference` texts. An input keeps its keys, which say what each part is."""
    reference = material.as_text(*material.unwrapped(reference_outputs)) if reference_outputs else None
    return {"input": material.as_text(inputs), "reference": reference or None}
