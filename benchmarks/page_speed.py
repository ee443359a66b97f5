"""How soon the pages of traces show content in Chromium, in a large project and in one a thousandth of its size.

    python benchmarks/page_speed.py [--runs 1000000] [--home FOLDER]

Filling the store takes minutes; with --home it is kept there and used again.
"""

import argparse
import tempfile
from datetime import UTC, datetime, timedelta
from statistics import median
from uuid import UUID, uuid4

from harness import print_table

from support.browser import chromium
from support.servers import server_process
from tiebreak.client.api import Api

WIDE_TRACE, HUGE_OUTPUT = UUID(int=1), UUID(int=2)
SPANS_PER_TRACE = 5
TIMES = """async () => {
  const paint = await new Promise((resolve) => new PerformanceObserver((list) => {
    for (const entry of list.getEntriesByName("first-contentful-paint")) resolve(entry);
  }).observe({ type: "paint", buffered: true }));
  const [page] = performance.getEntriesByType("navigation");
  return [page.responseEnd - page.requestStart, paint.startTime, page.domContentLoadedEventEnd];
}"""
WHOLE_TREE = """() => new Promise(function check(resolve) {
  if (document.querySelectorAll(".span").length === 5000) resolve(performance.now());
  else requestAnimationFrame(() => check(resolve));
})"""
REACTION = """([link, region]) => new Promise((resolve) => {
  const start = performance.now(), done = () => resolve(performance.now() - start);
  addEventListener("swapped", ({ target }) => target.matches(region) && requestAnimationFrame(() => setTimeout(done)));
  document.querySelector(link).click();
})"""


def span(project, trace_id, start, parent=None, **fields):
    run = {"id": uuid4() if parent else trace_id, "trace_id": trace_id, "parent_run_id": parent}
    times = {"start_time": start, "end_time": start + timedelta(seconds=1)}
    return run | times | {"session_name": project, "name": "step" if parent else "agent", "run_type": "chain"} | fields


def fill(api, project, runs):
    now, traces = datetime.now(UTC), runs // SPANS_PER_TRACE
    for first in range(0, traces, 1000):
        batch = []
        for number in range(first, min(first + 1000, traces)):
            root, start = uuid4(), now - timedelta(seconds=traces - number)
            content = {
                "inputs": {"question": f"Where is order {number}? " * 8},
                "outputs": {"answer": "It left the warehouse on Monday. " * 8},
                "extra": {"metadata": {"thread_id": f"chat-{number // 4}", "plan": f"plan-{number % 7}"}},
                "error": "Timed out" if number % 50 == 0 else None,
            }
            batch.append(span(project, root, start, **content))
            batch += [span(project, root, start, root) for _ in range(SPANS_PER_TRACE - 1)]
        api.post("/runs/batch", {"post": batch})


def add_extremes(api):
    now = datetime.now(UTC)
    spans = [span("extremes", WIDE_TRACE, now)]
    for number in range(1, 5000):
        spans.append(span("extremes", WIDE_TRACE, now + timedelta(milliseconds=number), spans[(number - 1) // 8]["id"]))
    spans.append(span("extremes", HUGE_OUTPUT, now, outputs={"text": "Five megabytes of answer. " * 200_000}))
    api.post("/runs/batch", {"post": spans})


def visit(page, url):
    """Arrive from another of our pages once that has come to rest, as a reader does."""
    page.goto(url.partition("/o/")[0], wait_until="networkidle")
    assert page.goto(url).ok
    return page.evaluate(TIMES)


def load(page, url):
    """Return the median milliseconds to the reply, to first content and to the whole page."""
    samples = [visit(page, url) for _ in range(5)]
    page.wait_for_load_state("networkidle")
    return [median(column) for column in zip(*samples, strict=True)]


def whole_tree(page, url):
    """Return the milliseconds until the spans beyond those in view have followed."""
    visit(page, url)
    return page.evaluate(WHOLE_TREE)


def react(page, link, region):
    """Return the milliseconds from a click to the frame that shows its result."""
    page.wait_for_timeout(500)
    return page.evaluate(REACTION, [link, region])


def measure(page, api, base):
    ids = {project["name"]: project["id"] for project in api.get("/sessions")}
    views = {
        "Traces": "",
        "All runs": "view=runs",
        "Errors": "errors=true",
        "By metadata": "where=metadata.plan = plan-3",
        "Text search": "q=warehouse",
        "Threads": "view=threads",
    }
    empty = load(page, f"{base}/datasets")
    rows = [("An empty page, for scale", f"{empty[0]:.0f}", f"{empty[1]:.0f}", "")]
    for name, query in views.items():
        small, large = (load(page, f"{base}/projects/p/{ids[size]}?{query}") for size in ("small", "large"))
        rows.append((name, f"{large[0]:.0f}", f"{large[1]:.0f}", f"{large[1] / small[1]:.1f}×"))
    print_table(("Page", "Reply, ms", "First content, ms", "Against the small project"), rows)

    wide = load(page, f"{base}/runs/{WIDE_TRACE}")
    wide[2] = median(whole_tree(page, f"{base}/runs/{WIDE_TRACE}") for _ in range(5))
    wide.append(react(page, ".span + .span > a", "#run"))
    huge = load(page, f"{base}/runs/{HUGE_OUTPUT}")
    huge.append(react(page, ".load-rest", ".value"))
    rows = [("5,000 spans, then the next span", *wide), ("A 5 MB output, then all of it", *huge)]
    print()
    print_table(
        ("Page", "Reply, ms", "First content, ms", "Whole page, ms", "Then, ms"),
        [[f"{cell:.0f}" if isinstance(cell, float | int) else cell for cell in row] for row in rows],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--home")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, server_process(options.home or scratch) as server:
        api = Api(server.url, server.key)
        if not api.get("/sessions"):
            fill(api, "small", options.runs // 1000)
            fill(api, "large", options.runs)
            add_extremes(api)
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.goto(api.post("/sign-in-links")["url"])
            measure(page, api, f"{server.url}/o/{api.get('/whoami')['workspace_id']}")


if __name__ == "__main__":
    main()
