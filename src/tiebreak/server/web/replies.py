"""Replies for browsers: the security headers, and compression."""

import gzip
import re

from fastapi import Request, Response

SECURITY_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; media-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "x-dns-prefetch-control": "off",
    # Not no-referrer, which would blank the Origin header that the CSRF check reads.
    "referrer-policy": "same-origin",
}

_UNSHOWABLE = re.compile("[\0\ud800-\udfff]")
_WORTH_COMPRESSING = 4096


def is_browsing(request: Request) -> bool:
    return request.method == "GET" and "text/html" in request.headers.get("accept", "")


def reply(request: Request, body: bytes, media_type: str, status: int, cache: str) -> Response:
    headers = SECURITY_HEADERS | {"cache-control": cache, "vary": "accept-encoding, x-region"}
    if len(body) > _WORTH_COMPRESSING and "gzip" in request.headers.get("accept-encoding", ""):
        body, headers["content-encoding"] = gzip.compress(body, compresslevel=1), "gzip"
    return Response(body, status, headers, media_type)


def html_reply(request: Request, html: str, status: int = 200) -> Response:
    return reply(request, _UNSHOWABLE.sub("\ufffd", html).encode(), "text/html", status, "no-store")
