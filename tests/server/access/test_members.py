import csv
import io
import json
from datetime import timedelta
from unittest.mock import Mock
from uuid import uuid4

import httpx2
import pytest
import sqlalchemy as sa

from support.people import PASSWORD, Person, browser, new_email, role_of
from support.servers import Workspace, server_in_thread
from tiebreak.server import clock
from tiebreak.server.access.sign_in import passwords
from tiebreak.server.access.tables import audit_log


@pytest.mark.slow
def test_an_invitation_works_once_and_then_the_password_does(ws):
    email, http = new_email(), browser(ws)
    link = ws.api.post("/invitations", {"email": f" {email.upper()}", "role": "editor"})["url"]
    assert email in http.get(link).text
    assert "12 characters" in http.post(link, json={"name": "A", "password": "short"}).text
    joined = http.post(link, json={"name": "A", "password": PASSWORD})
    assert all(flag in joined.headers.get_list("set-cookie")[-1] for flag in ("HttpOnly", "SameSite=lax"))
    assert http.post(link, json={"name": "B", "password": PASSWORD}).status_code == 404
    session = dict(http.cookies)
    http.post("/sign-out")
    assert httpx2.get(f"{ws.url}/whoami", cookies=session).status_code == 401
    form = {"email": email, "password": PASSWORD}
    assert http.post("/sign-in", json=form, headers={"sec-fetch-site": "cross-site"}).status_code == 403
    assert http.post("/sign-in", json=form).status_code == 200
    assert http.get("/whoami").json()["role"] == "editor"


@pytest.mark.slow
def test_a_change_of_role_reaches_sessions_and_personal_keys_but_not_the_workspaces_keys(ws):
    person = Person(ws, "owner")
    keys = [person.key(role) for role in ("owner", "viewer", "application", "ci")]
    invitation = person.http.post("/invitations", json={"email": new_email(), "role": "owner"}).json()["url"]

    def roles():
        return [person.role(), *(role_of(ws, key) for key in keys)]

    assert roles() == ["owner", "owner", "viewer", "application", "ci"]
    ws.api.request("PATCH", f"/members/{person.id}", {"role": "editor"})
    assert roles() == ["editor", "editor", "viewer", "application", "ci"]
    assert httpx2.get(invitation).status_code == 404
    for role in ("owner", "ci", "application"):
        assert person.http.post("/keys", json={"name": "more", "role": role}).status_code == 403
    assert [key["role"] for key in person.http.get("/keys").json()] == ["owner", "viewer"]
    ws.api.request("PATCH", f"/members/{person.id}", {"role": "reviewer"})
    assert roles() == ["reviewer", "reviewer", None, "application", "ci"]
    ws.api.request("DELETE", f"/members/{person.id}")
    assert roles() == [None, None, None, "application", "ci"]
    assert person.sign_in().status_code == 403


def test_the_last_owner_stays(ws):
    me = f"/members/{ws.who.user_id}"
    for reply in (ws.http.delete(me), ws.http.patch(me, json={"role": "viewer"})):
        assert (reply.status_code, "last owner" in reply.text) == (409, True)


@pytest.mark.slow
def test_wrong_passwords_are_limited_until_the_window_passes(lite, monkeypatch):
    monkeypatch.setattr(passwords, "MOST_FOR_PAIR", 2)
    person = Person(lite)
    unknown = browser(lite).post("/sign-in", json={"email": new_email(), "password": "wrong"})
    assert [person.sign_in("wrong").text for _ in range(2)] == [unknown.text] * 2
    assert person.sign_in().status_code == 429
    monkeypatch.setattr(passwords, "WINDOW", timedelta())
    assert person.sign_in().status_code == 200


@pytest.mark.slow
def test_a_new_password_signs_the_other_browsers_out(lite):
    person = Person(lite)
    first = person.http
    person.sign_in()
    change = {"password": "another long one", "current": "wrong"}
    assert person.http.post("/account/password", json=change).status_code == 401
    assert person.http.post("/account/password", json=change | {"current": PASSWORD}).status_code == 200
    assert (first.get("/whoami").status_code, person.role()) == (401, "editor")
    link = lite.api.post(f"/members/{person.id}/reset-link")["url"]
    assert browser(lite).post(link, json={"password": "a third long one"}).status_code == 200
    assert person.role() is None
    assert [person.sign_in(each).status_code for each in ("another long one", "a third long one")] == [401, 200]


@pytest.mark.slow
def test_one_account_in_two_workspaces_cannot_be_taken_over_from_either(lite):
    other, person = Workspace(lite.server), Person(lite, "editor")
    early_reset = lite.api.post(f"/members/{person.id}/reset-link")["url"]
    link = other.api.post("/invitations", {"email": person.email, "role": "viewer"})["url"]
    assert browser(lite).post(link, json={"name": "Other", "password": "the inviter's choice"}).status_code == 401
    assert browser(lite).post(link, json={"password": PASSWORD}).status_code == 200
    assert other.http.post(f"/members/{person.id}/reset-link").status_code == 403
    assert httpx2.get(early_reset).status_code == 404
    assert [person.role(referer=f"{lite.url}/o/{each.id}/prompts") for each in (lite, other)] == ["editor", "viewer"]
    assert person.http.get(f"/o/{other.id}/prompts").status_code == 200
    assert person.http.get(f"/o/{Workspace(lite.server).id}/prompts").status_code == 404
    by_key = browser(lite)
    by_key.get(lite.http.post("/sign-in-links", headers={"x-api-key": person.key("editor")}).json()["url"])
    assert [by_key.get(f"/o/{each.id}/prompts").status_code for each in (lite, other)] == [200, 404]


def invite(ws, person):
    return ws.api.post("/invitations", {"email": person.email, "role": "viewer"})["url"]


@pytest.mark.slow
def test_a_removed_member_who_forgot_their_password_rejoins_as_themselves(ws):
    person = Person(ws)
    ws.api.request("DELETE", f"/members/{person.id}")
    assert "choose a new one" in httpx2.get(link := invite(ws, person)).text
    assert "12 characters" in browser(ws).post(link, json={"password": "short"}).text
    assert browser(ws).post(link, json={"password": "another long one"}).status_code == 200
    assert [person.sign_in(each).status_code for each in (PASSWORD, "another long one")] == [401, 200]
    assert (person.role(), person.http.get("/whoami").json()["user_id"]) == ("viewer", person.id)


@pytest.mark.parametrize(("password", "keeps_account"), [(PASSWORD, True), ("the inviter's choice", False)])
def test_an_invitation_hands_over_no_account_that_worked_in_another_workspace(ws, password, keeps_account):
    other, person = Workspace(ws.server), Person(ws)
    link = invite(other, person)
    assert "reset link" in httpx2.get(link).text
    ws.api.request("DELETE", f"/members/{person.id}")
    (joined := browser(ws)).post(link, json={"password": password}).raise_for_status()
    assert (joined.get("/whoami").json()["user_id"] == person.id) == keeps_account
    assert joined.get(f"/o/{ws.id}/prompts").status_code == 404


def test_a_link_made_with_a_key_is_no_more_than_that_key(ws):
    for role in ("ci", "application"):
        assert ws.as_role(role).http.post("/sign-in-links").status_code == 403
    viewer, http = ws.as_role("viewer"), browser(ws)
    used, unused = (viewer.api.post("/sign-in-links")["url"] for _ in range(2))
    http.get(used)
    assert http.get("/whoami").json()["role"] == "viewer"
    assert http.post("/account/password", json={"email": new_email(), "password": PASSWORD}).status_code == 403
    assert http.post("/sign-in-links").status_code == http.get("/keys").status_code == 403
    ws.api.request("DELETE", f"/keys/{viewer.who.credential_id}")
    assert http.get("/whoami").status_code == httpx2.get(unused).status_code == 401


def test_a_rotated_key_keeps_its_identity_and_the_old_one_ends(ws, monkeypatch):
    first = ws.api.post("/keys", {"name": "robot", "role": "ci", "days": 30})
    second = ws.api.post(f"/keys/{first['id']}/rotate", {"grace_hours": 1})
    third = ws.api.post(f"/keys/{second['id']}/rotate", {})
    assert [role_of(ws, each["key"]) for each in (first, second, third)] == ["ci", None, "ci"]
    assert third["user_id"] == first["user_id"] != str(ws.who.user_id)
    for days, expected in ((1, [None, "ci"]), (31, [None, None])):
        with monkeypatch.context() as patch:
            patch.setattr(clock, "now", Mock(return_value=clock.now() + timedelta(days)))
            assert [role_of(ws, each["key"]) for each in (first, third)] == expected


def test_the_database_refuses_to_change_the_audit_log(ws):
    for statement in (audit_log.update().values(actor="nobody"), audit_log.delete()):
        with pytest.raises(sa.exc.IntegrityError, match="append-only"), ws.db.write() as tx:
            tx.conn.execute(statement)


def test_the_audit_log_is_filtered_and_exported_without_formulas_or_secrets(ws):
    made = ws.api.post("/keys", {"name": "=SUM(A1)", "role": "ci"})
    ws.api.post("/invitations", {"email": new_email(), "role": "viewer"})
    assert [each["action"] for each in ws.api.get("/audit", action="member")] == ["member.invite"]
    assert ws.api.get("/audit", since="2999-01-01") == ws.api.get("/audit", actor="%") == []
    text = ws.http.get("/audit/export", params={"subject": "sum"}).text
    assert [row["subject"] for row in csv.DictReader(io.StringIO(text))] == ["'=SUM(A1)"]
    lines = ws.http.get("/audit/export", params={"format": "jsonl"}).text
    assert [json.loads(line)["id"] for line in lines.splitlines()] == [each["id"] for each in ws.api.get("/audit")]
    assert made["key"] not in lines


def test_the_server_answers_only_to_its_own_names(tmp_path):
    with server_in_thread(f"sqlite:///{tmp_path}/store.db", trusted_hosts=("tiebreak",)) as server:
        url = f"{server.settings.public_url}/info"
        ours, others = ("localhost:1", "[::1]:1", "Tiebreak:80"), ("other.example", "localhost.example", "[")
        statuses = [httpx2.get(url, headers={"host": host}).status_code for host in ours + others]
    assert statuses == [200] * 3 + [400] * 3


@pytest.mark.slow
def test_the_commands(lite):
    email = new_email()
    link = lite.cli("user", "invite", email, "--role", "viewer").stdout.strip()
    browser(lite).post(link, json={"name": "Member", "password": PASSWORD})
    lite.cli("user", "role", email, "editor")
    lite.sdk.create_dataset("salaries")
    assert email in lite.cli("restrict", "dataset", "salaries", "--to", email).stdout
    assert "previous" in lite.cli("audit", "export", "--action", "member.role").stdout
    assert role_of(lite, lite.cli("workspace", "create", "Second").stdout.strip()) == "owner"


@pytest.mark.slow
def test_a_member_who_leaves_takes_their_guests_along_and_holds_up_no_queue(ws):
    leaver, run = Person(ws), str(uuid4())
    ws.api.post("/runs", {"id": run, "name": "bot", "run_type": "chain"})
    queue = ws.api.post("/annotation-queues", {"name": "q", "reviewer_access_mode": "assigned"})["id"]
    (item,) = ws.api.post(f"/annotation-queues/{queue}/runs", [run])
    for user in (leaver.id, ws.who.user_id):
        ws.api.post(f"/platform/annotation-queues/{queue}/reviewers", {"identity_id": user})
    link = leaver.http.post(f"/annotation-queues/{queue}/invitations", json={"name": "guest"}).json()["url"]
    (guest := browser(ws)).get(link)
    ws.api.post(f"/annotation-queues/status/{item['id']}", {"status": "completed"})
    assert (guest.get("/whoami").status_code, ws.api.get(f"/annotation-queues/{queue}")["total_runs"]) == (200, 1)

    ws.api.request("DELETE", f"/members/{leaver.id}")

    assert (guest.get("/whoami").status_code, browser(ws).get(link).status_code) == (401, 403)
    assert ws.api.get(f"/annotation-queues/{queue}")["total_runs"] == 0
