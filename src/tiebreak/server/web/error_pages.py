"""Failures as pages, for people."""

import re
from urllib.parse import quote

from fastapi import Request, Response

from tiebreak.server.web.page import BasePage
from tiebreak.server.web.replies import is_browsing

RETURN_COOKIE = "tiebreak_return"
"""The page that a signed-out visitor asked for. The sign-in link comes from a terminal, so it cannot carry that."""

_PARAMETER = re.compile(r"^(?:query|path)\.(\w+)[\w.]*: ", re.MULTILINE)
_TITLES = {
    401: "Sign in to continue",
    403: "You cannot open this page",
    404: "Not found",
    500: "Something went wrong",
    503: "Try again shortly",
}


def wants_page(request: Request) -> bool:
    return is_browsing(request) or request.scope["path"].startswith("/o/")


def error_page(request: Request, status: int, detail: str) -> Response:
    # The sidebar reads the database, which may be what failed.
    page = BasePage(request, getattr(request.state, "visitor", None) if status < 500 else None)
    template = "web/signed_out.html" if status == 401 else "web/error.html"
    shown = _PARAMETER.sub(
        lambda found: f"\u201c{found[1].replace('_', ' ').capitalize()}\u201d in the address: ", detail
    )
    reply = page.render(template, status, title=_TITLES.get(status, "That did not work"), detail=shown)
    if status == 422:  # for a filter bar, which knows the field's label
        reply.headers["x-refusal"] = quote(detail[:300], errors="replace")
    if status == 401 and request.scope["path"].startswith("/o/") and not page.region:
        reply.set_cookie(RETURN_COOKIE, page.here(), max_age=3600, httponly=True)
    return reply
