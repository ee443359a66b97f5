from datetime import UTC, datetime

import httpx2
import pytest

from support.servers import Workspace, run_cli, server_in_thread, server_process, wait_until
from tiebreak.client.api import Api


def status(ws, key):
    return ws.http.get("/whoami", headers={"x-api-key": key}).status_code


def test_only_health_and_info_answer_without_a_key(lite):
    statuses = {
        path: httpx2.get(lite.url + path).status_code for path in ("/health", "/info", "/settings", "/openapi.json")
    }
    assert statuses == {"/health": 200, "/info": 200, "/settings": 401, "/openapi.json": 401}


def test_a_key_works_until_it_is_revoked_or_expires(ws):
    made = ws.api.post("/keys", {"name": "robot", "role": "ci"})
    old = ws.api.post("/keys", {"name": "old", "role": "ci", "expires_at": datetime(2020, 1, 1, tzinfo=UTC)})
    assert (status(ws, made["key"]), status(ws, old["key"]), status(ws, "guess")) == (200, 401, 401)
    ws.api.request("DELETE", f"/keys/{made['id']}")
    assert status(ws, made["key"]) == 401
    assert ws.api.get("/audit")[0]["action"] == "key.revoke"


def test_a_key_revoked_on_one_replica_stops_on_the_other(_postgres_server):
    ws = Workspace(_postgres_server)
    made = ws.api.post("/keys", {"name": "robot", "role": "ci"})
    with server_in_thread(_postgres_server.settings.database_url) as other:

        def ask():
            return httpx2.get(f"{other.settings.public_url}/whoami", headers={"x-api-key": made["key"]}).status_code

        assert ask() == 200
        ws.api.request("DELETE", f"/keys/{made['id']}")
        wait_until(lambda: ask() == 401)


def test_only_an_owner_of_the_same_workspace_manages_keys(ws):
    refused = ws.as_role("ci").http.post("/keys", json={"name": "mine", "role": "owner"})
    assert (refused.status_code, "takes the role owner" in refused.text) == (403, True)
    assert Workspace(ws.server).http.delete(f"/keys/{ws.who.credential_id}").status_code == 404


def test_a_sign_in_link_works_once_and_its_session_only_from_our_pages(ws):
    link, key = ws.api.post("/sign-in-links")["url"], {"name": "robot", "role": "ci"}
    assert status(ws, link.rpartition("/")[2]) == 401
    with httpx2.Client(base_url=ws.url) as browser:
        assert browser.get(link).status_code == 303
        assert browser.get("/whoami").json()["role"] == "owner"
        assert browser.post("/keys", json=key, headers={"sec-fetch-site": "same-site"}).status_code == 403
        assert browser.post("/keys", json=key, headers={"sec-fetch-site": "same-origin"}).status_code == 200
    assert httpx2.get(link).status_code == 401


@pytest.mark.slow
def test_a_later_start_logs_no_way_in_and_revives_no_key(database_url, tmp_path):
    with server_process(tmp_path, "--db", database_url) as first:
        api = Api(first.url, first.key)
        api.request("DELETE", f"/keys/{api.get('/keys')[0]['id']}")
        first.terminate()
        assert "/sign-in/tb_" in first.stdout.read()
    with server_process(tmp_path, "--db", database_url) as second, httpx2.Client(base_url=second.url) as http:
        assert http.get("/whoami", headers={"x-api-key": second.key}).status_code == 401
        http.get(run_cli("open", "--db", database_url, "--public-url", second.url).stdout.strip())
        assert http.get("/audit").json()[0]["details"]["through"] == "link"
        second.terminate()
        logged = second.stdout.read()
    assert ("tb_" in logged, "tiebreak open" in logged) == (False, True)
