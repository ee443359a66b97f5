"""Crashes, outages and money."""

import sqlite3
from contextlib import closing

import pytest

from support.fake_provider import Reply
from support.online import LENGTH, Online, answered
from support.runs import at, send
from support.servers import Workspace, empty_database, server_in_thread, server_process, wait_until
from tiebreak.client.api import Api
from tiebreak.server.traces.ingest.admission import IngestionLoad

VERDICT = '{"reason": "Fine.", "relevant": true}'
PRICES = {"input": 0, "output": 1000}  # so a reply of 100 tokens costs ten cents


@pytest.mark.slow
def test_killing_the_server_in_a_backfill_neither_loses_nor_doubles_a_score(tmp_path, provider):
    provider.respond, provider.latency, provider.record = lambda request: VERDICT, 0.05, False
    runs = [answered(name="judged" if number % 8 == 0 else "other") for number in range(1200)]
    options = ("--allow-host", provider.url.removeprefix("http://"))

    def stored(query):
        with closing(sqlite3.connect(next(tmp_path.glob("*.db")))) as db:
            return db.execute(query).fetchall()

    with server_process(tmp_path, *options) as server, closing(Api(server.url, server.key)) as api:
        api.post("/runs/batch", {"post": runs})
        api.request(
            "PUT",
            "/model-connections",
            {"name": "m", "provider": "openai", "base_url": f"{provider.url}/v1", "is_default": True},
        )
        rule = {"display_name": "r", "session_id": api.get("/sessions")[0]["id"], "backfill_from": at(-1)}
        judge = {"structured": {"template": "relevant", "model": "openai:fake"}}
        api.post("/runs/rules", rule | {"code_evaluators": [{"code": LENGTH}]})
        api.post("/runs/rules", rule | {"evaluators": [judge], "filter": "name:judged"})
        wait_until(lambda: provider.calls > 20)
        server.kill()
        server.wait()
    assert 0 < stored("SELECT count(*) FROM feedback WHERE key = 'relevant'")[0][0] < 150

    with server_process(tmp_path, *options) as server, closing(Api(server.url, server.key)) as api:
        api.post("/runs/batch", {"post": runs[:100]})
        wait_until(lambda: not stored("SELECT 1 FROM jobs WHERE kind LIKE 'rules.%'"), 60)
        assert sorted(each["trace_count"] for each in api.get("/runs/rules")) == [150, 1200]
    counts = stored("SELECT key, count(*), count(DISTINCT run_id) FROM feedback GROUP BY key ORDER BY key")
    assert counts == [("length", 1200, 1200), ("relevant", 150, 150)]
    assert provider.calls <= 150 + 16


@pytest.mark.slow
def test_a_dead_provider_and_an_endless_loop_stall_only_their_own_rules(online, judge):
    judge.respond = lambda request: Reply(hang_up=True)
    dead = online.rule(online.judge())
    endless = online.rule(online.code("def perform_eval(run):\n    while True:\n        pass"))
    healthy = online.rule(online.code())
    send(online.ws, *(answered() for _ in range(30)))

    wait_until(lambda: online.read(healthy)["trace_count"] == 30)
    assert "Cannot reach openai:fake" in wait_until(lambda: online.read(dead)["last_error"])
    assert "more than 2 seconds" in wait_until(lambda: online.read(endless)["last_error"], 40)
    assert online.read(healthy)["last_error"] is None
    assert online.read(dead)["backlog"] == 30 and online.read(endless)["backlog"] > 20

    online.api.request("DELETE", f"/runs/rules/{endless}")
    judge.respond = lambda request: VERDICT
    online.api.post(f"/runs/rules/{dead}/retry")
    wait_until(lambda: online.read(dead)["trace_count"] == 30)


@pytest.mark.slow
def test_rules_give_way_to_ingestion_but_each_gets_its_turns(online):
    rules = [online.rule(online.code(f"def perform_eval(run):\n    return {{'k{n}': 1}}")) for n in range(2)]
    load = online.ws.server.service(IngestionLoad)
    with load.counting():  # stands for batches that arrive without a pause
        wait_until(lambda: load.share > 0.9)
        send(online.ws, *(answered() for _ in range(450)))
        wait_until(lambda: all(online.read(rule)["trace_count"] for rule in rules), 60)
        assert all(online.read(rule)["backlog"] for rule in rules)
    assert len(online.scores("k0")) == len(online.scores("k1")) == 450


@pytest.mark.slow
def test_a_rate_limit_is_waited_out(online, judge):
    judge.script(Reply("Slow down", status=429, headers={"retry-after": "1"}))
    online.rule(online.judge())
    send(online.ws, run := answered())
    assert (online.scores("relevant"), judge.calls) == ({run["id"]: 1}, 2)


@pytest.mark.slow
@pytest.mark.parametrize("owner", ["workspace", "evaluator"])
def test_a_cap_holds_while_rules_spend_side_by_side_and_shows_what_it_skipped(both, provider, owner):
    provider.respond, provider.latency = lambda request: Reply(VERDICT, output_tokens=100), 0.05
    both.ws.connect(provider, prices=PRICES)
    shared = both.judge(parameters={"max_tokens": 200})

    def set_cap(dollars):
        if owner == "workspace":
            both.api.request("PUT", "/platform/evaluators/spend-limit", {"limit_usd": dollars})
        else:
            both.api.request("PATCH", f"/platform/evaluators/{shared}", {"spend_limit": {"limit_usd": dollars}})

    set_cap(1.05)
    evaluators = [shared if owner == "evaluator" else both.judge(parameters={"max_tokens": 200}) for _ in range(4)]
    rules = [both.rule(each, filter=f"name:n{number}") for number, each in enumerate(evaluators)]
    send(both.ws, *(answered(name=f"n{number % 4}") for number in range(40)))

    assert len(both.scores("relevant")) == provider.calls == 9  # a tenth could cost twenty cents
    spent = both.api.get("/platform/evaluators/spend-limit")
    assert (spent["spend_usd"], spent["skipped_count"]) == (pytest.approx(0.9), 31)
    skipped = [each["error"] for rule in rules for each in both.log(rule, "skipped")]
    assert skipped == [f"Skipped: the call could pass the {owner}'s weekly cap of $1.05."] * 31

    set_cap(None)
    assert sum(both.api.post(f"/runs/rules/{rule}/retry")["count"] for rule in rules) == 31
    assert len(both.scores("relevant")) == 40


@pytest.mark.slow
def test_the_default_cap_bounds_a_model_without_a_price_and_keeps_room_for_live_traffic(online, judge):
    judge.respond = lambda request: Reply(VERDICT, output_tokens=4_250_000)  # $42.50 at the assumed price
    send(online.ws, answered(), answered())
    evaluator = online.judge()
    rule = online.rule(evaluator, display_name="relevance", backfill_from=at(-1))
    assert len(online.scores("relevant")) == 2
    online.rule(online.judge(), backfill_from=at(-1), transient=True)
    for _ in range(2):
        online.settle()
        send(online.ws, answered())
    assert len(online.scores("relevant")) == judge.calls == 3

    assert "workspace's weekly cap of $100" in online.log(rule, "skipped")[0]["error"]
    listed = online.ws.cli("evaluator", "list").stdout
    assert "failing" in listed and "Spent this week: $127.50 of $100.00. Runs skipped by a cap: 3." in listed
    assert "Skipped" in online.ws.cli("evaluator", "errors", "relevance").stdout
    assert "with no cap" in online.ws.cli("evaluator", "cap", "none").stdout
    assert online.ws.cli("evaluator", "retry", "relevance").stdout == "Runs to try again: 1.\n"
    assert len(online.scores("relevant")) == 4


def test_a_cap_stops_a_model_whose_price_is_unknown(online, judge):
    rule = online.rule(online.judge(), spend_limit={"limit_usd": "5", "window": "weekly"})
    send(online.ws, answered())
    assert "no known price" in wait_until(lambda: online.read(rule)["last_error"])
    assert (judge.calls, online.read(rule)["backlog"]) == (0, 1)


@pytest.mark.slow
def test_two_replicas_call_the_judge_once_for_each_run(provider):
    provider.respond, provider.latency = lambda request: VERDICT, 0.1
    with empty_database("postgres", None) as url, server_in_thread(url) as one, server_in_thread(url) as other:
        online = Online(first := Workspace(one))
        second = Workspace(other, first._owner)
        first.connect(provider)
        second.allow(provider.url)
        online.rule(online.judge())
        for number in range(20):
            send((first, second)[number % 2], *(answered() for _ in range(4)))
        assert len(online.scores("relevant")) == provider.calls == 80
        first.close()
        second.close()


def test_an_awkward_run_never_blocks_the_others(online, judge):
    deep = "x"
    for _ in range(480):
        deep = [deep]
    rules = [online.rule(online.code()), online.rule(online.judge())]
    rules.append(
        online.rule(
            online.judge(
                prompt=[["user", "{{conversation}}{{trajectory}}"]],
                template=None,
                schema={"properties": {"relevant": {"type": "boolean"}}},
            ),
            group_by="thread_id",
            thread_idle_seconds=0,
        )
    )
    awkward = [deep, "a\ud800\0", {"messages": [None, 7, {"role": "user", "content": [1]}]}, None, 10**400]
    send(online.ws, *(answered(each, each, metadata={"thread_id": f"t\ud800{n}"}) for n, each in enumerate(awkward)))
    online.settle()
    assert [len(online.log(rule)) + len(online.log(rule, "failed")) for rule in rules] == [5, 5, 5]
    assert [len(online.log(rule)) >= 2 for rule in rules] == [True] * 3
