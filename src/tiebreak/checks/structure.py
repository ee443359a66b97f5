"""Checks on an answer as a value."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import msgspec

from tiebreak.checks.answers import answer, chosen, present, reference, short
from tiebreak.checks.factory import CannotCheck, Failed, Test, ready_made
from tiebreak.errors import TiebreakError
from tiebreak.judges.inputs import plain
from tiebreak.messages import last_reply, tool_steps

_NOT_IN_SCHEMA = (
    "The schema refers to {!r}, which is not in it. Schemas are never fetched: put the definition in $defs."
)


@ready_made
def valid_json(*, key: str | None = None, name: str | None = None) -> Test:
    """Pass when the answer is JSON text, with nothing around it, or is already a structure."""

    def test(outputs: Any) -> str:
        _as_json(answer(outputs, key))
        return "The answer is valid JSON."

    return test


@ready_made
def json_schema(schema: dict[str, Any], *, key: str | None = None, name: str | None = None) -> Test:
    """Pass when the answer, parsed first if it is text, fits the schema."""
    import jsonschema
    from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]
    from referencing import Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    dialect = {"$schema": str(schema.get("$schema"))}  # it has not been checked yet
    draft = jsonschema.validators.validator_for(dialect, default=jsonschema.Draft202012Validator)
    try:
        draft.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise TiebreakError(f"The JSON Schema is not valid at {error.json_path}: {error.message}") from None
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    for missing in unresolved_refs(root, REGISTRY.resolver_with_root(root)):
        raise CannotCheck(_NOT_IN_SCHEMA.format(missing))
    # Given a registry, here that of the drafts themselves, the validator never fetches a remote $ref.
    validator = draft(schema, registry=REGISTRY, format_checker=draft.FORMAT_CHECKER)
    about_text = schema.get("type") == "string" or "enum" in schema

    def test(outputs: Any) -> str:
        describes_outputs = (
            key is None and isinstance(outputs, Mapping) and outputs.keys() & schema.get("properties", ())
        )
        value = outputs if describes_outputs else answer(outputs, key)
        try:
            error = jsonschema.exceptions.best_match(validator.iter_errors(value if about_text else _as_json(value)))
        except Unresolvable as missing:
            raise CannotCheck(_NOT_IN_SCHEMA.format(missing.ref)) from None
        if error:
            raise Failed(f"At {error.json_path}: {error.message[:300]}")
        return "The answer fits the schema."

    return test


@ready_made
def exact_match(
    *, ignore_case: bool = False, key: str | None = None, reference_key: str | None = None, name: str | None = None
) -> Test:
    """Pass when the answer equals the example's reference output, apart from white space around text."""

    def comparable(value: Any) -> Any:
        if isinstance(value, str):
            return value.strip().casefold() if ignore_case else value.strip()
        if isinstance(value, dict):
            return {field: comparable(inner) for field, inner in value.items()}
        if isinstance(value, list | tuple):
            return [comparable(inner) for inner in value]
        return (value,) if isinstance(value, bool) else value  # to Python, True is 1

    def test(outputs: Any, reference_outputs: Any) -> str:
        known, field = reference_outputs or {}, key
        if key is None and len(known) == 1 and isinstance(outputs, Mapping) and known.keys() <= outputs.keys():
            [field] = known
        known_field = reference_key or (key if len(known) > 1 else None)
        expected, given = reference(known, known_field), answer(outputs, field)
        if expected == given == "":  # replies that only call tools are not all equal
            expected, given = _calls(chosen(known, known_field)), _calls(chosen(outputs, field))
        if comparable(_plain(given)) != comparable(expected):
            raise Failed(f"Expected {short(expected)}, but the answer is {short(given)}.")
        return "The answer equals the reference."

    return test


def unresolved_refs(resource: Any, resolver: Any) -> Iterator[str]:
    """Yield each `$ref` that leads nowhere. The arguments are those of the `referencing` library."""
    from referencing.exceptions import Unresolvable

    if isinstance(resource.contents, dict) and (reference := resource.contents.get("$ref")):
        try:
            resolver.lookup(reference)
        except (Unresolvable, TypeError, ValueError):  # the last two for a path into a number or a list
            yield reference
    for inner in resource.subresources():
        yield from unresolved_refs(inner, resolver.in_subresource(inner))


def _calls(value: Any) -> list[Any]:
    reply = last_reply(value)
    return [[step.name, step.arguments] for step in tool_steps([reply] if reply else [])]


def _as_json(value: Any) -> Any:
    try:
        return json.loads(value, parse_constant=_refuse) if isinstance(value, str) else _plain(present(value))
    except (ValueError, RecursionError) as error:
        raise Failed(f"The answer is not JSON ({error}): {short(value)}") from None


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"JSON has no {constant}")


def _plain(value: Any) -> Any:
    return msgspec.to_builtins(value, enc_hook=plain)
