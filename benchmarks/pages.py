"""Time to first content of the heaviest pages, in Chromium against a real server.

    python benchmarks/pages.py [--examples 10000] [--runs 1000000]

The target is 200 ms. The first three rows show what small pages cost on this machine, and their first visits
include compiling the templates.
"""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import langsmith
from harness import print_table, scratch_server

import tiebreak
from support.browser import chromium
from support.runs import new_run
from tiebreak.client.api import Api

VISITS = 5
SPANS = 5000
WORDS = "Thanks for writing. I have passed ticket {} to the billing team, who will reply within {}. " * 3
TIMINGS = """() => new Promise((resolve) => new PerformanceObserver((seen) => {
  const [paint] = seen.getEntriesByName("first-contentful-paint"), [page] = performance.getEntriesByType("navigation");
  if (paint) resolve([page.responseEnd - page.requestStart, paint.startTime, page.decodedBodySize / 1000]);
}).observe({type: "paint", buffered: true}))"""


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


def send_traces(api, count):
    def send(start):
        runs = []
        for n in range(start, min(start + 1000, count), 4):
            texts = {"inputs": {"n": n}, "outputs": answer("a day", {"n": n})}
            root = new_run("triage", start=n / 1000, metadata={"user": f"user {n % 500}"}, **texts)
            runs += [root, *(new_run(f"step {step}", root, n / 1000, **texts) for step in range(3))]
        api.post("/runs/batch", {"post": runs})

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(send, range(0, count, 1000)))


def send_heavy_traces(api):
    spans = [new_run("agent", seconds=SPANS / 10, session_name="heavy")]
    for n in range(1, SPANS):
        spans.append(new_run(f"step {n}", spans[(n - 1) // 20], n / 10, inputs={"n": n}))
    long = new_run("essay", session_name="heavy", outputs={"text": "All work and no play.\n" * (5_000_000 // 22)})
    api.post("/runs/batch", {"post": [*spans, long]})
    return spans[0]["id"], long["id"]


def experiments_url(home, report):
    ids = ",".join(str(each.id) for each in report.experiments.values())
    return f"{home}/datasets/{report.dataset_id}/compare?selectedSessions={ids}"


def visit(page, url):
    reply = page.goto(url)
    assert reply.ok, f"{url} answered {reply.status}"
    return page.evaluate(TIMINGS)


def time_click(page, link, then):
    began = time.perf_counter()
    link.evaluate("(link) => link.click()")
    page.wait_for_selector(then, state="attached")
    page.evaluate("new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))")
    return f"{1000 * (time.perf_counter() - began):.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--examples", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=1_000_000)
    options = parser.parse_args()
    with scratch_server() as server:
        api = Api(server.url, server.key)
        small, report = run_comparison(server, "few", 20), run_comparison(server, "tickets", options.examples)
        send_traces(api, options.runs)
        wide, long = send_heavy_traces(api)
        home = report.url.partition("/comparisons")[0]
        projects = {each["name"]: f"{home}/projects/p/{each['id']}" for each in api.get("/sessions")}
        sides = experiments_url(home, report)
        pages = {
            "An empty list": f"{home}/prompts",
            "Report on 20 examples": small.url,
            "Two experiments of 20": experiments_url(home, small),
            f"Report on {options.examples:,} examples": report.url,
            "… its regressions in one slice": f"{report.url}?show=regressed&slice=topic=topic+3",
            "Home": home,
            f"Two experiments of {options.examples:,}": sides,
            "… their regressions as a diff": f"{sides}&change=regressed&view=diff",
            "… grouped by metadata": f"{sides}&group=topic",
            "The dataset's experiments": f"{home}/datasets/{report.dataset_id}/experiments",
            f"Project of {options.runs:,} runs": projects["app"],
            f"Trace of {SPANS:,} spans": f"{projects['heavy']}/r/{wide}",
            "Output of 5 MB": f"{projects['heavy']}/r/{long}",
        }
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.goto(api.post("/sign-in-links")["url"])
            rows = []
            for name, url in pages.items():
                first, *later = (visit(page, url) for _ in range(1 + VISITS))
                served, painted, size = map(statistics.median, zip(*later, strict=True))
                rows.append([name, *(f"{figure:.0f}" for figure in (first[1], painted, served, size))])
            print_table(["Page", "First visit, ms", "Later visits, ms", "Of which the server, ms", "HTML, kB"], rows)

            clicks = [["Show all of the 5 MB", time_click(page, page.locator(".load-rest").first, ".whole")]]
            page.goto(f"{projects['heavy']}/r/{wide}")
            span = page.locator(".row-link").last
            opened = f"#run h2:text-is('{span.locator('.clip').text_content()}')"
            clicks.append(["Open the trace's last span", time_click(page, span, opened)])
            print()
            print_table(["Click", "ms"], clicks)


if __name__ == "__main__":
    main()
