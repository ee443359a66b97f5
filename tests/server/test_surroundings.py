"""What a server meets outside a developer's machine: proxies, poolers, and an older Python or SQLite."""

import re
import sqlite3
import subprocess
import tarfile
from contextlib import ExitStack

import httpx2
import pytest
import sqlalchemy as sa

from support.manual import snippets
from support.needs import ROOT
from support.runs import new_run, send
from support.servers import Workspace, empty_database, server_in_thread, server_process
from tiebreak import TiebreakError
from tiebreak.client.api import Api
from tiebreak.listening import listen
from tiebreak.runner.sides import checkouts
from tiebreak.server.db.database import Database


def test_the_manuals_proxy_replaces_a_visitors_own_forwarded_address():
    ((_, recipe),) = snippets(ROOT / "docs/operations.md", "nginx")
    assert re.search(r"^\s*proxy_set_header X-Forwarded-For \$remote_addr;", recipe, re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("behind_proxy", "proxies", "address"),
    [(False, None, "127.0.0.1"), (True, None, "192.0.2.7"), (True, "192.0.2.0/24", "127.0.0.1")],
)
def test_a_forwarded_address_is_believed_only_from_a_proxy(tmp_path, monkeypatch, behind_proxy, proxies, address):
    monkeypatch.delenv("FORWARDED_ALLOW_IPS", raising=False)
    if proxies:
        monkeypatch.setenv("FORWARDED_ALLOW_IPS", proxies)
    with listen("127.0.0.1", 0) as spare:
        port = str(spare.getsockname()[1])
    options = ["--public-url", f"http://127.0.0.1:{port}/tiebreak"] * behind_proxy
    with server_process(tmp_path, "--port", port, *options) as server, Api(server.url, server.key) as api:
        httpx2.get(api.post("/sign-in-links")["url"], headers={"x-forwarded-for": "198.51.100.1, 192.0.2.7"})
        assert [each["details"]["address"] for each in api.get("/audit", action="account.sign_in")] == [address]


@pytest.mark.slow
def test_nothing_is_left_on_a_postgresql_session_for_a_pooler_to_pass_on():
    left_behind = """
        SELECT name FROM pg_prepared_statements UNION ALL SELECT name FROM pg_cursors WHERE is_holdable
        UNION ALL SELECT name FROM pg_settings WHERE source = 'session' AND name NOT LIKE 'transaction%%'
        UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
    """
    with empty_database("postgres", None) as url, server_in_thread(url) as server:
        ws = Workspace(server)
        for _ in range(8):
            send(ws, new_run())
        with server.db.write() as tx:
            for _ in range(8):  # the driver would prepare a statement at its sixth use
                tx.conn.scalar(sa.select(sa.literal(1)))
            assert tx.conn.exec_driver_sql(left_behind).all() == []
        with pytest.raises(sa.exc.OperationalError, match="cancel"):
            server.db.run_outside_transaction("SELECT pg_sleep(30)", seconds=0.05)
        assert server.db.run_outside_transaction("SELECT 7", seconds=30) == 7


def test_a_sqlite_that_is_too_old_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(TiebreakError, match=r"SQLite 3\.34\.1, and Tiebreak needs 3\.35"):
        Database(f"sqlite:///{tmp_path}/store.db")


def test_a_commit_is_checked_out_on_a_python_without_tar_filters(tmp_path, monkeypatch):
    extract = tarfile.TarFile.extractall
    monkeypatch.delattr(tarfile, "tar_filter", raising=False)
    monkeypatch.setattr(tarfile.TarFile, "extractall", lambda archive, path: extract(archive, path))
    (tmp_path / "app.py").write_text("committed")
    for arguments in ("init", "add .", "-c user.name=a -c user.email=a@example.com commit -m first"):
        subprocess.run(["git", *arguments.split()], cwd=tmp_path, check=True, capture_output=True)
    with ExitStack() as cleanup:
        assert (checkouts.check_out("HEAD", tmp_path, cleanup).folder / "app.py").read_text() == "committed"
