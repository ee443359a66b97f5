"""Finds a request's route by its path's first segment, where one router would try several hundred routes in turn."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from fastapi import APIRouter
from fastapi.routing import APIRoute
from starlette.routing import Router
from starlette.types import Receive, Scope, Send

from tiebreak.server.core.openapi import describe


class Routes:
    """An ASGI application made of one ordinary router for each segment. Where two routes fit, the earlier wins."""

    def __init__(self, routers: Iterable[APIRouter]) -> None:
        self.all = [route for router in routers for route in router.routes if isinstance(route, APIRoute)]
        by_segment = defaultdict(list)
        for route in self.all:
            assert "{" not in _first_segment(route.path), f"{route} must begin with a fixed segment"
            by_segment[_first_segment(route.path)].append(route)
        self._routers = {name: APIRouter(routes=[*own], redirect_slashes=False) for name, own in by_segment.items()}
        self._not_found = Router()

    @cached_property
    def openapi(self) -> dict[str, Any]:
        return describe(self.all)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._routers.get(_first_segment(scope["path"]), self._not_found)(scope, receive, send)


def _first_segment(path: str) -> str:
    return path[1:].partition("/")[0]
