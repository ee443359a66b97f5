"""Checking examples against a dataset's JSON Schemas. A `$ref` is never fetched. Slow to import."""

from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import extend, validator_for
from referencing import Registry, Resource
from referencing.exceptions import NoSuchResource
from referencing.jsonschema import DRAFT202012

from tiebreak.checks.structure import unresolved_refs
from tiebreak.server import regexes
from tiebreak.server.errors import Invalid

_LONGEST_MESSAGE = 300
_PATTERN_SECONDS = 1


# The prebuilt types, which a schema may name by `$ref`: OpenAI's chat formats.
_TEXT = {"type": "string"}

_TOOL_CALL = {
    "type": "object",
    "required": ["function"],
    "properties": {
        "id": {"type": ["string", "null"]},
        "type": {"const": "function"},
        "function": {
            "type": "object",
            "required": ["name", "arguments"],
            "properties": {"name": _TEXT, "arguments": _TEXT},
        },
    },
}

_MESSAGE = {
    "type": "object",
    "required": ["role"],
    "properties": {
        "role": {"enum": ["system", "developer", "user", "assistant", "tool", "function"]},
        "content": {
            "type": ["string", "array", "null"],
            "items": {"type": "object", "required": ["type"], "properties": {"type": _TEXT}},
        },
        "name": {"type": ["string", "null"]},
        "tool_call_id": _TEXT,
        "tool_calls": {"type": ["array", "null"], "items": _TOOL_CALL},
    },
    "if": {"properties": {"role": {"const": "assistant"}}},  # which may only call tools
    "else": {"required": ["content"]},
}

_TOOL = {
    "type": "object",
    "required": ["type"],
    "properties": {
        "type": _TEXT,
        "function": {
            "type": "object",
            "required": ["name"],
            "properties": {
                "name": _TEXT,
                "description": {"type": ["string", "null"]},
                "parameters": {"type": "object"},
                "strict": {"type": ["boolean", "null"]},
            },
        },
    },
    "if": {"properties": {"type": {"const": "function"}}},  # a provider's built-in tool has only a type
    "then": {"required": ["function"]},
}


def _retrieve(url: str) -> Resource[Any]:
    """Recognise a prebuilt type by its path, since each LangSmith region and installation has its own host."""
    _, found, name = url.rpartition("/public/schemas/v1/")
    if found and (schema := {"message.json": _MESSAGE, "tooldef.json": _TOOL}.get(name)):
        return DRAFT202012.create_resource(schema)
    raise NoSuchResource(url)


_REGISTRY: Registry[Any] = Registry(retrieve=_retrieve)  # type: ignore[call-arg]


class ExampleSchema:
    def __init__(self, section: str, definition: dict[str, Any]) -> None:
        """Raise `Invalid` unless the definition, which describes `inputs` or `outputs`, can be applied."""
        self._section, definition = section, deepcopy(definition)
        try:
            kind = validator_for(definition, default=Draft202012Validator)
            kind.check_schema(definition)
            root = Resource.from_contents(definition, default_specification=DRAFT202012)
            missing = next(unresolved_refs(root, _REGISTRY.resolver_with_root(root)), None)
        except SchemaError as error:
            raise Invalid(f"The {section} schema is not valid at {error.json_path}: {_short(error.message)}") from error
        except Exception as error:  # the library trusts a few keywords before it has checked them
            raise Invalid(f"The {section} schema cannot be read: {_short(repr(error))}") from error
        if missing:
            raise Invalid(
                f"The {section} schema refers to {missing!r}, which is neither in it nor a prebuilt type. "
                "Schemas are never fetched: copy the definition into $defs."
            )
        used = {keyword for each in _subschemas(root) for keyword in each}
        if {"patternProperties", "unevaluatedProperties"} <= used:  # the library would match those with no time limit
            raise Invalid(f"The {section} schema cannot use both patternProperties and unevaluatedProperties.")
        for each in list(_subschemas(root)):
            each.pop("$schema", None)  # where it meets one, the library goes back to its own validator
        self._validator = _with_time_limits(kind)(definition, registry=_REGISTRY)

    def problem(self, value: dict[str, Any]) -> str | None:
        try:
            error = best_match(self._validator.iter_errors(value))
        except TimeoutError:
            return f"a pattern in the {self._section} schema took more than {_PATTERN_SECONDS} s. Simplify it."
        except Exception as failure:  # such as a schema that refers only to itself
            return f"the {self._section} schema cannot be applied: {_short(repr(failure))}"
        if error is None:
            return None
        return f"{self._section}{error.json_path[1:]} does not match the dataset's schema: {_short(error.message)}."


@cache
def _with_time_limits(kind: Any) -> Any:
    """The library matches with `re`, which a pattern that backtracks can keep busy for hours, in the write lock."""

    def matches(pattern: str, text: str) -> bool:
        return regexes.is_found(pattern, text, _PATTERN_SECONDS)

    def pattern(validator: Any, wanted: str, value: Any, schema: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not matches(wanted, value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    def pattern_properties(validator: Any, shapes: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        for wanted, shape in shapes.items() if isinstance(value, dict) else ():
            named = {name: shape for name in value if matches(wanted, name)}
            yield from kind.VALIDATORS["properties"](validator, named, value, schema)

    def additional_properties(validator: Any, shape: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        patterns, names = schema.get("patternProperties", ()), value if isinstance(value, dict) else ()
        known = {*schema.get("properties", ()), *(name for name in names if any(matches(p, name) for p in patterns))}
        yield from kind.VALIDATORS["additionalProperties"](validator, shape, value, {"properties": known})

    limited = {"pattern": pattern, "patternProperties": pattern_properties}
    return extend(kind, limited | {"additionalProperties": additional_properties})  # type: ignore[no-untyped-call]


def _subschemas(resource: Resource[Any]) -> Iterator[dict[str, Any]]:
    if isinstance(resource.contents, dict):
        yield resource.contents
    for inner in resource.subresources():
        yield from _subschemas(inner)


def _short(message: str) -> str:
    """Cut the middle: the library quotes the whole value first and the reason last."""
    half = _LONGEST_MESSAGE // 2
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:half]} … {message[-half:]}"
