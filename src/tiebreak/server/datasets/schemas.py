"""Checking examples against a dataset's JSON Schemas. A `$ref` is never fetched. Slow to import."""

from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import NoSuchResource, Unresolvable
from referencing.jsonschema import DRAFT202012

from tiebreak.server.core.errors import Invalid
from tiebreak.server.datasets.prebuilt_types import prebuilt_type

_LONGEST_MESSAGE = 300


def _retrieve(url: str) -> Resource[Any]:
    if schema := prebuilt_type(url):
        return DRAFT202012.create_resource(schema)
    raise NoSuchResource(url)


_REGISTRY: Registry[Any] = Registry(retrieve=_retrieve)  # type: ignore[call-arg]


class Schema:
    def __init__(self, section: str, definition: dict[str, Any]) -> None:
        """Raise `Invalid` unless the definition, which describes `inputs` or `outputs`, can be applied."""
        self._section = section
        try:
            kind = validator_for(definition, default=Draft202012Validator)
            kind.check_schema(definition)
            root = Resource.from_contents(definition, default_specification=DRAFT202012)
            missing = next(_unresolved(root, _REGISTRY.resolver_with_root(root)), None)
        except SchemaError as error:
            raise Invalid(f"The {section} schema is not valid at {error.json_path}: {_short(error.message)}") from error
        except Exception as error:  # the library trusts a few keywords before it has checked them
            raise Invalid(f"The {section} schema cannot be read: {_short(repr(error))}") from error
        if missing:
            raise Invalid(
                f"The {section} schema refers to {missing!r}, which is neither in it nor a prebuilt type. "
                "Schemas are never fetched: copy the definition into $defs."
            )
        self._validator = kind(definition, registry=_REGISTRY)

    def problem(self, value: dict[str, Any]) -> str | None:
        try:
            error = best_match(self._validator.iter_errors(value))
        except Exception as failure:  # such as a schema that refers only to itself
            return f"the {self._section} schema cannot be applied: {_short(repr(failure))}"
        if error is None:
            return None
        return f"{self._section}{error.json_path[1:]} does not match the dataset's schema: {_short(error.message)}."


def _unresolved(resource: Resource[Any], resolver: Any) -> Iterator[str]:
    if isinstance(resource.contents, dict) and (reference := resource.contents.get("$ref")):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            yield reference
    for inner in resource.subresources():
        yield from _unresolved(inner, resolver.in_subresource(inner))


def _short(message: str) -> str:
    """Cut the middle: the library quotes the whole value first and the reason last."""
    half = _LONGEST_MESSAGE // 2
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:half]} … {message[-half:]}"
