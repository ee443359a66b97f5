"""The OpenAPI document. FastAPI describes parameters and pydantic bodies, and msgspec the rest."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import msgspec
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute

from tiebreak.server.http.router import JsonReply, Refusal, StructBody


def describe(routes: Sequence[APIRoute]) -> dict[str, Any]:
    document = get_openapi(title="Tiebreak", version=version("tiebreak"), routes=routes)
    wanted: list[tuple[dict[str, Any], Any]] = []

    def json_of(*kinds: Any) -> dict[str, Any]:
        """Return a content object whose schemas are filled in below, all at once so that they share components."""
        schemas: list[dict[str, Any]] = [{} for _ in kinds]
        wanted.extend(zip(schemas, kinds, strict=True))
        return {"application/json": {"schema": schemas[0] if len(kinds) == 1 else {"anyOf": schemas}}}

    refusal = {"description": "Why the request was not carried out.", "content": json_of(Refusal)}
    for route in routes:
        for method in route.methods or () if route.include_in_schema else ():
            operation = document["paths"][route.path_format][method.lower()]
            replies = operation["responses"]
            replies.pop("422", None)  # FastAPI's own shape, which we never send
            replies |= {"4XX": refusal, "5XX": refusal} | replies
            if kinds := list(_reply_types(route)):
                success = replies[str(route.status_code or 200)]
                success["content"] = success.get("content", {}) | json_of(*kinds)
            for dependency in route.dependant.dependencies:
                if isinstance(dependency.call, StructBody):
                    operation["requestBody"] = {"required": True, "content": json_of(dependency.call.kind)}

    schemas, components = msgspec.json.schema_components(
        [kind for _, kind in wanted], ref_template="#/components/schemas/{name}"
    )
    for (place, _), schema in zip(wanted, schemas, strict=True):
        place |= schema
    known = document["components"]["schemas"]
    assert known.keys().isdisjoint(components), f"Two schemas share a name: {known.keys() & components.keys()}"
    del known["HTTPValidationError"], known["ValidationError"]
    for component in components.values():
        for field in component.get("properties", {}).values():
            field.pop("default", None)  # generators would promise the field, which a reply may leave out
    known |= components
    _open_free_form_objects(document)
    document["components"]["securitySchemes"] = {"key": {"type": "apiKey", "in": "header", "name": "x-api-key"}}
    return document | {"security": [{"key": []}]}


def _open_free_form_objects(part: Any) -> None:
    """Generators read a bare `{"type": "object"}` as one that is always empty."""
    if isinstance(part, dict) and part.get("type") == "object" and "properties" not in part:
        part.setdefault("additionalProperties", True)
    for each in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        _open_free_form_objects(each)


def _reply_types(route: APIRoute) -> Iterator[Any]:
    for reply in _alternatives(get_type_hints(route.endpoint, include_extras=True)["return"]):
        if get_origin(reply) is JsonReply:
            yield from _alternatives(get_args(reply)[0])


def _alternatives(kind: Any) -> tuple[Any, ...]:
    """msgspec describes no union of several records, as it could not decode one."""
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
