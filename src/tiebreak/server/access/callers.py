"""Identifies a request's caller. Every route declares one of these, or `PUBLIC`."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool

from tiebreak.server.access import credentials
from tiebreak.server.access.credentials import Credential, Kind
from tiebreak.server.access.roles import Permission, Principal
from tiebreak.server.core import changes
from tiebreak.server.core.context import Server, server_of
from tiebreak.server.core.errors import Forbidden, Unauthenticated

SESSION_COOKIE = "tiebreak_session"


class _KnownCredentials:
    """Keeps the database out of every request after a credential's first."""

    def __init__(self, server: Server) -> None:
        self._db = server.db
        self._by_secret: dict[str, Credential] = {}
        changes.subscribe(server.db, credentials.REVOKED, self._forget)

    def _forget(self) -> None:
        self._by_secret = {}  # a look-up under way fills the old dictionary, not this one

    def _load(self, secret: str) -> Credential | None:
        with self._db.read() as conn:
            return credentials.find(conn, secret)

    async def find(self, secret: str) -> Credential | None:
        known = self._by_secret
        if secret not in known and (found := await run_in_threadpool(self._load, secret)):
            known[secret] = found
        return known.get(secret)


async def identify(request: Request) -> Principal:
    headers = request.headers
    key = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ").strip()
    secret = key or request.cookies.get(SESSION_COOKIE)
    if not secret:
        raise Unauthenticated("Send an API key in the x-api-key header, or sign in.")
    credential = await server_of(request).service(_KnownCredentials).find(secret)
    if credential is None or credential.kind not in ((Kind.API_KEY, Kind.LOCAL_KEY) if key else (Kind.SESSION,)):
        raise Unauthenticated("This API key is not known to this server." if key else "Please sign in again.")
    if credential.expired:
        raise Unauthenticated("This API key has expired." if key else "Please sign in again.")
    if not key and request.method not in ("GET", "HEAD") and not _from_our_own_page(request):
        raise Forbidden("A signed-in browser may change things only from this server's own pages.")
    if headers.get("x-tenant-id", "").lower() not in ("", str(credential.principal.workspace_id)):
        raise Forbidden("This API key belongs to another workspace than X-Tenant-Id (LANGSMITH_WORKSPACE_ID) names.")
    return credential.principal


def _from_our_own_page(request: Request) -> bool:
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    # Browsers leave that header out over plain HTTP to other machines.
    return request.headers.get("origin", "").partition("://")[2] == request.headers.get("host")


@dataclass(frozen=True)
class Needs:
    permission: Permission

    async def __call__(self, request: Request) -> Principal:
        who = await identify(request)
        who.require(self.permission)
        return who


async def anyone() -> None:
    """Marks a route as deliberately open: it is harmless, or checks a signed link itself."""


PUBLIC = [Depends(anyone)]
"""Pass as a route's `dependencies`."""

Identified = Annotated[Principal, Depends(Needs(Permission.IDENTIFY))]
Reader = Annotated[Principal, Depends(Needs(Permission.READ))]
PromptPuller = Annotated[Principal, Depends(Needs(Permission.PULL_PROMPTS))]
TraceWriter = Annotated[Principal, Depends(Needs(Permission.WRITE_TRACES))]
FeedbackWriter = Annotated[Principal, Depends(Needs(Permission.WRITE_FEEDBACK))]
Reviewer = Annotated[Principal, Depends(Needs(Permission.REVIEW))]
Editor = Annotated[Principal, Depends(Needs(Permission.EDIT))]
Owner = Annotated[Principal, Depends(Needs(Permission.ADMINISTER))]
