"""OpenID Connect, against a provider on loopback that checks the client's secret and PKCE."""

import base64
import hashlib
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit
from uuid import uuid4

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey

from support.people import PASSWORD, Person, browser, new_email
from support.servers import Workspace, server_in_thread
from tiebreak.server.access.sign_in import single_sign_on
from tiebreak.server.settings import SingleSignOn

KEY, FORGED_KEY = (ECKey.generate_key("P-256", {"kid": "one"}) for _ in range(2))


class Provider(BaseHTTPRequestHandler):
    def answer(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in (headers | {"content-type": "application/json"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        url, idp = urlsplit(self.path), self.server
        if url.path == "/authorize":
            asked, code = dict(parse_qsl(url.query)), uuid4().hex
            idp.codes[code] = asked
            back = urlencode({"code": code, "state": asked["state"]})
            return self.answer({}, 302, location=f"{asked['redirect_uri']}?{back}")
        places = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
        places["userinfo_endpoint"] = "userinfo"
        metadata = {"issuer": idp.url} | {name: f"{idp.url}/{path}" for name, path in places.items()}
        keys = {"keys": [KEY.as_dict(private=False) | {"issuer": idp.url, "cloud_instance_name": "as in Entra ID"}]}
        return self.answer({"/keys": keys, "/userinfo": idp.person}.get(url.path, metadata))

    def do_POST(self):
        form, idp = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode())), self.server
        asked = idp.codes.pop(form["code"], {})
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        is_client = self.headers["authorization"] == "Basic " + base64.b64encode(b"tiebreak:secret").decode()
        if not is_client or asked.get("code_challenge") != challenge.decode():
            return self.answer({"error": "invalid_grant"}, 400)
        now = int(time.time())
        claims = {"iss": idp.url, "aud": "tiebreak", "iat": now, "exp": now + 60, "nonce": asked["nonce"]}
        claims = {name: each for name, each in (claims | idp.person | idp.changes).items() if each is not None}
        token = jwt.encode({"alg": "ES256", "kid": "one"}, claims, idp.key)
        return self.answer({"access_token": "access", "token_type": "Bearer", "id_token": token})

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as idp:
        idp.url, idp.codes = f"http://127.0.0.1:{idp.server_port}", {}
        threading.Thread(target=idp.serve_forever, daemon=True).start()
        settings = SingleSignOn(idp.url, "tiebreak", "secret", ("staff.example",))
        with server_in_thread(
            f"sqlite:///{tmp_path_factory.mktemp('sso')}/store.db", single_sign_on=settings
        ) as server:
            ws = Workspace(server)
            ws.idp = idp
            yield ws
        idp.shutdown()


def sign_in(site, email, *, subject=None, key=KEY, http=None, start="/oidc/start", verifies=True, **changes):
    """Return the last reply, and the role that the browser then has."""
    site.idp.person = {"sub": subject or email, "email": email} | ({"email_verified": True} if verifies else {})
    site.idp.key, site.idp.changes, http = key, changes, http or browser(site)
    reply = http.get(start, follow_redirects=True)
    return reply, http.get("/whoami").json().get("role")


@pytest.mark.slow
def test_an_invitation_or_a_listed_domain_lets_someone_in(site):
    email, colleague = new_email(), new_email("staff.example")
    assert "has not been invited" in sign_in(site, email)[0].text
    site.api.post("/invitations", {"email": email, "role": "editor"})
    assert [sign_in(site, each)[1] for each in (email, email, colleague)] == ["editor", "editor", "viewer"]
    site.api.request("DELETE", f"/members/{site.api.get('/members')[-1]['id']}")
    assert sign_in(site, colleague)[1] is None


def test_the_email_may_come_from_the_userinfo_endpoint(site):
    assert sign_in(site, new_email("staff.example"), email_verified=None)[1] == "viewer"


@pytest.mark.parametrize(
    "fault",
    [
        {"email_verified": False},
        {"nonce": "another"},
        {"nonce": None},
        {"aud": "another"},
        {"iss": "https://other.example"},
        {"exp": 1},
        {"key": FORGED_KEY},
    ],
    ids=lambda fault: next(iter(fault)),
)
def test_a_faulty_token_signs_no_one_in(site, fault):
    reply, role = sign_in(site, new_email("staff.example"), **fault)
    assert (reply.status_code, role) == (403, None)


def test_an_answer_counts_only_in_the_browser_that_asked(site):
    first, second = browser(site), browser(site)
    second.get("/oidc/start")
    callback = first.get(first.get("/oidc/start").headers["location"]).headers["location"]
    assert sign_in(site, new_email("staff.example"), http=second, start=callback)[1] is None
    assert sign_in(site, new_email("staff.example"), http=first, start=callback)[1] == "viewer"


@pytest.mark.slow
def test_a_matching_email_opens_no_account_until_its_holder_connects_it(site):
    person = Person(site, "owner", new_email("staff.example"))
    reply, role = sign_in(site, person.email)
    assert ("exists already" in reply.text, role) == (True, None)
    for email, status in ((new_email(), 403), (person.email, 200)):
        start = person.http.post("/account/oidc").json()["url"]
        assert sign_in(site, email, http=person.http, start=start)[0].status_code == status
    assert sign_in(site, person.email)[1] == "owner"
    assert sign_in(site, person.email, subject="the address's next holder")[1] is None


@pytest.fixture
def google(site, monkeypatch):
    """The provider on loopback signs its tokens with Google's name."""
    monkeypatch.setitem(
        site.server.service(single_sign_on.OidcProvider)._metadata, "issuer", "https://accounts.google.com"
    )
    return lambda email, iss="https://accounts.google.com", **changes: sign_in(site, email, iss=iss, **changes)


def test_google_admits_by_domain_only_the_accounts_that_the_company_manages(google):
    email = new_email("staff.example")
    reply, role = google(email)
    assert (reply.status_code, "private account" in reply.text, role) == (403, True, None)
    assert google(email, hd="other.example")[1] is None
    assert [
        google(email, hd="staff.example", iss=f"{scheme}accounts.google.com")[1] for scheme in ("https://", "")
    ] == ["viewer"] * 2


@pytest.mark.slow
def test_a_private_google_account_needs_the_link_of_its_invitation(site, google):
    email, gmail, other = new_email(), new_email("gmail.com"), new_email()
    links = [site.api.post("/invitations", {"email": each, "role": "editor"})["url"] for each in (email, gmail, other)]
    own, _, anothers = (re.search(r'href="(/oidc/start[^"]*)', browser(site).get(link).text)[1] for link in links)
    assert [google(email)[1], google(email, start=anothers)[1], google(gmail)[1]] == [None, None, "editor"]
    assert [google(email, start=own)[1], google(email)[1]] == ["editor", "editor"]


@pytest.mark.parametrize(
    ("said", "role"), [(True, "viewer"), ("1", "viewer"), (False, None), ("0", None), (None, None)]
)
def test_entra_id_says_whether_the_emails_domain_is_verified(site, said, role):
    reply, given = sign_in(site, new_email("staff.example"), verifies=False, tid=str(uuid4()), xms_edov=said)
    assert (given, "xms_edov" in reply.text) == (role, said is None)


@pytest.mark.slow
def test_a_password_chosen_on_rejoining_ends_the_old_single_sign_on(site):
    """Or an inviter could choose it, and wait for the person to bring the account into other workspaces."""
    sign_in(site, email := new_email("staff.example"))
    site.api.request("DELETE", f"/members/{site.api.get('/members')[-1]['id']}")
    link = site.api.post("/invitations", {"email": email, "role": "editor"})["url"]
    browser(site).post(link, json={"password": PASSWORD}).raise_for_status()
    reply, role = sign_in(site, email)
    assert ("exists already" in reply.text, role) == (True, None)
