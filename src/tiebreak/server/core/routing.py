"""Finds a request's route by its path's first segment, where FastAPI would try several hundred routes in turn."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.routing import APIRoute
from starlette.routing import BaseRoute, compile_path
from starlette.types import Receive, Scope, Send

_FOR_MATCHING = ("path_regex", "path_format", "param_convertors")


class LateRoute(APIRoute):
    """Built when first used. Building them all is a third of a start, which each command on a local store pays."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        self.path, self.endpoint, self._options = path, endpoint, options

    def __getattr__(self, name: str) -> Any:
        if name in _FOR_MATCHING:
            vars(self).update(zip(_FOR_MATCHING, compile_path(self.path), strict=True))
        elif "_options" in vars(self) and "app" not in vars(self):
            built = object.__new__(type(self))  # aside, so that no other thread sees half a route
            APIRoute.__init__(built, self.path, self.endpoint, **self._options)
            vars(self).update(vars(built))
        return object.__getattribute__(self, name)


def install(app: FastAPI, routers: Iterable[APIRouter]) -> None:
    """Where two routes fit a path, the earlier wins."""
    by_segment: dict[str, APIRouter] = defaultdict(lambda: APIRouter(redirect_slashes=False))
    for router in routers:
        app.router.routes += router.routes
        for route in router.routes:
            by_segment[_segment_of(route)].routes.append(route)
    try_every_route = app.router.middleware_stack

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        router = by_segment.get(scope["path"][1:].partition("/")[0]) if scope["type"] == "http" else None
        await (router or try_every_route)(scope, receive, send)

    app.router.middleware_stack = dispatch


def _segment_of(route: BaseRoute) -> str:
    segment: str = vars(route)["path"].split("/")[1]
    assert "{" not in segment, f"{route} must begin with a fixed segment"
    return segment
