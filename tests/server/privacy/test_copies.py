"""How a copy of a run's text follows that run: when it is deleted, when it is restricted, and in an older store."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path
from uuid import UUID, uuid4

import pytest

from support.copies import SAID, USER, copy_again, files_holding, tables_holding
from support.fake_provider import Reply
from support.online import Online, answered
from support.people import Person
from support.playground import apply_policy, finished, push
from support.receiver import Receiver
from support.runs import new_run, send
from support.servers import Workspace, server_in_thread, wait_until
from support.team import Team
from support.traffic import check_alerts
from tiebreak.client.api import ServerRefused
from tiebreak.server import backups

RELEASED = Path(__file__).parents[1] / "formats/0017.db.gz"
FAILING = "def perform_eval(run):\n    return float(run['inputs']['question'])"
QUOTES_THE_OTHER = """
from langsmith import traceable

@traceable
def prefer(inputs, outputs):
    for each in outputs:
        assert not each["answer"] or inputs["question"] in each["answer"], each
    return [0, 0]
"""


def restrict(ws, kind, name, people=()):
    ws.api.request("PUT", "/restrictions", {"kind": kind, "name": name, "people": people})


def copy_into(ws, dataset, run_id):
    source = {"source_run_id": run_id, "use_source_run_io": True}
    return ws.sdk.create_examples(dataset_name=dataset, examples=[source])["example_ids"][0]


def test_a_rule_shows_its_error_only_while_the_run_is_there(lite):
    online = Online(lite)
    rule = online.rule(online.code(FAILING))
    send(lite, answered(question=SAID, metadata={"user_id": USER}))
    online.settle()
    (incident,) = check_alerts(lite)
    assert incident["detail"] == "Its last error: Line 2: The code raised ValueError."
    assert SAID in online.read(rule)["last_error"]
    assert f"/rules/{rule}?state=failed" in lite.http.get(incident["url"]).text
    lite.api.post("/privacy/erasures", {"user": USER})
    assert online.read(rule)["last_error"] == "Line 2: The code raised ValueError."


@pytest.mark.slow
@pytest.mark.parametrize("whole_project", [False, True])
def test_what_quotes_a_trace_goes_when_that_is_deleted(lite, provider, whole_project):
    online, said = Online(lite), uuid4().hex
    provider.respond = lambda request: {"reason": "Fine.", "relevant": True}
    lite.connect(provider)
    with Receiver() as receiver:
        lite.allow(receiver.url)
        online.rule(online.judge(), webhooks=[receiver.url], is_tracing_disabled=False)
        send(lite, run := answered(question=said))
        receiver.wait_for(1)
    assert tables_holding(lite, said) == {"run_bodies", "deliveries"}
    if whole_project:
        lite.sdk.delete_project(project_name="app")
    else:
        lite.api.post("/runs/delete", {"session_id": online.project_id, "trace_ids": [run["id"]]})
    assert tables_holding(lite, said) == set()


@pytest.mark.slow
def test_a_dataset_follows_the_project_that_it_copied_from_until_an_owner_decides(ws):
    named, other = Person(ws), Person(ws)
    send(ws, first := new_run(inputs={"q": "1"}), second := new_run(inputs={"q": "2"}))
    for name in ("before", "after", "unrelated"):
        ws.sdk.create_dataset(name)

    def seen_by(person):
        return sorted(each["name"] for each in person.http.get("/datasets").json())

    copy_into(ws, "before", first["id"])
    restrict(ws, "project", "app", [named.id])
    assert seen_by(other) == ["after", "unrelated"]
    copy_into(ws, "after", first["id"])
    assert (seen_by(named), seen_by(other)) == (["after", "before", "unrelated"], ["unrelated"])
    assert [each["follows"] for each in ws.api.get("/restrictions/followers")] == ["app", "app"]
    assert "Open to everyone" in ws.http.get(f"/o/{ws.id}/settings/restrictions").text

    restrict(ws, "dataset", "after", None)
    copy_into(ws, "after", second["id"])
    ws.sdk.delete_project(project_name="app")
    assert seen_by(other) == ["after", "unrelated"]
    restrict(ws, "dataset", "before", [other.id])
    assert (seen_by(named), seen_by(other)) == (["after", "unrelated"], ["after", "before", "unrelated"])


@pytest.mark.slow
@pytest.mark.parametrize(("key", "gone"), [("customer", ""), ("customer", "example"), ("user_id", "runs")])
def test_erasure_follows_copies_of_copies_even_across_a_gap(lite, key, gone):
    said = uuid4().hex
    send(lite, theirs := new_run(inputs={"q": said}, metadata={key: USER}), other := new_run(inputs={"q": "kept"}))
    lite.sdk.create_dataset("first")
    example, _ = (copy_into(lite, "first", run["id"]) for run in (theirs, other))
    experiments = copy_again(lite, "first", "second"), copy_again(lite, "second", "third")
    if gone == "example":
        lite.sdk.delete_examples([example], hard_delete=True)
    for project in ("app", *experiments) if gone == "runs" else ():
        lite.sdk.delete_project(project_name=project)
    assert lite.api.post("/privacy/erasures", {"user": USER, "metadata_key": key})["examples"] == 3 - (
        gone == "example"
    )
    assert tables_holding(lite, said) == set()
    assert [each.inputs for each in lite.sdk.list_examples(dataset_name="third")] == [{"q": "kept"}]


@pytest.mark.slow
@pytest.mark.parametrize("scorer", ["metric", "planted pair"])
def test_an_error_that_quotes_another_example_is_erased_with_that(lite, tmp_path, scorer):
    team, users = Team(lite, tmp_path, examples=1), [uuid4().hex for _ in range(40)]
    lite.sdk.delete_examples(team.examples)
    examples = [{"inputs": {"question": user}, "metadata": {"user_id": user}} for user in users]
    lite.sdk.create_examples(dataset_name="tickets", examples=examples)
    if scorer == "metric":
        team.write(
            "metrics", "import langsmith\n@langsmith.traceable\ndef mean(inputs):\n    raise ValueError(inputs[-1])"
        )
        team.apply(metrics=["metrics:mean"])
    else:
        team.write("judges", QUOTES_THE_OTHER)
        team.apply(goal="not-worse")
    with Receiver() as receiver:
        receiver.subscribe(lite, "*")
        report = team.compare(team.push("quality 2"))
        wait_until(lambda: not lite.api.get("/deliveries", state="pending"))
    (said,) = [user for user in users if user in str(report.rules)]
    assert {"comparison_holes", "assessments"} <= tables_holding(lite, said)
    lite.api.post("/privacy/erasures", {"user": said})
    assert said not in str(lite.api.get(f"/comparisons/{report.id}")) and tables_holding(lite, said) == set()


@pytest.mark.slow
def test_why_the_servers_comparison_stopped_goes_with_the_example_that_it_quotes(lite, provider):
    said = uuid4().hex
    provider.respond = lambda request: Reply(f"May not send {request.text}", status=403)
    lite.connect(provider)
    dataset = lite.sdk.create_dataset("tickets")
    lite.sdk.create_example({"question": said}, dataset_id=dataset.id, metadata={"user_id": USER})
    push(lite.api, "plain", "prod")
    apply_policy(lite.api)
    push(lite.api, "better")
    finished(lite.api, lite.api.post("/playground/gate-runs", {"release": "triage"})["id"])
    wait_until(lambda: "runner_failures" in tables_holding(lite, said))
    lite.api.post("/privacy/erasures", {"user": USER})
    assert tables_holding(lite, said) == set()


@pytest.mark.slow
def test_a_follower_names_its_source_and_stops_following_when_the_copies_are_erased(lite, tmp_path):
    team, pipeline = Team(lite, tmp_path, examples=1), lite.as_role("ci")
    team.apply()
    send(lite, *(runs := [new_run(inputs={"question": "?"}, session_name=name) for name in ("app", "app", "open")]))
    first, second, _ = (copy_into(lite, "tickets", run["id"]) for run in runs)
    copy_again(lite, "tickets", "later")
    restrict(lite, "project", "app")
    way_forward = "restricted project 'app'. An owner can name you.*`tiebreak restrict dataset tickets --lift`"
    with pytest.raises(ServerRefused, match=way_forward):
        team.compare(team.push("quality 2"), by=pipeline)
    assert "dataset tickets those who may see app," in " ".join(lite.cli("restrict").stdout.split())

    def seen():
        return [each["name"] for each in pipeline.api.get("/datasets")]

    lite.sdk.delete_examples([first], hard_delete=True)
    lite.sdk.delete_examples([second])  # earlier versions still hold it
    assert seen() == []
    lite.sdk.delete_examples([second], hard_delete=True)
    assert seen() == ["tickets"]
    lite.sdk.delete_examples([next(lite.sdk.list_examples(dataset_name="later")).id], hard_delete=True)
    assert seen() == ["tickets"]  # the rest of the copies of copies are still there


def test_a_copy_whose_run_has_gone_keeps_its_dataset_restricted(ws):
    send(ws, *(runs := [new_run(inputs={"q": "?"}) for _ in range(2)]))
    ws.sdk.create_dataset("copies")
    first, second = (copy_into(ws, "copies", run["id"]) for run in runs)
    restrict(ws, "project", "app")
    ws.sdk.delete_project(project_name="app")
    for example, followers in ((first, 1), (second, 0)):
        ws.sdk.delete_examples([example], hard_delete=True)
        assert len(ws.api.get("/restrictions/followers")) == followers


def test_a_judge_is_shown_a_restricted_projects_corrections_only_on_that_project(lite, provider):
    online = Online(lite)
    provider.respond = lambda request: {"reason": "Fine.", "relevant": True}
    lite.connect(provider)
    judge = online.judge(num_few_shot_examples=5)
    online.rule(judge)
    online.rule(judge, session_id=lite.api.post("/sessions", {"name": "open"})["id"])
    send(lite, answered(question="confidential"))
    lite.api.request("PATCH", f"/feedback/{online.feedback('relevant')[0]['id']}", {"score": 0})
    restrict(lite, "project", "app")
    for project in ("app", "open"):
        send(lite, answered(session_name=project))
        online.settle()
        assert ("confidential" in provider.requests[-1].text) == (project == "app")


def _as_the_release_left_it(store):
    """Give the fixture a rule that failed, with its incident and notice, and copies of what its project holds."""
    rule, workspace, project = store.execute("SELECT id, workspace_id, source_id FROM rules").fetchone()
    detail = f"Its last error: could not convert string to float: '{SAID}'"
    trouble = {"kind": "scoring_stopped", "title": "The rule has stopped scoring", "detail": detail}
    store.execute("UPDATE rules SET last_error = ?, last_error_at = 1", [SAID])
    dead_job = "INSERT INTO jobs (workspace_id, kind, attempts, created_at, last_error) VALUES (?, 'any', 12, 1, ?)"
    store.execute(dead_job, [workspace, SAID])
    store.execute("UPDATE evaluators SET feedback_keys = ?", [json.dumps(["k", SAID]).encode()])
    store.execute(
        "UPDATE incidents SET cause = ?, trouble = ?", [f"scoring {UUID(bytes=rule)}", json.dumps(trouble).encode()]
    )
    notice = json.dumps({"incident": trouble}).encode()
    store.execute("UPDATE deliveries SET event = 'alert:opened', text = ?, payload = ?", [detail, notice])
    in_project = "project_key = (SELECT key FROM projects WHERE id = ?)"
    (run,) = store.execute(f"SELECT id FROM runs WHERE {in_project}", [project]).fetchone()
    store.execute(f"UPDATE runs SET own_total_tokens = 9, total_tokens = 9 WHERE {in_project}", [project])
    store.execute("UPDATE example_revisions SET source_run_id = ? WHERE workspace_id = ?", [run, workspace])
    store.commit()
    return UUID(bytes=workspace)


@pytest.mark.slow
def test_an_older_store_gives_up_its_loose_copies_and_learns_where_the_rest_came_from(database_url, tmp_path):
    (backup := tmp_path / "backup.db").write_bytes(gzip.decompress(RELEASED.read_bytes()))
    with closing(sqlite3.connect(backup)) as store:
        workspace_id = _as_the_release_left_it(store)
    backups.restore(backup, database_url)
    with server_in_thread(database_url) as server:
        ws = Workspace(server)
        for key in json.loads(RELEASED.with_name("0017.json").read_text())["others"]:
            if ws.http.get("/whoami", headers={"x-api-key": key}).json()["workspace_id"] == str(workspace_id):
                ws.key = key
        assert tables_holding(ws, SAID) == set()
        wait_until(lambda: not files_holding(ws, SAID), 60)
        assert ws.api.get("/platform/evaluators")["evaluators"][0]["feedback_keys"] == ["k"]
        wait_until(lambda: ws.api.get("/monitoring/dashboard", project="live", period="90d")["is_behind"] is False)
        with ws.db.read() as conn:
            assert conn.exec_driver_sql("SELECT tokens FROM counted_traces WHERE is_unpriced AND tokens = 9").all()

        viewer = ws.api.post("/keys", {"name": "outsider", "role": "ci"})["key"]
        paths = ("/incidents", "/datasets")
        assert all(ws.http.get(path, headers={"x-api-key": viewer}).json() for path in paths)
        restrict(ws, "project", "live")
        assert not any(ws.http.get(path, headers={"x-api-key": viewer}).json() for path in paths)
