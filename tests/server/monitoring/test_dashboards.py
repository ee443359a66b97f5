import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from uuid import uuid4

import pytest

from support.runs import names, new_run, project_id, send, used
from support.servers import wait_until
from support.traffic import live_run, score, settle
from tiebreak.server.privacy import retention

OLD, NEW = "a" * 64, "b" * 64


def board(ws, **asked):
    settle(ws)
    return ws.api.get("/monitoring/dashboard", **{"project": "app"} | asked)


def test_figures_are_split_by_commit_and_agree_in_every_period(ws):
    old = [live_run(OLD, seconds=place + 1, ago=600) for place in range(100)]
    root = live_run(error="boom")
    call = new_run(
        "llm", root, run_type="llm", metadata=used(100, 20) | {"prompt_name": "triage", "prompt_commit": NEW}
    )
    send(ws, *old, root, call, live_run(), live_run(seconds=None), live_run(OLD, ago=10 * 86400))
    score(ws, [*old[:4], call], [1, 1, 1, 0, 0.25])

    for period in ("1h", "6h", "24h", "7d"):
        shown = board(ws, period=period)
        by_commit = {each["commit"]: each["total"] for each in shown["series"]}
        assert {commit: each["traces"] for commit, each in by_commit.items()} == {OLD: 100, NEW: 1, None: 1}
        assert sum(point["figures"]["traces"] for each in shown["series"] for point in each["points"]) == 102
    assert board(ws, period="30d")["total"]["traces"] == board(ws, period="90d")["total"]["traces"] == 103
    assert by_commit[OLD]["scores"] == {"correct": {"count": 4, "mean": 0.75}}
    assert [by_commit[OLD][f"latency_p{each}"] for each in (50, 95, 99)] == pytest.approx([50, 95, 99], rel=0.02)
    assert (by_commit[NEW]["error_rate"], by_commit[NEW]["tokens"]) == (1, 120)
    assert by_commit[NEW]["cost"] == pytest.approx(27e-6)
    assert by_commit[NEW]["scores"]["correct"]["mean"] == 0.25


@pytest.mark.slow
def test_late_changed_and_repeated_writes_neither_lose_nor_double_a_count(ws):
    dice, runs = random.Random(7), [live_run(OLD) for _ in range(12)]
    ids, sent, scores = {run["id"]: uuid4() for run in runs}, {}, {}
    for step in range(90):
        run = dice.choice(runs)
        match dice.choice(["send", "send", "fail", "score", "score", "unscore"]):
            case "send":
                send(ws, run)
                sent.setdefault(run["id"], False)
            case "fail" if run["id"] in sent:
                send(ws, patch=[run | {"error": "late"}])
                sent[run["id"]] = True
            case "score":
                scores[run["id"]] = dice.choice([0, 0.1, 1, 1e90])
                score(ws, [run], [scores[run["id"]]], id=ids[run["id"]])
            case "unscore" if run["id"] in scores:
                ws.api.request("DELETE", f"/feedback/{ids[run['id']]}")
                del scores[run["id"]]
        if step % 9 == 8 and sent:
            total, due = board(ws)["total"], [each for run_id, each in scores.items() if run_id in sent]
            assert (total["traces"], total["errors"]) == (len(sent), sum(sent.values()))
            expected = {"count": len(due), "mean": pytest.approx(sum(due) / len(due))} if due else None
            assert total["scores"].get("correct") == expected


@pytest.mark.slow
def test_runs_and_feedback_written_side_by_side_are_all_counted(ws):
    def write(_):
        runs = [live_run(OLD) for _ in range(10)]
        score(ws, runs[:5], [1] * 5)
        send(ws, *runs)
        score(ws, runs[5:], [0] * 5)
        settle(ws)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(16)))
    total = board(ws)["total"]
    assert (total["traces"], total["scores"]["correct"]) == (160, {"count": 160, "mean": 0.5})


def test_feedback_may_name_a_trace_whose_root_has_another_id(ws):
    root = live_run(OLD, trace_id=str(uuid4()), dotted_order=None)
    assert not send(ws, root)
    settle(ws)
    score(ws, [{"id": root["trace_id"]}, root], [1, 0])
    assert board(ws)["total"]["scores"] == {"correct": {"count": 2, "mean": 0.5}}


def test_a_trace_of_two_prompts_counts_once_for_its_project_and_once_for_each(ws):
    root = live_run(OLD, ago=7200)
    send(ws, root, new_run(parent=root, metadata={"prompt_name": "reply", "prompt_commit": NEW}))
    assert [board(ws, **asked)["total"]["traces"] for asked in ({}, {"prompt": "triage"}, {"prompt": "reply"})] == [
        1
    ] * 3
    assert board(ws, prompt="triage", tag="staging")["series"] == []


def test_deleted_traces_and_projects_leave_the_figures(ws):
    ws.api.post("/repos", {"repo_handle": "triage", "is_public": False})
    runs = [live_run(OLD) for _ in range(3)]
    send(ws, *runs)
    assert board(ws)["total"]["traces"] == 3
    ws.api.post("/runs/delete", {"session_id": project_id(ws), "trace_ids": [runs[0]["id"]]})
    assert board(ws)["total"]["traces"] == 2
    ws.sdk.delete_project(project_name="app")
    settle(ws)
    assert ws.api.get("/monitoring/dashboard", prompt="triage")["series"] == []


def test_figures_outlive_the_retention_period(ws, monkeypatch):
    monkeypatch.setattr(retention, "GRACE", timedelta())
    send(ws, old := live_run(OLD, ago=20 * 86400))
    settle(ws)
    ws.api.request("PATCH", "/privacy", {"base_days": 14})
    wait_until(lambda: not names(ws, session=[project_id(ws)]))
    score(ws, [old], [1])
    assert board(ws, period="30d")["total"]["traces"] == 1


def test_many_commits_fold_into_one_series_and_awkward_labels_are_survived(ws):
    runs = [live_run(f"{place:064x}") for place in range(9)]
    send(ws, *runs, live_run("nul\x00"), live_run("x" * 5000), live_run(OLD, prompt=["list"], tag=7))
    score(ws, runs[:1], [1], key="k\x00ey")
    shown = board(ws)
    assert [each["is_rest"] for each in shown["series"]] == [False] * 5 + [True]
    assert shown["total"]["traces"] == 12
    assert list(shown["total"]["scores"]) == ["k\x00ey"]


def test_a_dashboard_needs_a_known_subject_and_a_reader(lite):
    for asked, status in [
        ({}, 422),
        ({"project": "no"}, 404),
        ({"prompt": "no"}, 404),
        ({"prompt": "x", "period": "y"}, 422),
    ]:
        assert lite.http.get("/monitoring/dashboard", params=asked).status_code == status
    assert lite.as_role("application").http.get("/monitoring/dashboard?project=app").status_code == 403
