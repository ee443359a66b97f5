import gzip
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from support import specimen
from support.runs import new_run, send
from support.servers import Workspace, empty_database, run_cli, server_in_thread, server_process, wait_until
from tiebreak import TiebreakError
from tiebreak.server.backups import back_up, compact, restore
from tiebreak.server.db import dialects
from tiebreak.server.db.columns import schema
from tiebreak.server.db.database import Database
from tiebreak.server.traces.store.sql import text_index

RELEASED = sorted(Path(__file__).with_name("formats").glob("*.db.gz"))


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_index, "INDEX_DELAY", text_index.INDEX_DELAY * 0)
        return specimen.make_fixture(tmp_path_factory.mktemp("formats"))


def unpacked(fixture, folder):
    (file := folder / "backup.db").write_bytes(gzip.decompress(fixture.read_bytes()))
    return file, json.loads(specimen.record_of(fixture).read_text())


def rows(url):
    with closing(Database(url)) as db, db.read() as conn:
        return {name: sorted(map(repr, conn.execute(table.select()))) for name, table in schema.tables.items()}


@pytest.mark.slow
@pytest.mark.parametrize("fixture", [None, *RELEASED], ids=lambda file: file.name if file else "made now")
def test_every_format_opens_whole(fixture, fresh, database_url, tmp_path):
    backup, record = unpacked(fixture or fresh, tmp_path)
    restore(backup, database_url)
    specimen.check(database_url, record)
    before = rows(database_url)
    with pytest.raises(TiebreakError, match="not empty"):
        restore(backup, database_url)
    assert rows(database_url) == before


@pytest.mark.slow
def test_a_store_goes_to_postgresql_and_back_unchanged(fresh, tmp_path):
    source, record = unpacked(fresh, tmp_path)
    with empty_database("postgres", None) as url:
        run_cli("db", "copy", url, "--db", dialects.sqlite_url(source)).check_returncode()
        compact(url)
        assert rows(url) == rows(dialects.sqlite_url(source))
        back_up(url, back := tmp_path / "back.db")
    assert rows(dialects.sqlite_url(back)) == rows(dialects.sqlite_url(source))
    specimen.check(dialects.sqlite_url(back), record)


@pytest.mark.slow
def test_a_copy_that_cannot_be_whole_leaves_its_target_empty(fresh, tmp_path):
    source, _ = unpacked(fresh, tmp_path)
    with closing(sqlite3.connect(source)) as store:
        store.execute("CREATE TABLE notes (text)")
    with empty_database("postgres", None) as url:
        with pytest.raises(TiebreakError, match="notes"):
            restore(source, url)
        with closing(Database(url)) as db, db.read() as conn:
            assert sa.inspect(conn).get_table_names() == []


@pytest.mark.slow
def test_a_serving_store_is_backed_up_but_not_copied_or_replaced(tmp_path):
    home, backup = {"TIEBREAK_HOME": str(tmp_path / "home")}, tmp_path / "backup.db"
    with server_process(home["TIEBREAK_HOME"]):
        key = run_cli("key", "create", "kept", "--role", "viewer", env=home).stdout.strip()
        run_cli("db", "backup", backup, env=home).check_returncode()
        refused = run_cli("db", "restore", backup, env=home)
        assert (refused.returncode, "Another Tiebreak process" in refused.stderr) == (2, True)
    assert backup.stat().st_mode & 0o077 == 0
    elsewhere = {"TIEBREAK_HOME": str(tmp_path / "new")}
    run_cli("db", "restore", backup, env=elsewhere).check_returncode()
    assert run_cli("status", env=elsewhere | {"TIEBREAK_API_KEY": key}).returncode == 0


@pytest.mark.slow
def test_what_is_not_a_store_is_refused(tmp_path):
    (text := tmp_path / "notes.txt").write_text("hello " * 100)
    url = dialects.sqlite_url(tmp_path / "store.db")
    for backup, why in ((text, "not a database"), (tmp_path / "absent", "no store")):
        with pytest.raises(TiebreakError, match=why):
            restore(backup, url)
    with pytest.raises(TiebreakError, match="exists already"):
        back_up(url, text)


@pytest.mark.slow
def test_compacting_frees_what_was_deleted(tmp_path):
    with empty_database("sqlite", tmp_path) as url:
        with server_in_thread(url) as server:
            ws = Workspace(server)
            send(ws, *(new_run(error="x" * 100_000) for _ in range(30)))
            ws.sdk.delete_project(project_name="app")
        before = (tmp_path / "tiebreak.db").stat().st_size
        compact(url)
        assert (tmp_path / "tiebreak.db").stat().st_size < before - 2_000_000


@pytest.mark.slow
def test_a_killed_backup_leaves_nothing_and_disturbs_no_other(tmp_path):
    source, _ = unpacked(RELEASED[0], tmp_path)
    (backups := tmp_path / "backups").mkdir()
    stalling = (
        "import os, sys, pathlib; from tiebreak.server import backups;"
        "os.fsync = lambda _: print('copied', flush=True) or sys.stdin.read();"
        "backups.back_up(sys.argv[1], pathlib.Path(sys.argv[2]))"
    )
    command = [sys.executable, "-c", stalling, dialects.sqlite_url(source), backups / "monday.db"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as backing_up:
        assert backing_up.stdout.readline() == b"copied\n"
        (unfinished,) = backups.iterdir()
        shutil.copytree(unfinished, unfinished.with_name(f"{unfinished.name}-as-a-power-cut-leaves-it"))
        back_up(dialects.sqlite_url(source), backups / "tuesday.db")
        assert set(backups.iterdir()) == {unfinished, backups / "tuesday.db"}
        backing_up.kill()
    wait_until(lambda: list(backups.iterdir()) == [backups / "tuesday.db"])
