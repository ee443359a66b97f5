"""Routes for signing in and out, and for the caller's own account."""

import hmac
import secrets
from datetime import timedelta
from typing import Annotated

from anyio import from_thread
from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse

from tiebreak.server.access import audit, callers, credentials
from tiebreak.server.access.credentials import CredentialKind
from tiebreak.server.access.schemas import JoinRequest, NameRequest, PasswordChange, PasswordSignIn, SignedIn, SignInUrl
from tiebreak.server.access.sign_in import accounts, invitations, passwords, sessions, single_sign_on
from tiebreak.server.access.sign_in.single_sign_on import OidcProvider
from tiebreak.server.context import CurrentServer, Server
from tiebreak.server.errors import Forbidden, Unauthenticated
from tiebreak.server.http.router import Done, JsonReply, api_router
from tiebreak.server.http.stale_edits import Seen
from tiebreak.server.web.page import BasePage

router = api_router("access")

_PUBLIC_FORM = [*callers.PUBLIC, Depends(callers.refuse_other_sites)]
_FLOW_COOKIE = "tiebreak_oidc"
_FLOW_LIFETIME = timedelta(minutes=10)


async def _address(request: Request) -> str:
    return request.client.host if request.client else ""


Address = Annotated[str, Depends(_address)]


@router.post("/sign-in-links")
def ask_for_sign_in_link(server: CurrentServer, request: Request, who: callers.Identified) -> JsonReply[SignInUrl]:
    if not callers.key_of(request):
        raise Forbidden("Sign-in links are made with a key, so that a session cannot prolong itself.")
    key_id = None if who.in_person else who.credential_id
    return JsonReply({"url": sessions.create_sign_in_link(server.db, server.settings.public_url, who, key_id)})


@router.get("/sign-in/{token}", dependencies=callers.PUBLIC, status_code=303)
def sign_in_with_link(server: CurrentServer, request: Request, token: str, address: Address) -> Response:
    with server.db.write() as tx:
        tx.lock("sign-in", token)
        link = credentials.find_credential(tx.conn, token)
        if link is None or link.kind is not CredentialKind.SIGN_IN_LINK or link.expired:
            raise Unauthenticated("This sign-in link was used already or has expired. `tiebreak open` makes another.")
        credentials.remove(tx, id=link.id)
        audit.record_audit(tx, link.principal, "account.sign_in", link.principal.name, through="link", address=address)
        return sessions.start_session(
            server, tx, link.principal, sessions.redirect_after_sign_in(request, link.principal), link.parent_id
        )


@router.post("/sign-in", dependencies=_PUBLIC_FORM)
def sign_in_with_password(server: CurrentServer, form: PasswordSignIn, address: Address) -> JsonReply[SignedIn]:
    user = passwords.verify(server.db, form.email, form.password, address)
    with server.db.write() as tx:
        who = accounts.first_membership(tx.conn, user)
        accounts.audit_account(tx, user, "account.sign_in", through="password", address=address)
        return sessions.start_session(server, tx, who, JsonReply(SignedIn(workspace_id=who.workspace_id)))


@router.post("/join/{token}", dependencies=_PUBLIC_FORM)
def redeem_link(server: CurrentServer, token: str, form: JoinRequest, address: Address) -> JsonReply[SignedIn]:
    """Accept an invitation or reset a password, and sign in."""
    who = invitations.redeem(server.db, token, form.name, form.password, address)
    with server.db.write() as tx:
        return sessions.start_session(server, tx, who, JsonReply(SignedIn(workspace_id=who.workspace_id)))


@router.post("/sign-out")
def sign_out(server: CurrentServer, who: callers.Identified) -> JsonReply[Done]:
    with server.db.write() as tx:
        credentials.remove(tx, id=who.credential_id, kind=CredentialKind.SESSION)
    reply = JsonReply(Done())
    reply.delete_cookie(callers.SESSION_COOKIE)
    return reply


@router.patch("/account")
def rename_account(server: CurrentServer, who: callers.Identified, seen: Seen, change: NameRequest) -> JsonReply[Done]:
    with server.db.write() as tx:
        tx.lock("account name", who.user_id)
        seen.check(accounts.get_user(tx.conn, who.user_id).name)
        accounts.rename(tx, who, change.name)
    return JsonReply({})


@router.post("/account/password")
def change_password(
    server: CurrentServer, who: callers.Identified, change: PasswordChange, address: Address
) -> JsonReply[Done]:
    accounts.change_password(server.db, who, change.password, change.current, change.email, address)
    return JsonReply({})


@router.delete("/account/sessions")
def sign_out_elsewhere(server: CurrentServer, who: callers.Identified) -> JsonReply[Done]:
    who.require_in_person("sign browsers out")
    with server.db.write() as tx:
        credentials.end_sessions(tx, who.user_id, but=who.credential_id)
    return JsonReply({})


def _begin(server: Server, connecting: str = "", invitation_id: str = "") -> tuple[str, str]:
    """Return the provider's URL, and the signed cookie that ties its answer to this browser."""
    state, nonce, verifier = (secrets.token_urlsafe(36) for _ in range(3))
    flow = "~".join((state, nonce, verifier, connecting, invitation_id))
    url = server.service(OidcProvider).authorization_url(state, nonce, verifier)
    return url, f"{flow}~{server.signer.sign(f'oidc/{flow}', _FLOW_LIFETIME)}"


@router.get("/oidc/start", dependencies=callers.PUBLIC, status_code=303)
def start_single_sign_on(server: CurrentServer, invitation: str = "") -> Response:
    with server.db.read() as conn:
        invitation_id = str(invitations.open_link(conn, invitation).id) if invitation else ""
    url, flow = _begin(server, invitation_id=invitation_id)
    reply = RedirectResponse(url, 303)
    sessions.set_cookie(server, reply, _FLOW_COOKIE, flow, _FLOW_LIFETIME)
    return reply


@router.post("/account/oidc")
def start_connecting(server: CurrentServer, who: callers.Identified) -> JsonReply[SignInUrl]:
    who.require_in_person("connect single sign-on")
    url, flow = _begin(server, str(who.credential_id))
    reply = JsonReply(SignInUrl(url=url))
    sessions.set_cookie(server, reply, _FLOW_COOKIE, flow, _FLOW_LIFETIME)
    return reply


@router.get("/oidc/callback", dependencies=callers.PUBLIC, status_code=303)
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
    visitor = from_thread.run(callers.identify_caller, request) if connecting else None
    if visitor and str(visitor.credential_id) != connecting:
        raise Forbidden("You signed in as someone else meanwhile. Start again.")
    identity = provider.identify(code, nonce, verifier)
    with server.db.write() as tx:
        if visitor:
            single_sign_on.connect(tx, visitor, identity)
            page = BasePage(request, visitor)
            reply = page.redirect(page.url("settings", "account"))
        else:
            who = single_sign_on.admit(tx, provider.settings, identity, invitation_id)
            reply = sessions.start_session(server, tx, who, sessions.redirect_after_sign_in(request, who))
    reply.delete_cookie(_FLOW_COOKIE)
    return reply
