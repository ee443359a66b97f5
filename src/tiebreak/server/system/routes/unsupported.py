"""The parts of LangSmith's API that Tiebreak leaves out, each answered with a refusal that no SDK retries."""

from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

from tiebreak.server.access import Identified
from tiebreak.server.errors import NotSupported
from tiebreak.server.http.router import api_router

router = api_router("unsupported")

# Each path stands for everything below it too.
_LEFT_OUT = {
    "public sharing": [
        "/public",
        "/v2/public",
        "/runs/{id}/share",
        "/v2/runs/{id}/share",
        "/v2/threads/{id}/share",
        "/datasets/{id}/share",
    ],
    "agent and skill hubs": ["/platform/hub"],
    "sandboxes": ["/v2/sandboxes"],
    "hosted agents and deployments": ["/agents", "/fleet", "/v2/deployments", "/sessions/resolutions"],
    "organizations and billing": ["/orgs", "/platform/orgs"],
    "insights reports and issues": ["/sessions/{id}/insights", "/platform/issues", "/workspaces/current/secrets"],
    "resource tags": ["/workspaces/current/tags", "/workspaces/current/tag-keys"],
    "saved views and dashboards": ["/platform/tracing-views", "/v2/sessions/{id}/views", "/sessions/{id}/dashboard"],
    "end-user profiles": ["/platform/sessions/{id}/users", "/v2/runs/users"],
    "uploads of whole experiments; record them with evaluate": ["/datasets/upload-experiment"],
    "the deprecated listGroupRuns; use threads.query": ["/runs/group"],
    "SQL and natural-language queries": ["/v2/sql", "/v2/ai-search"],
}


def _refusal(what: str) -> Callable[..., Coroutine[Any, Any, NoReturn]]:
    async def refuse(who: Identified) -> NoReturn:
        raise NotSupported(what)

    return refuse


for _what, _paths in _LEFT_OUT.items():
    for _path in _paths:
        for _ending in ("", "/{below:path}"):
            router.add_api_route(
                _path + _ending,
                _refusal(_what),
                methods=["GET", "POST", "PUT", "PATCH", "DELETE"],
                response_model=None,
                include_in_schema=False,
            )
