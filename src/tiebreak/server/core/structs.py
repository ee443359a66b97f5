"""Routes whose bodies are the msgspec structs that clients share with the server."""

from typing import Any

from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool

from tiebreak.server.core.bodies import parse_json
from tiebreak.server.core.validation import convert


class StructBody:
    def __init__(self, kind: type) -> None:
        self.kind = kind

    async def __call__(self, request: Request) -> Any:
        data = await request.body()
        return await run_in_threadpool(lambda: convert(parse_json(data), self.kind))


def body_of(kind: type) -> Any:
    """Return the dependency for `Annotated[Kind, body_of(Kind)]`. List it after the caller, who is checked first."""
    return Depends(StructBody(kind))


def documented(kind: type) -> dict[str, Any]:
    return {}
