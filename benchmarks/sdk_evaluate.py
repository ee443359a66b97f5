"""How much of the SDK's `evaluate` is the server's work, and how reading the results grows with their number.

    python benchmarks/sdk_evaluate.py [--examples 1000] [--db URL]

The application and the evaluator take no time, so everything measured is overhead. CPU time is read from /proc.
"""

import argparse
import os
import time
import warnings
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from uuid import uuid4

import langsmith
from harness import scratch_server


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def measured(step, server):
    before = (time.perf_counter(), time.process_time(), cpu_seconds(server.pid))
    with redirect_stdout(None):
        yield
    after = (time.perf_counter(), time.process_time(), cpu_seconds(server.pid))
    wall, sdk, ours = (end - start for start, end in zip(before, after, strict=True))
    print(f"{step:<24}{wall:>8.2f}{sdk:>10.2f}{ours:>13.2f}{ours / (sdk + ours):>16.0%}")


def correct(outputs, reference_outputs):
    return outputs == reference_outputs


def experiment(client, size):
    examples = [{"inputs": {"n": n, "text": "lorem ipsum " * 40}, "outputs": {"answer": 2 * n}} for n in range(size)]
    dataset = client.create_dataset(f"sums-{uuid4()}")
    client.create_examples(dataset_id=dataset.id, examples=examples)
    return lambda: client.evaluate(lambda inputs: {"answer": inputs["n"] ** 2}, data=dataset.id, evaluators=[correct])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=1000)
    parser.add_argument("--db")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    database = ["--db", options.db] if options.db else []
    with scratch_server(*database) as server:
        client = langsmith.Client(api_url=server.url, api_key=server.key)
        with redirect_stdout(None):
            experiment(client, 5)()  # both sides import lazily
        run = experiment(client, options.examples)
        print(f"{f'{options.examples:,} examples':<24}  wall s  SDK CPU s  server CPU s  server's share")
        with measured("evaluate", server):
            name = run().experiment_name
            client.flush()
        with measured("get_experiment_results", server):
            rows = list(client.get_experiment_results(name=name)["examples_with_runs"])
        assert sum(row.runs[0].feedback_stats["correct"]["n"] for row in rows) == options.examples


if __name__ == "__main__":
    main()
