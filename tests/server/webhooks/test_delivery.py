import ssl
from datetime import datetime, timedelta

import pytest
import trustme
from aiosmtpd.smtp import AuthResult
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from standardwebhooks import Webhook, WebhookVerificationError

from support.receiver import Receiver, mailbox
from support.servers import server_process, wait_until
from tiebreak.client.api import Api
from tiebreak.server import clock
from tiebreak.server.delivery import deliver, sending
from tiebreak.server.delivery.channels import Destination
from tiebreak.server.delivery.tables import channels, deliveries
from tiebreak.server.outbound.guard import Outbound
from tiebreak.server.vault import Vault
from tiebreak.server.webhooks.management import TEST

HOSTILE = "<!channel> *hi* <https://example.com|x> &\r\nBcc: b@example.com =?utf-8?q?a=0AX:_y?= \x00\ud800"


def announce(ws, subject="news", payload=None, **options):
    with ws.db.write() as tx:
        return deliver(tx, ws.id, TEST, subject, payload or {}, **options)


def settled(ws, delivery_id):
    wait_until(lambda: ws.api.get(f"/deliveries/{delivery_id}")["state"] != "pending")
    return ws.api.get(f"/deliveries/{delivery_id}")


def test_a_webhook_is_signed_and_carries_values_whole(ws, receiver):
    secret = receiver.subscribe(ws, "test", headers={"Authorization": "Bearer abc"})["signing_secret"]
    (queued,) = announce(ws, payload={"big": 2**70, "text": HOSTILE}, link="/somewhere")
    (request,) = receiver.wait_for(1)
    expected = {"event": "test", "summary": "news", "url": f"{ws.url}/somewhere", "big": 2**70, "text": HOSTILE}
    assert Webhook(secret).verify(request.body, request.headers) == expected
    assert (request.headers["webhook-id"], request.headers["authorization"]) == (str(queued), "Bearer abc")
    assert settled(ws, queued)["state"] == "delivered"

    rotated = ws.api.post("/webhooks/hook/rotate")["signing_secret"]
    ws.api.post(f"/deliveries/{queued}/redeliver")
    again = receiver.wait_for(2)[1]
    assert Webhook(rotated).verify(again.body, again.headers) == expected
    assert again.headers["webhook-id"] == str(queued)
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(again.body, again.headers)


def test_news_goes_only_to_those_who_want_it_and_only_if_it_happened(ws, receiver):
    receiver.subscribe(ws, "*", name="all", excluded=["noisy"])
    receiver.subscribe(ws, "test", name="mine", only=["triage"])
    receiver.subscribe(ws, "tag:*", name="tags")
    with pytest.raises(ZeroDivisionError), ws.db.write() as tx:
        deliver(tx, ws.id, TEST, "never", {})
        raise ZeroDivisionError
    assert ws.api.get("/deliveries") == []
    assert [len(announce(ws, about=[name])) for name in ("triage", "other", "noisy")] == [2, 1, 0]
    assert len(announce(ws, to=["tags"])) == 1
    ws.api.request("PATCH", "/webhooks/all", {"paused": True})
    assert announce(ws) == []
    receiver.wait_for(4)


def test_failures_are_retried_then_given_up_and_can_be_redelivered(ws, receiver, monkeypatch):
    monkeypatch.setattr(sending, "RETRY_SECONDS", (0, 0))
    receiver.subscribe(ws, "test")
    receiver.statuses = [500, (302, {"location": "/elsewhere"}), 404, 503]
    (queued,) = announce(ws)
    failed = settled(ws, queued)
    assert failed["state"] == "failed"
    assert [each["outcome"] for each in failed["attempts"]] == [
        "HTTP 500 Internal Server Error",
        "HTTP 302 Found; redirects are not followed",
        "HTTP 404 Not Found",
    ]
    assert [each["id"] for each in ws.api.get("/deliveries", state="failed", webhook="hook")] == [str(queued)]
    ws.api.post(f"/deliveries/{queued}/redeliver")
    assert [each["ok"] for each in settled(ws, queued)["attempts"]] == [False] * 4 + [True]


def test_retry_after_is_honoured_and_gone_is_final(lite, receiver):
    receiver.subscribe(lite, "test")
    receiver.statuses = [(429, {"retry-after": "600"}), 410]
    (slowed,), (gone,) = announce(lite), announce(lite)
    assert len(settled(lite, gone)["attempts"]) == 1
    next_try = datetime.fromisoformat(lite.api.get(f"/deliveries/{slowed}")["next_try_at"])
    assert next_try > clock.now() + timedelta(seconds=500)


def test_dead_endpoints_stall_no_other(lite, receiver):
    with Receiver() as dead:
        dead.answering.clear()
        for number in range(6):
            dead.subscribe(lite, "test", name=f"dead-{number}")
        receiver.subscribe(lite, "test")
        for number in range(10):
            announce(lite, str(number))
        assert [each.json["summary"] for each in receiver.wait_for(10)] == list("0123456789")
        assert len(dead.wait_for(6)) == len(dead.requests)
        for number in range(6):
            lite.api.request("DELETE", f"/webhooks/dead-{number}")
    assert len(lite.api.get("/deliveries")) == 10


@pytest.mark.slow
def test_a_delivery_survives_a_crash_in_mid_request(tmp_path, receiver):
    allow = ("--allow-host", receiver.url.removeprefix("http://"))
    receiver.answering.clear()
    with server_process(tmp_path, *allow) as first, Api(first.url, first.key) as api:
        secret = api.post("/webhooks", {"name": "hook", "target": receiver.url})["signing_secret"]
        queued = api.post("/webhooks/hook/test")["id"]
        receiver.wait_for(1)
        first.kill()
    receiver.answering.set()
    with server_process(tmp_path, *allow):
        again = receiver.wait_for(2)[1]
    assert again.headers["webhook-id"] == queued
    assert Webhook(secret).verify(again.body, again.headers)["event"] == "test"


def test_secrets_are_never_shown_stored_plainly_or_sent_elsewhere(ws, receiver):
    secret = receiver.subscribe(ws, "test", path="/in?token=hush1", headers={"x-key": "hush2"})["signing_secret"]
    receiver.subscribe(ws, "test", name="chat", kind="slack", path="/services/hush3")
    for queued in announce(ws):
        settled(ws, queued)
    assert {each.path for each in receiver.requests} == {"/in?token=hush1", "/services/hush3"}
    with ws.db.read() as conn:
        seen = repr([conn.execute(table.select()).all() for table in (channels, deliveries)])
    seen += "".join(ws.http.get(path).text for path in ("/webhooks", "/prompt-webhooks", "/deliveries", "/audit"))
    assert "hush" not in seen and secret not in seen
    moved = ws.http.patch("/webhooks/hook", json={"target": f"{receiver.url}/other"})
    assert moved.status_code == 422 and "Give them again" in moved.text
    assert ws.as_role("editor").http.get("/webhooks").status_code == 403


def test_slack_gets_users_words_as_plain_text(lite, receiver):
    receiver.subscribe(lite, "test", kind="slack")
    announce(lite, HOSTILE, text="x" * 5000, link="/a?b=1&c=2")
    (request,) = receiver.wait_for(1)
    subject, text, link = request.json["blocks"]
    assert subject["text"]["type"] == "plain_text" and subject["text"]["text"].startswith("<!channel> *hi*")
    assert len(text["text"]["text"]) == 3000
    assert link["elements"][0]["text"] == f"<{lite.url}/a?b=1&amp;c=2|Open in Tiebreak>"
    assert "<" not in request.json["text"] and request.json["mrkdwn"] is False


def test_email_reaches_channels_and_people_with_no_header_of_a_users_making(lite):
    with mailbox(lite.server) as taken:
        team = {"name": "team", "kind": "email", "target": "a@example.com, c@example.com", "events": ["test"]}
        lite.api.post("/webhooks", team)
        queued = announce(lite, HOSTILE, text="Détails", link="/page", emails=["d@example.com", "not an address"])
        assert [settled(lite, each)["state"] for each in queued] == ["delivered", "delivered", "failed"]
    assert sorted(to for to, _ in taken) == [["a@example.com", "c@example.com"], ["d@example.com"]]
    message = taken[0][1]
    assert message["Subject"].startswith("<!channel> *hi*") and "Bcc" not in message and "X" not in message
    assert "Détails" in message.get_content() and f"{lite.url}/page" in message.get_content()


def test_email_is_not_sent_in_the_clear_by_default_and_says_when_it_is_not_set_up(lite, monkeypatch):
    monkeypatch.setattr(sending, "RETRY_SECONDS", ())
    assert "TIEBREAK_SMTP_URL" in settled(lite, *announce(lite, emails=["a@example.com"]))["attempts"][0]["outcome"]
    with mailbox(lite.server, "smtp") as taken:
        (queued,) = announce(lite, emails=["a@example.com"])
        attempts = wait_until(lambda: lite.api.get(f"/deliveries/{queued}")["attempts"])
    assert "STARTTLS" in attempts[0]["outcome"] and not taken


@pytest.mark.parametrize("trusted", [True, False])
def test_the_smtp_password_goes_only_to_a_server_with_a_good_certificate(lite, tmp_path, monkeypatch, trusted):
    authority, context, logins = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    (authority if trusted else trustme.CA()).issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setattr(sending, "RETRY_SECONDS", ())

    def accept(*arguments):
        logins.append(tuple(arguments[-1]))
        return AuthResult(success=True)

    with mailbox(lite.server, "smtp", "me:p%40ss@", tls_context=context, authenticator=accept) as taken:
        settled(lite, *announce(lite, emails=["a@example.com"]))
    assert (logins, len(taken)) == (([(b"me", b"p@ss")], 1) if trusted else ([], 0))


def test_a_host_that_is_no_longer_allowed_is_not_called(lite, receiver):
    receiver.subscribe(lite, "test")
    lite.server.service(Outbound).allowed.remove(("127.0.0.1", receiver.server_port))
    assert "--allow-host" in settled(lite, *announce(lite))["attempts"][0]["outcome"]
    refused = lite.http.post("/webhooks", json={"name": "other", "target": receiver.url})
    assert refused.status_code == 422 and not receiver.requests


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"events": ["comit"]}, "Did you mean 'commit'"),
        ({"name": "a/b"}, "letters, digits"),
        ({"name": "hook"}, "already"),
        ({"target": "file:///tmp/x"}, "http://"),
        ({"headers": {"x-a": "b\r\nx-c: d"}}, "one line"),
        ({"headers": {"Webhook-Signature": "x"}}, "cannot set"),
        ({"headers": {"x-a": "********"}}, "hidden value"),
        ({"kind": "email", "target": "a@example.com"}, "TIEBREAK_SMTP_URL"),
    ],
)
def test_mistakes_are_named(lite, receiver, fields, words):
    receiver.subscribe(lite)
    reply = lite.http.post("/webhooks", json={"name": "new", "target": receiver.url} | fields)
    assert reply.is_client_error and words in reply.json()["detail"]


def test_the_log_forgets_after_a_month(ws, receiver):
    receiver.subscribe(ws, "test")
    (old,) = announce(ws)
    settled(ws, old)
    with ws.db.write() as tx:
        tx.conn.execute(deliveries.update().filter_by(id=old).values(created_at=clock.now() - timedelta(days=31)))
    new = settled(ws, *announce(ws))
    assert [each["id"] for each in ws.api.get("/deliveries")] == [new["id"]]


@pytest.mark.slow
def test_a_replica_with_another_secret_leaves_the_delivery_for_one_that_can_read_it(lite, receiver, monkeypatch):
    receiver.subscribe(lite, "test")
    with monkeypatch.context() as patch:
        patch.setattr(lite.server.service(Vault), "_cipher", AESGCM(bytes(32)))
        (queued,) = announce(lite)
        first, *_ = wait_until(lambda: lite.api.get(f"/deliveries/{queued}")["attempts"])
    assert "another secret" in first["outcome"]
    assert settled(lite, queued)["state"] == "delivered"


def test_a_token_in_a_urls_path_is_not_shown():
    shown = Destination("webhook", "https://hooks.test/v1/catch/123456/abc1def/?key=1").address
    assert shown == "https://hooks.test/v1/catch/********/********/?********"
