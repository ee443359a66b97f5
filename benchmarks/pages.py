"""Time to first content of the heaviest pages, in Chromium against a real server. The target is 200 ms.

    python benchmarks/pages.py [--examples 10000] [--runs 1000000]

Times the pages of comparisons and experiments beside those of 20 examples, then page_speed.py's pages of traces.
"""

import argparse
from functools import partial

import langsmith
import page_speed
from harness import print_table, scratch_server

import tiebreak
from support.browser import chromium
from tiebreak.client.api import Api

WORDS = "Thanks for writing. I have passed ticket {} to the billing team, who will reply within {}. " * 3


def answer(wait, inputs):
    return {"reply": WORDS.format(*[inputs["n"], wait] * 3), "n": inputs["n"]}


def polite(outputs):
    return "!" not in outputs["reply"]


def prefer(inputs, outputs):
    best = "a week" if inputs["n"] % 5 == 0 else "a day"
    return [int(best in each["reply"]) for each in outputs]


def run_comparison(server, name, examples):
    sdk = langsmith.Client(api_url=server.url, api_key=server.key)
    dataset = sdk.create_dataset(name)
    rows = [{"inputs": {"n": n}, "metadata": {"topic": f"topic {n % 8}"}} for n in range(examples)]
    sdk.create_examples(dataset_id=dataset.id, examples=rows)
    sides = partial(answer, "a week"), partial(answer, "a day")
    return tiebreak.compare(*sides, name, checks=[polite], judge=prefer, slice_by=["topic"], review=False)


def pages_of(home, report):
    dataset = f"{home}/datasets/{report.dataset_id}"
    sides = f"{dataset}/compare?selectedSessions={','.join(str(each.id) for each in report.experiments.values())}"
    return {
        "Report": report.url,
        "Report: regressions in one slice": f"{report.url}?show=regressed&slice=topic=topic+3",
        "Two experiments": sides,
        "Two experiments: regressions as a diff": f"{sides}&change=regressed&view=diff",
        "Two experiments: grouped": f"{sides}&group=topic",
        "A dataset's experiments": f"{dataset}/experiments",
    }


def measure(page, small, large):
    rows = []
    for name, url in large.items():
        baseline = page_speed.load(page, small[name])[1]
        # The server remembers a little about what was just looked at, so the first visit is the slowest.
        first = page_speed.visit(page, url)[1]
        reply, content, _ = page_speed.load(page, url)
        rows.append((name, f"{reply:.0f}", f"{content:.0f}", f"{first:.0f}", f"{content / baseline:.1f}×"))
    print_table(("Page", "Reply, ms", "First content, ms", "On the first visit, ms", "Against 20 examples"), rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--examples", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=1_000_000)
    options = parser.parse_args()
    with scratch_server() as server:
        api = Api(server.url, server.key)
        small, large = run_comparison(server, "few", 20), run_comparison(server, "many", options.examples)
        page_speed.fill(api, "small", options.runs // 1000)
        page_speed.fill(api, "large", options.runs)
        page_speed.add_extremes(api)
        home = large.url.partition("/comparisons")[0]
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.goto(api.post("/sign-in-links")["url"])
            print(f"A comparison of {options.examples:,} examples\n")
            measure(page, pages_of(home, small), pages_of(home, large))
            print(f"\nA project of {options.runs:,} runs\n")
            page_speed.measure(page, api, home)


if __name__ == "__main__":
    main()
