"""Time to a verdict: `tiebreak.compare` against the SDK's three `evaluate` calls, and against the ideal.

Both call the same functions, which wait on loopback endpoints with a fixed latency, under the same concurrency limits,
and store their results in the same server.
"""

import argparse
import io
import json
import random
import threading
from contextlib import redirect_stderr, redirect_stdout
from http.client import HTTPConnection
from statistics import fmean

import langsmith
from harness import FakeProvider, print_table, scratch_server, timed

import tiebreak

CANDIDATES = {"loser": 0.3, "equal": 0.5, "winner": 0.7}


def caller(provider):
    connections, body = threading.local(), json.dumps({"model": "m", "messages": []})

    def call():
        if not hasattr(connections, "open"):
            connections.open = HTTPConnection(provider.url.removeprefix("http://"))
        connections.open.request("POST", "/v1/chat/completions", body)
        connections.open.getresponse().read()

    return call


def functions(application, judge, share, seed):
    def side(name):
        def answer(inputs):
            application()
            return {"side": name}

        return answer

    def prefer(inputs, outputs):
        judge()
        rng = random.Random(f"{seed} {share} {inputs['n']}")
        winner = None if rng.random() < 0.2 else "candidate" if rng.random() < share else "baseline"
        return [int(output["side"] == winner) for output in outputs]

    return side("baseline"), side("candidate"), prefer


def recipe(client, baseline, candidate, prefer, concurrency):
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        names = [
            client.evaluate(side, data="bench", max_concurrency=concurrency).experiment_name
            for side in (baseline, candidate)
        ]
        langsmith.evaluate(
            tuple(names), evaluators=[prefer], max_concurrency=concurrency, randomize_order=True, client=client
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=300)
    parser.add_argument("--latency", type=float, default=0.2, help="seconds a call, for the application and the judge")
    parser.add_argument("--concurrency", type=int, default=8)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    endpoint = {"latency": options.latency, "record": False}
    with scratch_server(), FakeProvider(**endpoint) as application, FakeProvider(**endpoint) as judge:
        client, calls = langsmith.Client(), (caller(application), caller(judge))
        examples = [{"inputs": {"n": n}} for n in range(options.examples)]
        client.create_examples(dataset_id=client.create_dataset("bench").id, examples=examples)
        limits = {"concurrency": options.concurrency, "judge_concurrency": options.concurrency, "review": False}

        def ours(share, seed, **more):
            baseline, candidate, prefer = functions(*calls, share, seed)
            return timed(tiebreak.compare, baseline, candidate, "bench", judge=prefer, **limits, **more)

        rows, ratios = [], []
        for name, share in CANDIDATES.items():
            theirs = timed(recipe, client, *functions(*calls, share, 0), options.concurrency)
            before = judge.calls
            mine = fmean(ours(share, seed) for seed in range(options.seeds))
            ratios.append((mine, theirs))
            bill = (judge.calls - before) / options.seeds / options.examples
            rows.append((name, f"{mine:.1f} s", f"{theirs:.1f} s", f"{mine / theirs:.2f}", f"{bill:.2f}"))
        mine, theirs = map(fmean, zip(*ratios, strict=True))
        rows.append(("mean", f"{mine:.1f} s", f"{theirs:.1f} s", f"{mine / theirs:.2f}", ""))
        print_table(("Candidate", "Tiebreak", "SDK recipe", "Time ratio", "Judge calls ratio"), rows)
        ideal, full = 2 * options.examples * options.latency / options.concurrency, ours(0.7, 0, early_stop=False)
        print(f"\nA full comparison took {full:.1f} s: {full / ideal:.2f} times the ideal {ideal:.1f} s.")


if __name__ == "__main__":
    main()
