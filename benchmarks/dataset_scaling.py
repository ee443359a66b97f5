"""What dataset calls cost at 10,000 examples, and how that grows at ten times the size.

    python benchmarks/dataset_scaling.py [--examples 10000] [--db URL]

Times include the client, which is the LangSmith SDK wherever it has the call.
"""

import argparse
import time
from uuid import uuid4

import langsmith
from harness import print_table, scratch_server

from tiebreak.client.api import Api


def measure(sdk, api, count):
    seconds = {}

    def timed(name, call):
        start = time.perf_counter()
        result = call()
        seconds[name] = time.perf_counter() - start
        return result

    dataset = sdk.create_dataset(str(uuid4())).id
    rows = [
        {"inputs": {"q": f"question {n} " * 10}, "reference_outputs": {"a": str(n)}, "metadata": {"group": n % 10}}
        for n in range(count)
    ]
    uploaded = timed("Upload", lambda: sdk.create_examples(dataset_id=dataset, examples=rows))
    timed("Edit one", lambda: sdk.update_example(uploaded["example_ids"][0], outputs={"a": "x"}, dataset_id=dataset))
    assert timed("List all", lambda: sum(1 for _ in sdk.list_examples(dataset_id=dataset))) == count
    timed("List a tenth by metadata", lambda: list(sdk.list_examples(dataset_id=dataset, metadata={"group": 3})))
    timed("List versions", lambda: list(sdk.list_dataset_versions(dataset_id=dataset)))
    timed("Diff", lambda: sdk.diff_dataset_versions(dataset, from_version=uploaded["as_of"], to_version="latest"))
    timed("Export JSON Lines", lambda: api.send("GET", f"/datasets/{dataset}/jsonl"))
    exported = timed("Export CSV", lambda: api.send("GET", f"/datasets/{dataset}/csv").content)
    upload = {"data": {"name": str(uuid4())}, "files": {"file": ("data.csv", exported)}}
    for name in ("Import CSV", "Import it again"):
        timed(name, lambda: api.request("POST", "/datasets/import", **upload))
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=10_000)
    parser.add_argument("--db")
    options = parser.parse_args()
    with scratch_server(*(["--db", options.db] if options.db else [])) as server, Api(server.url, server.key) as api:
        sdk = langsmith.Client(api_url=server.url, api_key=server.key, auto_batch_tracing=False)
        _, small, large = (measure(sdk, api, count) for count in (10, options.examples, 10 * options.examples))
    print_table(
        ("Call", f"{options.examples:,} examples", f"{10 * options.examples:,}", "Growth"),
        [(name, f"{small[name]:.3f} s", f"{large[name]:.3f} s", f"{large[name] / small[name]:.1f}×") for name in small],
    )


if __name__ == "__main__":
    main()
