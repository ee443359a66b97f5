"""Finds a request's route by its path's first segment, where FastAPI would try several hundred routes in turn."""

from collections import defaultdict
from collections.abc import Iterable

from fastapi import APIRouter, FastAPI
from starlette.routing import BaseRoute
from starlette.types import Receive, Scope, Send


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
