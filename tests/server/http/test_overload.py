"""Uploads that stall or break off, and crowds of writers. None of it may keep out a rollback."""

import logging
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest

from support.servers import Workspace, empty_database, server_in_thread, wait_until
from support.team import NAME, Team
from tiebreak.server.db.write_lock import WriteLock
from tiebreak.server.errors import Busy
from tiebreak.server.http import limits
from tiebreak.server.http.metrics import Metrics

UPLOADS = ["/runs/batch", "/runs/multipart", "/v1/traces", "/datasets", "/comparisons"]
LARGE = b" " * 2**17


@contextmanager
def upload_begun(ws, path="/runs/batch"):
    with socket.create_connection(("127.0.0.1", urlsplit(ws.url).port), timeout=20) as connection:
        head = f"POST {path} HTTP/1.1\r\nhost: 127.0.0.1\r\nx-api-key: {ws.key}\r\ncontent-length: {2**20}\r\n\r\n"
        connection.sendall(head.encode() + LARGE)
        yield connection


def released(ws, folder):
    team = Team(ws, folder)
    team.promote(team.winner())
    return team


def test_stalled_uploads_keep_out_neither_a_rollback_nor_small_writes(lite, tmp_path, monkeypatch):
    team = released(lite, tmp_path)
    monkeypatch.setattr(limits, "MOST_BYTES_IN_FLIGHT", 2 * len(LARGE))
    with upload_begun(lite), upload_begun(lite):
        assert lite.http.get("/health").status_code == 200  # by now the server has read them
        assert lite.http.post("/runs/batch", content=LARGE + b"{}").status_code == 503
        assert lite.http.post("/datasets", json={"name": "small"}).is_success
        assert lite.http.post(f"/releases/{NAME}/rollback", json={"reason": "bad"}).is_success
    assert team.holds() == team.live


@pytest.mark.slow
def test_a_stalled_upload_is_timed_out_and_gives_its_room_back(lite, monkeypatch):
    monkeypatch.setattr(limits, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(limits, "MOST_BYTES_IN_FLIGHT", len(UPLOADS) * len(LARGE))
    with ExitStack() as stack:
        for connection in [stack.enter_context(upload_begun(lite, path)) for path in UPLOADS]:
            assert connection.makefile("rb").read().startswith(b"HTTP/1.1 408")  # and closed
        assert lite.http.post("/runs/batch", content=LARGE * 4 + b"{}").status_code == 202


def test_a_trickle_is_timed_out_too(lite, monkeypatch):
    monkeypatch.setattr(limits, "PATIENCE_SECONDS", 0.3)
    with upload_begun(lite) as connection:
        wait_until(lambda: select.select([connection], [], [], 0.05)[0] or connection.sendall(b" "))
        assert connection.recv(4096).startswith(b"HTTP/1.1 408")


@pytest.mark.slow
def test_a_dropped_connection_is_no_fault_of_the_servers(lite, caplog):
    caplog.set_level(logging.INFO, "tiebreak.requests")
    for path in UPLOADS:
        with upload_begun(lite, path):
            pass
    wait_until(lambda: len(caplog.records) >= len(UPLOADS))
    assert [(each.levelname, getattr(each, "fields", {}).get("status")) for each in caplog.records] == [
        ("INFO", 400)
    ] * len(UPLOADS)


@pytest.mark.slow
@pytest.mark.parametrize("action", ["rollback", "canary/stop"])
def test_an_urgent_request_needs_no_thread_or_turn_that_other_writers_can_take(ws, tmp_path, action):
    team, on_call = Team(ws, tmp_path), ws.as_role("editor")  # a key that the server has yet to look up
    if action == "rollback":
        team.promote(team.winner())
    else:
        ws.api.request("PUT", f"/releases/{NAME}/canary", {"commit": team.winner(), "percent": 10})
    metrics, go_on, crowd = ws.server.service(Metrics), threading.Event(), 50
    with ThreadPoolExecutor(crowd + 1) as pool, pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        stack.callback(go_on.set)
        patch.setattr("tiebreak.server.access.workspaces.rename_workspace", lambda *_: go_on.wait(20))
        with ws.db.write():
            others = [pool.submit(ws.http.patch, "/settings", json={"name": "slow"}) for _ in range(crowd)]
            wait_until(lambda: metrics.in_flight >= crowd)
            urgent = pool.submit(on_call.http.post, f"/releases/{NAME}/{action}")
            wait_until(lambda: urgent.done() or ws.db._write_lock.urgent_waiting)
        assert urgent.result().status_code == 200
        assert not any(each.done() for each in others)
    assert {each.result().status_code for each in others} == {200}


def test_a_writer_that_gives_up_holds_up_nobody():
    lock = WriteLock(1)
    with lock.hold(0):
        for is_urgent in (False, True):
            with pytest.raises(Busy), lock.hold(0.01, is_urgent):
                pass
    with lock.hold(0):
        assert lock.urgent_waiting == 0


def test_a_key_that_has_used_up_its_requests_can_still_roll_back(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "time", type("Stopped", (), {"monotonic": lambda: 1.0}))
    with empty_database("sqlite", tmp_path) as url, server_in_thread(url, rate_limit=2) as server:
        http = Workspace(server).http
        assert [http.get("/whoami").status_code for _ in range(3)] == [200, 200, 429]
        assert "nothing" in http.post("/api/v1/releases/nothing/rollback").json()["detail"]
