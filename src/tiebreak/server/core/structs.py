"""Routes whose bodies are the msgspec structs that clients share with the server."""

from typing import Any, TypeVar

import msgspec
from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool

from tiebreak.server.core.bodies import parse_json
from tiebreak.server.core.validation import convert

Body = TypeVar("Body")


def body_of(kind: type[Body]) -> Any:
    """Return the dependency for `Annotated[Kind, body_of(Kind)]`. List it after the caller, who is checked first."""

    def decode(data: bytes) -> Body:
        return convert(parse_json(data), kind)

    async def read(request: Request) -> Body:
        return await run_in_threadpool(decode, await request.body())

    return Depends(read)


def documented(kind: type) -> dict[str, Any]:
    """Return the `openapi_extra` that describes such a body."""
    (root,), parts = msgspec.json.schema_components([kind], ref_template="{name}")

    def inline(schema: Any) -> Any:
        if isinstance(schema, dict):
            own = {key: inline(value) for key, value in schema.items() if key != "$ref"}
            return inline(parts[schema["$ref"]]) | own if "$ref" in schema else own
        return [inline(each) for each in schema] if isinstance(schema, list) else schema

    return {"requestBody": {"required": True, "content": {"application/json": {"schema": inline(root)}}}}
