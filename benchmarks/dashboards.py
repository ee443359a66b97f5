"""How long dashboards take over many runs, and how far counting lags behind ingestion."""

import argparse
import json
import random
import statistics
import time

import httpx2
from harness import print_table, scratch_server

from support.runs import used
from support.servers import wait_until
from support.traffic import live_run

BATCH = 1000
DAYS = 7
PERIODS = ("1h", "6h", "24h", "7d", "30d", "90d")


def load(http, count):
    """Every run is a trace of its own, the worst case. Each day has two commits, and a fifth of runs have a score."""
    dice = random.Random(0)
    for first in range(0, count, BATCH):
        runs = []
        for place in range(first, min(first + BATCH, count)):
            days_ago = DAYS * (1 - place / count)
            fields = {"seconds": dice.lognormvariate(0, 0.8), "error": "boom" if dice.random() < 0.02 else None}
            commit = f"{int(days_ago) + (dice.random() < 0.1):08x}" * 8
            runs.append(live_run(commit, ago=days_ago * 86400, run_type="llm", metadata=used(700, 200), **fields))
        http.post("/runs/batch", content=json.dumps({"post": runs})).raise_for_status()
        scores = [{"run_id": run["id"], "key": "correct", "score": int(dice.random() < 0.9)} for run in runs[::5]]
        parts = [(f"feedback.{each['run_id']}", (None, json.dumps(each), "application/json")) for each in scores]
        http.post("/runs/multipart", files=parts).raise_for_status()


def milliseconds(http, path, **params):
    def once():
        began = time.perf_counter()
        http.get(path, params=params).raise_for_status()
        return (time.perf_counter() - began) * 1000

    return f"{statistics.median(once() for _ in range(7)):.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--db", help="a PostgreSQL URL; by default a scratch SQLite store")
    options = parser.parse_args()
    with (
        scratch_server(*(["--db", options.db] if options.db else [])) as server,
        httpx2.Client(base_url=server.url, headers={"x-api-key": server.key}, timeout=120) as http,
    ):
        http.post("/repos", json={"repo_handle": "triage", "is_public": False}).raise_for_status()
        began = time.perf_counter()
        load(http, options.runs)
        stored = time.perf_counter()

        def board():
            return http.get("/monitoring/dashboard", params={"project": "app", "period": "30d"}).json()

        wait_until(lambda: not board()["is_behind"], seconds=3600)
        total = board()["total"]
        assert (total["traces"], total["scores"]["correct"]["count"]) == (options.runs, -(-options.runs // 5)), total
        lag = time.perf_counter() - stored
        print(f"{options.runs:,} runs were sent in {stored - began:.0f} s, and all counted {lag:.1f} s later.\n")
        project = http.get("/sessions", params={"name": "app"}).json()[0]["id"]
        ways = {
            "Project, JSON": ("/monitoring/dashboard", {"project": "app"}),
            "Project, page": (f"/o/-/projects/p/{project}/dashboard", {}),
            "Prompt, page": ("/o/-/dashboards/prompts/triage", {}),
        }
        http.follow_redirects = True
        print_table(
            ("Median ms", *PERIODS),
            (
                (name, *(milliseconds(http, path, period=each, **asked) for each in PERIODS))
                for name, (path, asked) in ways.items()
            ),
        )


if __name__ == "__main__":
    main()
