"""A browser's session, and the link that starts one."""

from datetime import datetime, timedelta
from typing import TypeVar
from uuid import UUID

from fastapi import Request, Response

from tiebreak.server import clock
from tiebreak.server.access import credentials
from tiebreak.server.access.callers import SESSION_COOKIE
from tiebreak.server.access.credentials import CredentialKind
from tiebreak.server.access.roles import PEOPLES_ROLES, Principal
from tiebreak.server.context import Server
from tiebreak.server.db.database import Database, Transaction
from tiebreak.server.errors import Forbidden
from tiebreak.server.web.error_pages import RETURN_COOKIE
from tiebreak.server.web.page import BasePage

LINK_LIFETIME = timedelta(hours=24)
SESSION_LIFETIME = timedelta(days=14)

Reply = TypeVar("Reply", bound=Response)


def create_sign_in_link(db: Database, public_url: str, who: Principal, key_id: UUID | None = None) -> str:
    """With `key_id`, the link and its session can do no more than that key, and end with it."""
    if who.role not in PEOPLES_ROLES:
        raise Forbidden(f"A key with the role {who.role} is for programs, and cannot sign a browser in.")
    with db.write() as tx:
        ends = clock.now() + LINK_LIFETIME
        _, token = credentials.issue(tx, who, CredentialKind.SIGN_IN_LINK, who.name, who.role, ends, parent_id=key_id)
    return f"{public_url}/sign-in/{token}"


def start_session(
    server: Server,
    tx: Transaction,
    who: Principal,
    reply: Reply,
    key_id: UUID | None = None,
    ends: datetime | None = None,
) -> Reply:
    ends = ends or clock.now() + SESSION_LIFETIME
    _, session = credentials.issue(tx, who, CredentialKind.SESSION, who.name, who.role, ends, parent_id=key_id)
    reply.delete_cookie(RETURN_COOKIE)
    set_cookie(server, reply, SESSION_COOKIE, session, SESSION_LIFETIME)
    return reply


def set_cookie(server: Server, reply: Response, name: str, value: str, lifetime: timedelta) -> None:
    secure = server.settings.public_url.startswith("https:")
    reply.set_cookie(name, value, int(lifetime.total_seconds()), httponly=True, secure=secure, samesite="lax")
    reply.headers["cache-control"] = "no-store"


def redirect_after_sign_in(request: Request, who: Principal) -> Response:
    """Redirect to the page that the visitor asked for before signing in."""
    page, asked_for = BasePage(request, who), request.cookies.get(RETURN_COOKIE, "")
    return page.redirect(asked_for if asked_for.startswith(page.api("o") + "/") else page.api())
