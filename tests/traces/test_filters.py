import json
import random
from datetime import timedelta

import pytest

from support.runs import at, names, new_run, query, send, used
from support.servers import wait_until
from tiebreak.server.traces import search
from tiebreak.server.traces.tables import labels, unindexed_runs

# Each filter, with what it means for a run's facts.
ATOMS = {
    'eq(name, "a")': lambda f: f["name"] == "a",
    'in(name, ["a", "b"])': lambda f: f["name"] in "ab",
    'notlike(name, "A%")': lambda f: f["name"] != "a",
    'eq(status, "error")': lambda f: f["failed"],
    'like(error, "%TIME_ut%")': lambda f: f["failed"],
    "eq(error, null)": lambda f: not f["failed"],
    'gt(latency, "1500ms")': lambda f: (f["seconds"] or 0) > 1.5,
    "neq(latency, 1)": lambda f: f["seconds"] != 1,
    f'lt(start_time, "{at(3)}")': lambda f: f["start"] < 3,
    "eq(is_root, true)": lambda f: f["root"] is f,
    'has(tags, "x")': lambda f: "x" in f["tags"],
    'neq(tags, "y")': lambda f: "y" not in f["tags"],
    """has(metadata, '{"n": 1}')""": lambda f: f["metadata"].get("n") == 1,
    'exists(metadata, "user")': lambda f: "user" in f["metadata"],
    'and(eq(metadata_key, "n"), gte(metadata_value, 2))': lambda f: f["metadata"].get("n", 0) >= 2,
    """has(metadata, '{"user": {"tier": 2}}')""": lambda f: "user" in f["metadata"],
    'and(eq(feedback_key, "ok"), eq(feedback_score, 0))': lambda f: f["scores"].get("ok") == 0,
    'search("Red FOX")': lambda f: {"red", "fox"} <= set(f["words"]),
    'like(inputs, "%ox%")': lambda f: "fox" in f["words"],
    'and(eq(input_key, "q"), like(input_value, "red%"))': lambda f: f["words"][0] == "red",
}


def some_filter(rng, depth=2):
    kind = rng.choice(["atom", "and", "or", "not"]) if depth else "atom"
    if kind == "atom":
        return rng.choice(list(ATOMS.items()))
    parts = [some_filter(rng, depth - 1) for _ in range(1 if kind == "not" else rng.randint(2, 3))]
    combine = {"and": all, "or": any, "not": lambda results: not any(results)}[kind]
    return f"{kind}({', '.join(text for text, _ in parts)})", lambda f: combine(test(f) for _, test in parts)


def some_runs(ws, rng):
    everyone = []
    for number in range(40):
        facts = {
            "name": rng.choice("abc"),
            "start": rng.randrange(6),
            "seconds": rng.choice([None, 1, 2]),
            "failed": rng.random() < 0.3,
            "tags": rng.sample("xyz", rng.randrange(3)),
            "metadata": dict(rng.sample([("n", rng.randint(1, 3)), ("user", {"tier": 2}), ("m", 1)], 2)),
            "scores": {key: rng.randrange(2) for key in rng.sample(["ok", "tone"], rng.randrange(3))},
            "words": rng.sample(["red", "fox", "dog"], 2),
        }
        facts["root"] = everyone[-1]["root"] if number % 4 else facts
        facts["run"] = new_run(
            parent=facts["root"].get("run"),
            error="Timeout" if facts["failed"] else None,
            inputs={"q": " ".join(facts["words"])},
            **{name: facts[name] for name in ("name", "start", "seconds", "tags", "metadata")},
        )
        everyone.append(facts)
        for key, score in facts["scores"].items():
            ws.http.post(
                "/feedback", json={"run_id": facts["run"]["id"], "key": key, "score": score}
            ).raise_for_status()
    send(ws, *(facts["run"] for facts in everyone))
    return everyone


def test_filters_agree_with_a_simple_model(ws):
    rng = random.Random(1)
    everyone = some_runs(ws, rng)
    for text, test in [*ATOMS.items(), *(some_filter(rng) for _ in range(40))]:
        expected = {
            "filter": [f for f in everyone if test(f)],
            "trace_filter": [f for f in everyone if test(f["root"])],
            "tree_filter": [f for f in everyone if any(test(g) for g in everyone if g["root"] is f["root"])],
        }
        for kind, matching in expected.items():
            found = query(ws, select=["id"], **{kind: text})
            assert sorted(run["id"] for run in found) == sorted(f["run"]["id"] for f in matching), (kind, text)


@pytest.mark.parametrize("selectors", [{}, {"filter": "tags:t"}, {"order": "asc"}])
def test_paging_neither_repeats_nor_skips_while_runs_arrive(ws, selectors):
    sent = [new_run(start=number // 7, tags=["t"]) for number in range(20)]
    send(ws, *sent)
    seen, cursor = [], None
    while cursor or not seen:
        page = ws.http.post("/runs/query", json={"limit": 3, "cursor": cursor} | selectors).json()
        seen += [run["id"] for run in page["runs"]]
        cursor = page["cursors"]["next"]
        send(ws, new_run(start=1, tags=["t"]), patch=[{"id": seen[-1], "outputs": {"seen": True}}])
    assert len(seen) == len(set(seen)) and {run["id"] for run in sent} <= set(seen)


@pytest.mark.parametrize("most_listed", [0, 5000])
def test_search_is_the_same_before_and_after_indexing(ws, monkeypatch, most_listed):
    monkeypatch.setattr(search, "INDEX_DELAY", timedelta(seconds=0.3))
    monkeypatch.setattr(search, "_MOST_LISTED", most_listed)
    first = new_run("first", outputs={"a": "Straße — order #4711; 東京都に行く, हिन्दी"})
    send(ws, first, new_run("second", start=1, inputs={"q": ["order", {"deep": "京東"}]}))

    def check(expected):
        for _ in range(2):
            assert {text: names(ws, query=text) for text in expected} == expected
            wait_until(lambda: not rows_of(ws, unindexed_runs.select().filter_by(workspace_id=ws.id)))

    both = ["first", "second"]
    check({"ORDER": both, "strasse 4711": ["first"], "東京": ["first"], "हिन्दी": ["first"], "ord": [], '"*': []})
    send(ws, patch=[{"id": first["id"], "outputs": {"a": "refund"}}])
    check({"order": ["second"], "refund": ["first"]})


def rows_of(ws, statement):
    with ws.db.read() as conn:
        return conn.execute(statement).all()


def test_deleting_a_trace_leaves_nothing_of_it(ws):
    root = new_run("doomed", metadata={"user": f"only-{ws.id}", "env": "prod"})
    send(ws, root, new_run("child", root, metadata=used(3)), new_run("kept", metadata={"env": "prod"}))
    ws.http.post("/feedback", json={"run_id": root["id"], "key": "ok", "score": 1}).raise_for_status()
    project_id = str(ws.sdk.read_project(project_name="app").id)
    reply = ws.http.post("/runs/delete", json={"session_id": project_id, "trace_ids": [root["id"]]})
    assert reply.json() == {"deleted": 2}
    assert names(ws) == names(ws, filter='exists(metadata, "env")') == ["kept"]
    assert not list(ws.sdk.list_feedback()) and not rows_of(ws, labels.select().filter_by(value=f"only-{ws.id}"))


def test_every_operator_on_every_field_answers_or_is_refused(ws):
    send(ws, new_run(metadata={"k": 1}, inputs={"q": 1}))
    refusal = ws.http.post("/runs/query", json={"filter": "eq(nmae, 1)"})
    assert refusal.status_code == 422 and "'nmae'" in refusal.text
    rng = random.Random(2)
    values = ["null", "true", "1e300", "9" * 60, '"\\u0000"', '"\\ud800"', '"a\\\\"', '"0001-01-01T00:00+10:00"', '""']
    for field in refusal.json()["detail"].rstrip(".").partition("They have: ")[2].split(", "):
        for operator in ("eq", "neq", "gt", "like", "has", "exists", "in"):
            value = rng.choice(values)
            text = f"{operator}({field}, {f'[{value}]' if operator == 'in' else value})"
            assert ws.http.post("/runs/query", content=json.dumps({"filter": text})).status_code in (200, 422), text
