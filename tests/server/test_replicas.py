from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa

from support.runs import new_run, project_id, query, send
from support.servers import Workspace, empty_database, server_in_thread, wait_until
from support.team import NAME, Team
from tiebreak.server.traces.store.sql import text_index
from tiebreak.server.traces.store.sql.tables import unindexed_runs

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def url():
    with empty_database("postgres", None) as url:
        yield url


@pytest.fixture(scope="module")
def other_replica(url):
    with server_in_thread(url) as server:
        yield server


def test_a_tag_moved_on_one_replica_is_served_by_the_other(url, other_replica, tmp_path):
    """benchmarks/faults.py measures how soon."""
    with server_in_thread(url) as server:
        team = Team(Workspace(server), tmp_path)
        other = Workspace(other_replica, team.ws._owner)

        def served():
            return other.api.get(f"/commits/-/{NAME}/prod")["commit_hash"]

        assert served() == team.live
        team.promote(winner := team.winner())
        wait_until(lambda: served() == winner)
        team.rollback()
        wait_until(lambda: served() == team.live)


def test_replicas_share_ingestion_and_finish_each_others_jobs(url, other_replica, monkeypatch):
    monkeypatch.setattr(text_index, "INDEX_DELAY", timedelta(seconds=2))
    other, runs = Workspace(other_replica), [new_run(seconds=None, inputs={"q": "needle"}) for _ in range(40)]
    with server_in_thread(url) as server, ThreadPoolExecutor(4) as pool:
        first = Workspace(server, other._owner)
        send(first, new_run())
        posts = [pool.submit(send, ws, run) for run in runs for ws in (first, other)]
        patches = [pool.submit(send, first, patch=[{"id": run["id"], "outputs": {"a": 1}}]) for run in runs]
        assert not any(each.result() for each in posts + patches)

    def backlog():
        with other.db.read() as conn:
            return conn.scalar(sa.select(unindexed_runs.c.run_key).filter_by(workspace_id=other.id))

    wait_until(lambda: not backlog())
    found = query(other, session=[project_id(other)], filter='search("needle")')
    assert sorted((run["id"], run["outputs"]) for run in found) == sorted((run["id"], {"a": 1}) for run in runs)
