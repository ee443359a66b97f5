"""Ingestion, queries and memory in a store of a million runs, against the same store at a tenth of that.

Then prompt pulls and rollbacks while ingestion runs at full rate. Needs Linux and wrk.
"""

import argparse
import json
import re
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from statistics import median

import httpx2
from harness import print_table, pull_rate, resident_megabytes, server_process, timed
from traffic import BATCH, PROJECT, Traffic

import tiebreak
from support.servers import wait_until
from tiebreak.client import prompt_store
from tiebreak.client.api import Api
from tiebreak.templates import build_manifest

CONNECTIONS, BURST, ROUNDS = 4, 10_000, 3


class Store:
    def __init__(self, servers):
        self.servers, self.traffic, self.runs = servers, Traffic(), 0
        self.clients = [httpx2.Client(base_url=s.url, headers={"x-api-key": s.key}, timeout=300) for s in servers]
        self.http, self.api = self.clients[0], Api(servers[0].url, servers[0].key)

    def send(self, batches):
        """Return the runs stored a second."""
        batches, turn, before = iter(batches), threading.Lock(), self.runs

        def sender(number):
            while True:
                with turn:
                    if not (batch := next(batches, None)):
                        return
                    self.runs += BATCH
                path, headers, body = batch
                post = partial(self.clients[number % len(self.clients)].post, path, content=body, headers=headers)
                while (reply := post()).status_code == 503:
                    time.sleep(1)
                reply.raise_for_status()

        with ThreadPoolExecutor(CONNECTIONS) as pool:
            seconds = timed(lambda: list(pool.map(sender, range(CONNECTIONS))))
        return (self.runs - before) / seconds

    def settle(self):
        """Wait for the text index and the dashboards to catch up."""
        while re.search(
            r'^tiebreak_jobs\{kind="(traces.index|monitoring.count)"', self.http.get("/metrics").text, re.M
        ):
            time.sleep(0.25)

    def grow(self, size):
        before = self.runs
        batches = (self.traffic.otlp() for _ in range(before, size, BATCH))
        return (size - before) / timed(lambda: (self.send(batches), self.settle()))

    def burst(self, build):
        rate = self.send([build() for _ in range(BURST // BATCH)])
        self.settle()
        return rate


def queries(store):
    project = store.api.get("/sessions", name=PROJECT)[0]["id"]
    newest = {"session": [project], "is_root": True, "limit": 50}
    oldest = store.api.post("/runs/query", newest | {"order": "asc"})["runs"]
    for run in oldest:
        store.api.post("/feedback", {"id": run["id"], "run_id": run["id"], "key": "thumbs", "score": 0})
    common, usual, *_, rare = store.traffic.words[:3000]
    runs = {
        "Newest 50": {},
        "One trace": {"trace": oldest[7]["trace_id"], "is_root": None},
        "One run": {"id": [oldest[7]["id"]]},
        "A thread": {"filter": "thread_id:chat-7"},
        "A time range": {"end_time": oldest[-1]["start_time"]},
        "Errors": {"error": True},
        "Name": {"filter": "name:lookup_order", "is_root": None},
        "Metadata, common": {"filter": "metadata.plan:plan-3"},
        "Metadata, rare": {"filter": "metadata.thread_id:chat-7"},
        "Metadata, two keys": {"filter": "metadata.plan:plan-3 metadata.ls_model_name:gpt-4o-mini", "is_root": None},
        "Metadata, any value": {"filter": "metadata.user:*"},
        "Metadata, a pattern": {"filter": "metadata.user:user-1*"},
        "Feedback": {"filter": "feedback.thumbs:0"},
        "Latency": {"filter": "latency:>2.5"},
        "Root's filter": {"filter": "run_type:llm", "trace_filter": "feedback.thumbs:0", "is_root": None},
        "Tree's filter": {"tree_filter": "name:lookup_order status:error"},
        "Input's words": {"filter": "input.input:n70"},
        "Text in one trace": {"query": "n70"},
        "Text in 1% of runs": {"query": rare},
        "Text in every run": {"query": f"{common} {usual}"},
    }
    asked = {name: ("/runs/query", newest | body) for name, body in runs.items()}
    threads = {"project_id": project, "min_start_time": oldest[0]["start_time"]}
    asked["Threads"] = ("/v2/threads/query", threads)
    asked["Threads with an error"] = ("/v2/threads/query", threads | {"filter": "status:error"})
    asked["Threads by metadata"] = ("/v2/threads/query", threads | {"filter": "metadata.plan:plan-3"})
    asked["Statistics of every trace"] = ("/runs/stats", {"session": [project], "is_root": True})
    for name, (path, body) in asked.items():
        found = store.api.post(path, body)
        assert found.get("runs") or found.get("items") or found.get("run_count"), name
        ask = partial(store.http.post, path, content=json.dumps(body))
        yield f"{name}, ms", median(timed(ask) for _ in range(9)) * 1000


def measure(store, size):
    figures = {"Runs a second without a pause, indexed and counted": store.grow(size)} | dict(queries(store))
    for name, build in (("OTLP", store.traffic.otlp), ("multipart", store.traffic.multipart)):
        figures[f"Runs a second in a burst, {name}"] = median(store.burst(build) for _ in range(ROUNDS))
    return figures | {"Memory of a server, MB": resident_megabytes(store.servers[0].pid)}


def under_load(store):
    api, server = store.api, store.servers[-1]
    texts = ([{"role": "user", "content": f"Version {number}. {{ticket}}"}] for number in range(6))
    *earlier, _ = [prompt_store.push(api, "triage", build_manifest(text), tags=["prod"]).commit for text in texts]
    api.request(
        "PUT",
        "/policies/triage",
        {"prompts": ["triage"], "tags": ["prod"], "dataset": "any", "checks": [{"name": "a", "use": "valid_json"}]},
    )
    stop, delays = threading.Event(), []
    with (
        ThreadPoolExecutor() as pool,
        tempfile.TemporaryDirectory() as cache,
        tiebreak.Prompts(cache_dir=cache, url=server.url, api_key=server.key) as prompts,
    ):
        prompts.get("triage:prod")
        rate = pool.submit(store.send, iter(lambda: None if stop.is_set() else store.traffic.otlp(), None))
        time.sleep(6)  # until the text index is being built too
        for commit in reversed(earlier):
            began = time.monotonic()
            api.post("/releases/triage/rollback", {"to": commit})
            wait_until(lambda commit=commit: prompts.get("triage:prod").commit == commit)
            delays.append(time.monotonic() - began)
            time.sleep(1)
        pulls = pull_rate(server, "triage/prod")
        stop.set()
    print(f"\nWhile {rate.result():,.0f} runs a second were stored, a rollback reached a runtime in", end=" ")
    print(f"{median(delays):.2f} s (the slowest of {len(delays)}: {max(delays):.2f} s),", end=" ")
    print(f"and 32 connections pulled {pulls['req_per_s']:,.0f} prompts a second, p99 {pulls['p99_ms']:.0f} ms.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--db", help="the URL of an empty PostgreSQL database; by default a scratch SQLite store")
    parser.add_argument("--replicas", type=int, default=1, help="needs --db")
    parser.add_argument("--home", help="an empty folder in which to keep the store")
    options = parser.parse_args()
    with ExitStack() as stack:
        home = options.home or stack.enter_context(tempfile.TemporaryDirectory())
        database = ["--db", options.db] if options.db else []
        store = Store([stack.enter_context(server_process(home, *database)) for _ in range(options.replicas)])
        small, large = measure(store, options.runs // 10), measure(store, options.runs)
        rows = [(name, small[name], large[name]) for name in small]
        print_table(
            ("", f"{options.runs // 10:,} runs", f"{options.runs:,} runs", "Ratio"),
            [(name, *(f"{v:,.0f}" if v >= 20 else f"{v:.1f}" for v in (a, b)), f"{b / a:.2f}") for name, a, b in rows],
        )
        under_load(store)


if __name__ == "__main__":
    main()
