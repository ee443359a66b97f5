import json
from contextlib import contextmanager
from functools import partial
from uuid import uuid4

import pytest

import tiebreak
from support.copies import SAID, USER, files_holding, tables_holding, wait_for_index
from support.online import Online, answered
from support.receiver import Receiver
from support.reviewers import Reviewer, queue_of
from support.runs import names, new_run, project_id, query, send
from support.servers import Workspace, empty_database, server_in_thread, wait_until
from support.team import SOURCES, Team
from tiebreak.client import prompt_store
from tiebreak.judges.absolute import absolute_manifest
from tiebreak.judges.pairwise import pairwise_manifest
from tiebreak.server.traces.store.sql import text_index
from tiebreak.server.traces.store.sql.tables import unindexed_runs

TRACED_JUDGE = "from langsmith import traceable\n" + SOURCES["judges"].replace("def prefer", "@traceable\ndef prefer")


@pytest.fixture(autouse=True)
def _index_at_once(monkeypatch):
    monkeypatch.setattr(text_index, "INDEX_DELAY", text_index.INDEX_DELAY * 0)


@contextmanager
def own_store(folder):
    with empty_database("sqlite", folder) as url, server_in_thread(url) as server:
        yield Workspace(server)


def erase(ws, **asked):
    return ws.api.post("/privacy/erasures", asked)


def a_conversation(ws, user, said):
    metadata = {"user_id": user, "thread_id": f"t-{user}"}
    root = new_run("turn", inputs={"question": said}, outputs={"answer": said}, metadata=metadata)
    send(ws, root, child := new_run("model", root, inputs={"question": said}, error=said))
    ws.sdk.create_feedback(child["id"], "thumb", comment=said, session_id=project_id(ws))
    return root, child


@pytest.mark.slow
def test_erasing_a_user_reaches_everything_made_from_their_traces(ws, tmp_path):
    team = Team(ws, tmp_path)
    team.write("judges", TRACED_JUDGE)
    root, child = a_conversation(ws, USER, SAID)
    a_conversation(ws, "u-other", "harmless")
    files = {"note": ("text/plain", SAID.encode())}
    ws.sdk.update_run(root["id"], trace_id=root["id"], dotted_order=root["dotted_order"], attachments=files)
    ws.sdk.flush()
    send(ws, {"id": str(uuid4()), "inputs": {"q": SAID}, "extra": {"metadata": {"user_id": USER}}})
    send(ws, patch=[{"id": str(uuid4()), "outputs": {"a": SAID}, "extra": {"metadata": {"user_id": USER}}}])
    thread = {"session_id": project_id(ws), "thread_id": f"t-{USER}"}
    ws.api.post("/feedback", {"key": "tone", "comment": SAID, "feedback_thread_id": f"t-{USER}"} | thread)
    queue = ws.sdk.create_annotation_queue(name="q")
    ws.api.post(f"/platform/annotation-queues/{queue.id}/items", {"items": [thread, {"run_id": root["id"]}]})
    (example,) = team.add_examples(f"first {SAID}", source_run_id=child["id"])
    ws.sdk.update_example(example, inputs={"question": f"second {SAID}"})
    report = team.compare(team.push("quality 2"))
    assert set(names(ws, session=[project_id(ws, "evaluators")])) == {"prefer"}
    ws.sdk.evaluate(
        lambda inputs: inputs,
        data="tickets",
        evaluators=[lambda outputs: {"key": "k", "score": 1, "comment": str(outputs)}],
    )
    ws.sdk.flush()
    wait_for_index(ws)
    expected = {"run_bodies", "run_attachments", "feedback", "rejected_items", "example_bodies", "comparison_results"}
    assert tables_holding(ws, SAID) >= expected

    counted = erase(ws, user=USER, dry_run=True)
    assert [counted[name] for name in ("traces", "runs", "examples", "rejected_items")] == [1, 3, 1, 1]
    assert tables_holding(ws, SAID) >= expected
    erase(ws, user=USER)

    assert tables_holding(ws, SAID) | tables_holding(ws, USER) == set()
    assert query(ws, session=[project_id(ws)], filter=f'search("{SAID}")') == []
    assert sorted(names(ws, session=[project_id(ws)])) == ["model", "turn"]
    kept = query(ws, reference_example=[example])
    assert {run["outputs"]["output"] for run in kept} == {"(erased)"}
    assert all(run["feedback_stats"] for run in kept)
    assert ws.api.get(f"/comparisons/{report.id}")["wins"] == 9
    (entry,) = [each for each in ws.api.get("/audit") if each["action"] == "privacy.erase"]
    assert (entry["subject"], entry["details"]["traces"]) == ("user", 1)


@pytest.mark.slow
def test_erasure_reaches_what_rules_made_of_a_trace(lite, provider):
    online = Online(lite)
    provider.respond = lambda request: {"reason": "About gallimaufry.", "relevant": True}
    lite.connect(provider)
    with Receiver() as receiver:
        lite.allow(receiver.url)
        online.rule(online.judge(), webhooks=[{"url": receiver.url}])
        send(lite, answered(question="gallimaufry", metadata={"user_id": "u-judged"}))
        receiver.wait_for(1)
    online.settle()
    assert tables_holding(lite, "gallimaufry") >= {"run_bodies", "feedback", "deliveries"}
    erase(lite, user="u-judged")
    assert tables_holding(lite, "gallimaufry") | tables_holding(lite, "u-judged") == set()


@pytest.mark.slow
def test_erasure_reaches_a_judge_that_was_taught_the_trace(ws):
    runs = [a_conversation(ws, user, said)[0] for user, said in ((USER, "gobbledy {x}"), ("u-other", "harmless"))]
    queue = ws.api.post("/annotation-queues", {"name": "rated", "rubric_items": [{"feedback_key": "good"}]})["id"]
    path = f"/annotation-queues/{queue}"
    for item in ws.api.post(f"{path}/runs", [run["id"] for run in runs]):
        given = {"answers": {"good": {"score": 1}}, "comment": "It says gobbledy." * (item["run_id"] == runs[0]["id"])}
        ws.api.request("PUT", f"{path}/items/{item['id']}/submission", given)
    prompt_store.push(ws.api, "rater", absolute_manifest("openai:judge", "It is good."), "First")
    with Receiver() as receiver:
        ws.allow(receiver.url)
        ws.api.post("/webhooks", {"name": "commits", "target": receiver.url, "events": ["commit"]})
        lesson = {"ids": [run["id"] for run in runs], "judge": "rater"}
        taught = prompt_store.pull(ws.api, ws.api.post(f"{path}/judge-commits", lesson)["judge"])
        prompt_store.push(ws.api, "a-copy", taught.manifest, "Copied")
        receiver.wait_for(2)
    ws.sdk.delete_project(project_name="app")
    assert tables_holding(ws, "gobbledy") == {"prompt_commits", "deliveries"}

    assert erase(ws, user=USER)["worked_examples"] == 1

    assert tables_holding(ws, "gobbledy") == set()
    left = prompt_store.pull(ws.api, f"rater:{taught.commit}").template.messages
    assert [each.role for each in left] == ["system", "user", "assistant", "user"]
    assert "harmless" in left[1].content


@pytest.mark.slow
def test_a_hard_deleted_example_leaves_the_judge_that_was_taught_it(lite):
    examples = [{"inputs": {"question": f"balderdash {n}"}} for n in range(8)]
    options = {"url": lite.url, "api_key": lite.key, "judge": lambda outputs: [each["output"] for each in outputs]}
    queue = queue_of(tiebreak.compare(lambda inputs: 0, lambda inputs: 1, examples, **options))
    Reviewer(lite.http, queue).work(lambda pair: "left" if pair["left"]["outputs"]["output"] else "right")
    prompt_store.push(lite.api, "picker", pairwise_manifest("openai:judge"), "First")
    first = lite.api.get(f"/annotation-queues/{queue}/verdicts")["items"][0]
    lite.api.post(f"/annotation-queues/{queue}/judge-commits", {"ids": [first["id"]], "judge": "picker"})
    assert "prompt_commits" in tables_holding(lite, first["inputs"]["question"])
    lite.sdk.delete_examples([first["id"]], hard_delete=True)
    assert tables_holding(lite, first["inputs"]["question"]) == set()


@pytest.mark.slow
def test_erased_data_leaves_the_files_of_postgresql():
    with empty_database("postgres", None) as url, server_in_thread(url) as server:
        ws = Workspace(server)
        on_disk = partial(files_holding, ws)
        for user, said in ((USER, SAID), ("u-other", "harmless")):
            a_conversation(ws, user, said)
        wait_for_index(ws)
        assert all(map(on_disk, (USER, SAID)))
        erase(ws, user=USER)
        wait_until(lambda: not any(map(on_disk, (USER, SAID))), 60)  # others' long transactions can put it off
        assert len(query(ws, session=[project_id(ws)], filter='search("harmless")')) == 2


@pytest.mark.slow
def test_an_example_is_found_after_its_trace_has_gone(ws):
    ws.api.request("PATCH", "/privacy", {"mask_traces": True})
    _, child = a_conversation(ws, "zed@example.com", "vanishing")
    other, _ = a_conversation(ws, "amy@example.com", "harmless")
    dataset = ws.sdk.create_dataset("d")
    examples = [{"source_run_id": run["id"], "use_source_run_io": True} for run in (child, other)]
    ws.sdk.create_examples(dataset_id=dataset.id, examples=examples)
    ws.sdk.delete_project(project_name="app")
    assert erase(ws, user="zed@example.com")["examples"] == 1
    assert tables_holding(ws, "vanishing") == set()
    assert [each.inputs for each in ws.sdk.list_examples(dataset_id=dataset.id)] == [{"question": "harmless"}]


@pytest.mark.slow
def test_erasure_by_thread_stays_in_its_workspace(lite):
    stranger = Workspace(lite.server)
    for ws in (lite, stranger):
        a_conversation(ws, "7", "hello")
    assert "Would erase traces: 1" in lite.cli("privacy", "erase", "--thread", "t-7").stdout
    assert "Erased traces: 1, runs: 2" in lite.cli("privacy", "erase", "--thread", "t-7", "--yes").stdout
    assert [len(query(ws, session=[project_id(ws)])) for ws in (lite, stranger)] == [0, 2]
    assert lite.http.post("/privacy/erasures", json={}).status_code == 422


@pytest.mark.slow
@pytest.mark.parametrize("largest_rewritten", [2**28, 0])
def test_erased_and_hard_deleted_data_leaves_the_sqlite_files(tmp_path, monkeypatch, largest_rewritten):
    monkeypatch.setattr("tiebreak.server.db.scrubbing.LARGEST_REWRITTEN", largest_rewritten)
    with own_store(tmp_path) as ws:
        on_disk = partial(files_holding, ws)
        for user, said in ((USER, SAID), ("u-other", "harmless")):
            a_conversation(ws, user, said)
            wait_for_index(ws)
        dataset = ws.sdk.create_dataset("d")
        example = ws.sdk.create_example({"q": json.dumps(["flumberwick"] * 3000)}, dataset_id=dataset.id)
        assert all(map(on_disk, (USER, SAID, "flumberwick")))
        assert erase(ws, user=USER)["file_rewritten"] == bool(largest_rewritten)
        assert not any(map(on_disk, (USER, SAID)))
        ws.sdk.delete_examples([example.id], hard_delete=True)
        wait_until(lambda: not on_disk("flumberwick"))
        assert len(query(ws, session=[project_id(ws)], filter='search("harmless")')) == 2


@pytest.mark.slow
def test_a_long_read_only_delays_the_scrubbing(tmp_path, monkeypatch):
    monkeypatch.setattr("tiebreak.server.db.scrubbing._WAIT_FOR_READERS", 10)
    with own_store(tmp_path) as ws:
        a_conversation(ws, USER, SAID)
        with ws.db.read() as conn:
            conn.execute(unindexed_runs.select()).all()
            assert erase(ws, user=USER).items() >= {"traces": 1, "file_rewritten": False}.items()
        wait_until(lambda: not any(SAID.encode() in file.read_bytes() for file in tmp_path.glob("tiebreak.db*")))
