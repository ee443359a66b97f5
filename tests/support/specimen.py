"""A store with a little of everything, and the answers that it must go on giving.

At each release, keep one as a fixture of that format: `cd tests && python -m support.specimen server/formats`.
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

import httpx2
import sqlalchemy as sa

from support.furnished import furnish
from support.reviewers import Reviewer, better_quality, queue_of
from support.runs import new_run, project_id, send, used
from support.servers import Workspace, empty_database, server_in_thread, wait_until
from support.team import NAME, Team
from tiebreak.server import backups
from tiebreak.server.db import migrate
from tiebreak.server.traces.store.sql.tables import unindexed_runs

AWKWARD = {"big": 2**70, "nul": "a\0b", "half": "\ud800", "code": "007", "text": "needle in हिन्दी"}
_NOT_STORED = {"last_used_at", "next_step", "next_command"}


def fill(ws, folder):
    """Return the key, and what it is told at each of a list of paths."""
    team = Team(ws, folder)
    commit = team.push("quality 2")
    report = team.compare(commit)
    team.promote(commit)
    root = new_run("turn\0", inputs=AWKWARD, metadata={"thread_id": "t"}, tags=["a"])
    send(ws, root, new_run("model", root, run_type="llm", metadata=used(10, 5), error="failed"), {"id": "rejected"})
    project = project_id(ws)
    ws.api.post("/feedback", {"run_id": root["id"], "key": "thumb", "score": 0.1, "comment": "fine"})
    queue = ws.api.post("/annotation-queues", {"name": "q"})["id"]
    ws.api.post(f"/annotation-queues/{queue}/runs", [root["id"]])
    ws.api.request("PATCH", "/privacy", {"patterns": {"customer": "CUS-[0-9]+"}})
    wait_until(lambda: _is_indexed(ws))
    paths = [
        *(f"/runs/{root['id']}", f"/sessions/{project}", f"/feedback?run={root['id']}", "/rejected-items", "/privacy"),
        *(f"/examples?dataset={team.dataset.id}", f"/commits/-/{NAME}/prod", f"/releases/{NAME}/moves"),
        *(f"/comparisons/{report.id}", f"/annotation-queues/{queue}/runs", "/audit", "/keys"),
    ]
    others = {}
    for fill_one in (_furnished, _in_mid_release):
        (place := folder / fill_one.__name__).mkdir()
        other = Workspace(ws.server)
        others[other.key] = _answers(other, fill_one(other, place))
    return {"key": ws.key, "project": project, "answers": _answers(ws, paths), "others": others}


def _answers(ws, paths):
    return {path: ws.http.get(path).raise_for_status().text.replace(ws.url, "") for path in paths}


def _furnished(ws, folder):
    ids = furnish(ws, folder)
    return ["/webhooks", "/alerts", "/runs/rules", "/platform/evaluators", f"/incidents/{ids['incident_id']}"]


def _in_mid_release(ws, folder):
    """A block, a rollback, a canary and a review that is half done."""
    team = Team(ws, folder, tags=["staging", "prod"], review=True)
    reports = [team.compare(team.push("quality 2 rude"))]
    for words in ("quality 2", "quality 3", "quality 4"):
        reports.append(team.compare(commit := team.push(words)))
        Reviewer(ws.http, queue_of(reports[-1])).work(better_quality, most=3 if words == "quality 4" else 100)
        if words == "quality 2":
            team.promote(commit), team.promote(commit), team.rollback(reason="too curt")
        elif words == "quality 3":
            team.promote(commit)
            ws.api.request("PUT", f"/releases/{NAME}/canary", {"commit": commit, "percent": 10})
    return [
        f"/releases/{NAME}/moves",
        *(f"/comparisons/{each.id}{part}" for each in reports for part in ("", "/examples")),
    ]


def check(url, record):
    """The store must say all that it once said, find its runs by their words, and take new rows."""
    key = {"x-api-key": record["key"]}
    with (
        server_in_thread(url) as server,
        httpx2.Client(base_url=server.settings.public_url, headers=key, timeout=60) as http,
    ):
        for asker, answers in ({record["key"]: record["answers"]} | record["others"]).items():
            for path, before in answers.items():
                now = http.get(path, headers={"x-api-key": asker}).raise_for_status().text
                _assert_kept(json.loads(before), json.loads(now.replace(server.settings.public_url, "")), path)
        http.post("/runs", json=new_run("later", inputs={"text": "needle"})).raise_for_status()
        found = http.post("/runs/query", json={"session": [record["project"]], "filter": 'search("needle")'})
        assert {run["name"] for run in found.json()["runs"]} == {"turn\0", "later"}
        http.post(f"/releases/{NAME}/rollback", json={}).raise_for_status()


def _assert_kept(before, now, place):
    if isinstance(before, dict):  # a later version may say more
        for name in before.keys() - _NOT_STORED:
            _assert_kept(before[name], now[name], f"{place}.{name}")
    elif isinstance(before, list):
        if place.endswith((".runs", ".scores")):  # of an example, whose two sides come in either order
            before, now = (sorted(each, key=lambda result: result["side"]) for each in (before, now))
        for old, new in zip(before, now, strict=True):
            _assert_kept(old, new, place)
    else:
        assert now == before, place


def _is_indexed(ws):
    with ws.db.read() as conn:
        return not conn.scalar(sa.select(sa.func.count()).select_from(unindexed_runs))


def make_fixture(folder):
    file = folder / f"{migrate.known_revisions()[-1]}.db.gz"
    with (
        tempfile.TemporaryDirectory() as scratch,
        empty_database("sqlite", Path(scratch)) as url,
        server_in_thread(url) as server,
    ):
        record = fill(Workspace(server), Path(scratch))
        backups.back_up(url, backup := Path(scratch, "backup.db"))
        folder.mkdir(exist_ok=True)
        file.write_bytes(gzip.compress(backup.read_bytes()))
    record_of(file).write_text(json.dumps(record, indent=1))
    return file


def record_of(fixture):
    return fixture.with_name(fixture.name.replace(".db.gz", ".json"))


if __name__ == "__main__":
    print(make_fixture(Path(sys.argv[1])))
