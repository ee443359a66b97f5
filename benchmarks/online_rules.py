"""What ten online rules cost ingestion: the same runs, sent as fast as one server takes them, with and without.

python benchmarks/online_rules.py [--traces 5000] [--rounds 3]
"""

import argparse
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import httpx2
from harness import FakeProvider, print_table, scratch_server

from support.runs import new_run, used

TRACES_PER_BATCH = 25
CODE = "def perform_eval(run):\n    return {'%s': len(run['outputs']['answer']) < 2000}"
WORDS = "Where is the order that I placed last week, and can I still change its address? " * 8


def trace(project, number):
    content = {"inputs": {"question": f"{number} {WORDS}"}, "outputs": {"answer": f"{WORDS} {number}"}}
    labels = {"environment": "prod", "plan": ("free", "gold")[number % 2], "thread_id": f"t{number // 4}"}
    root = new_run("support", session_name=project, metadata=labels, **content)
    call = new_run("model", root, run_type="llm", metadata=used(300, 100), **content)
    return [root, call, new_run("search", root, run_type="tool", **content), new_run("format", root, **content)]


def ten_rules():
    """Five run code on every trace or every other, three call a judge on a tenth, and two wait for feedback."""
    roots = {"filter": "is_root:true"}
    filters = [roots, roots, {"filter": "run_type:llm"}, roots | {"environment": "prod"}]
    filters.append({"filter": "name:search", "trace_filter": "metadata.plan:gold"})
    filters += [{"filter": "feedback.thumbs:0"}, {"filter": "feedback.relevant:0"}]
    rules = [each | {"code_evaluators": [{"code": CODE % f"code{number}"}]} for number, each in enumerate(filters)]
    for template in ("relevant", "concise", "non_toxic"):
        judge = {"structured": {"template": template, "model": "openai:gpt-4o-mini"}}
        rules.append(roots | {"sampling_rate": 0.1, "evaluators": [judge]})
    return rules


def measure(http, rules, traces):
    """Return runs stored a second, the seconds more until all are scored, and how many were."""
    project = http.post("/sessions", json={"name": uuid4().hex}).json()
    for rule in rules:
        http.post("/runs/rules", json=rule | {"display_name": "rule", "session_id": project["id"]}).raise_for_status()
    batches = [
        json.dumps({"post": [run for n in range(first, first + TRACES_PER_BATCH) for run in trace(project["name"], n)]})
        for first in range(0, traces, TRACES_PER_BATCH)
    ]
    began = time.perf_counter()
    with ThreadPoolExecutor(2) as senders:
        list(senders.map(lambda batch: http.post("/runs/batch", content=batch).raise_for_status(), batches))
    stored, scored = time.perf_counter(), [0]
    while rules:
        now = http.get("/runs/rules", params={"session_id": project["id"]}).json()
        if errors := [rule["last_error"] for rule in now if rule["last_error"]]:
            raise SystemExit(f"A rule failed: {errors[0]}")
        scored = [rule["trace_count"] for rule in now]
        if max(scored) >= len(batches) * TRACES_PER_BATCH and not any(rule["backlog"] for rule in now):
            break
        time.sleep(0.25)
    caught_up = time.perf_counter()
    time.sleep(3)  # lets the search index catch up, so that every round starts alike
    return 4 * len(batches) * TRACES_PER_BATCH / (stored - began), caught_up - stored, sum(scored)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    verdict = {"reason": "Fine.", "relevant": True, "concise": True, "non_toxic": True}
    with (
        FakeProvider(lambda request: verdict, latency=0.3, record=False) as provider,
        scratch_server("--allow-host", provider.url.removeprefix("http://")) as server,
        httpx2.Client(base_url=server.url, headers={"x-api-key": server.key}, timeout=60, trust_env=False) as http,
    ):
        connection = {"name": "fake", "provider": "openai", "base_url": f"{provider.url}/v1", "is_default": True}
        http.put("/model-connections", json=connection).raise_for_status()
        measure(http, ten_rules(), 100)
        rounds = [
            (measure(http, [], options.traces)[0], *measure(http, ten_rules(), options.traces))
            for _ in range(options.rounds)
        ]
    print_table(
        ["Runs/s, no rules", "Runs/s, ten rules", "Ratio", "Evaluations", "Seconds to catch up"],
        [
            (f"{bare:,.0f}", f"{ruled:,.0f}", f"{ruled / bare:.2f}", count, f"{lag:.1f}")
            for bare, ruled, lag, count in rounds
        ],
    )
    print(f"\nMedian cost to ingestion: {1 - statistics.median(ruled / bare for bare, ruled, *_ in rounds):.0%}")


if __name__ == "__main__":
    main()
