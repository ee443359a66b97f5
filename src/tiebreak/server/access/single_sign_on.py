"""Signing in through the operator's OpenID Connect provider. An account is found by subject, never by email."""

import hmac
import secrets
from datetime import timedelta

import sqlalchemy as sa
from anyio import from_thread
from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from tiebreak.server.access import accounts, invitations, members, sign_in
from tiebreak.server.access.accounts import User
from tiebreak.server.access.callers import PUBLIC, Identified, identify_caller
from tiebreak.server.access.oidc import OidcIdentity, OidcProvider
from tiebreak.server.access.roles import Principal, Role
from tiebreak.server.access.tables import users_table, workspaces
from tiebreak.server.context import CurrentServer, Server
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Conflict, Forbidden
from tiebreak.server.http.router import JsonReply, api_router
from tiebreak.server.settings import SingleSignOn
from tiebreak.server.web.page import BasePage

_FLOW_COOKIE = "tiebreak_oidc"
_FLOW_LIFETIME = timedelta(minutes=10)

router = api_router("access")


def admit(tx: Transaction, settings: SingleSignOn, identity: OidcIdentity, invitation_id: str) -> Principal:
    """Find or create the account, and accept the invitations for its email. The visitor may have come by one's link."""
    tx.lock("email", identity.email)
    known_as = {"oidc_issuer": identity.issuer, "oidc_subject": identity.subject}
    user, invited = accounts.find_user(tx.conn, **known_as), invitations.pending(tx.conn, email=identity.email)
    joined, domain = [], identity.email.rpartition("@")[2]
    if identity.organisation is None:
        invited = [link for link in invited if str(link.id) == invitation_id]
        if not (user or invited):
            raise Forbidden(
                f"This is a private account, which {domain} does not manage. Sign in with your organisation's, or "
                "start from the link in an invitation."
            )
    if user is None:
        if accounts.find_user(tx.conn, email=identity.email):
            raise Forbidden(
                f"An account for {identity.email} exists already. Sign in with its password, or with a link from an "
                "owner, and connect single sign-on under Settings, Account."
            )
        if not (invited or {domain, identity.organisation} <= set(settings.domains)):
            raise Forbidden(f"{identity.email} has not been invited. Ask an owner for an invitation.")
        user = accounts.create_user(tx, identity.name, identity.email, **known_as)
        if not invited:  # only the first time, so that a member who was removed stays out
            first = tx.conn.execute(sa.select(workspaces.c.id).order_by(workspaces.c.created_at).limit(1)).scalar_one()
            joined.append(members.join(tx, first, user, Role(settings.role), "email domain"))
    joined += [invitations.accept(tx, link, user) for link in invited]
    accounts.audit_account(tx, user, "account.sign_in", through="single sign-on")
    return joined[-1] if joined else accounts.first_membership(tx.conn, user)


def connect(tx: Transaction, who: Principal, identity: OidcIdentity) -> None:
    """Let someone who is signed in use the provider from now on."""
    tx.lock("email", identity.email)
    known_as = {"oidc_issuer": identity.issuer, "oidc_subject": identity.subject}
    user: User = accounts.get_user(tx.conn, who.user_id)
    if (other := accounts.find_user(tx.conn, **known_as)) and other.id != user.id:
        raise Conflict(f"{identity.email} already signs in to another account here.")
    if user.email is None:
        accounts.claim_email(tx, who, identity.email)
    elif user.email != identity.email:
        raise Forbidden(f"The provider signed you in as {identity.email}, but this account is {user.email}'s.")
    tx.conn.execute(users_table.update().filter_by(id=user.id).values(known_as))
    accounts.audit_account(tx, user, "account.connect", issuer=identity.issuer)


def _begin(server: Server, connecting: str = "", invitation_id: str = "") -> tuple[str, str]:
    """Return the provider's URL, and the signed cookie that ties its answer to this browser."""
    state, nonce, verifier = (secrets.token_urlsafe(36) for _ in range(3))
    flow = "~".join((state, nonce, verifier, connecting, invitation_id))
    url = server.service(OidcProvider).authorization_url(state, nonce, verifier)
    return url, f"{flow}~{server.signer.sign(f'oidc/{flow}', _FLOW_LIFETIME)}"


@router.get("/oidc/start", dependencies=PUBLIC)
def start_single_sign_on(server: CurrentServer, invitation: str = "") -> Response:
    with server.db.read() as conn:
        invitation_id = str(invitations.open_link(conn, invitation).id) if invitation else ""
    url, flow = _begin(server, invitation_id=invitation_id)
    reply = RedirectResponse(url, 303)
    sign_in.set_cookie(server, reply, _FLOW_COOKIE, flow, _FLOW_LIFETIME)
    return reply


@router.post("/account/oidc")
def start_connecting(server: CurrentServer, who: Identified) -> Response:
    who.require_in_person("connect single sign-on")
    url, flow = _begin(server, str(who.credential_id))
    reply = JsonReply({"url": url})
    sign_in.set_cookie(server, reply, _FLOW_COOKIE, flow, _FLOW_LIFETIME)
    return reply


@router.get("/oidc/callback", dependencies=PUBLIC)
def finish_single_sign_on(
    server: CurrentServer, request: Request, state: str = "", code: str = "", error: str = ""
) -> Response:
    provider = server.service(OidcProvider)
    flow, _, signature = request.cookies.get(_FLOW_COOKIE, "").rpartition("~")
    if not (state and hmac.compare_digest(flow.partition("~")[0].encode(), state.encode(errors="replace"))):
        raise Forbidden("This sign-in did not begin in this browser, or took too long. Start again.")
    server.signer.verify(f"oidc/{flow}", signature)
    if not code:
        raise Forbidden(f"The sign-in provider declined ({error[:100] or 'no reason given'}).")
    _, nonce, verifier, connecting, invitation_id = flow.split("~")
    visitor = from_thread.run(identify_caller, request) if connecting else None
    if visitor and str(visitor.credential_id) != connecting:
        raise Forbidden("You signed in as someone else meanwhile. Start again.")
    identity = provider.identify(code, nonce, verifier)
    with server.db.write() as tx:
        if visitor:
            connect(tx, visitor, identity)
            page = BasePage(request, visitor)
            reply = page.redirect(page.url("settings", "account"))
        else:
            who = admit(tx, provider.settings, identity, invitation_id)
            reply = sign_in.start_session(server, tx, who, sign_in.redirect_after_sign_in(request, who))
    reply.delete_cookie(_FLOW_COOKIE)
    return reply
