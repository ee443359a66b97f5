"""The list, its chart and the compare view agree, and none of them rewards a crash or an easier set of examples."""

import html
import re

import pytest
from langsmith import evaluate
from playwright.sync_api import expect

from support.browser import PHONE, check_accessibility
from support.runs import new_run, send

CRASH, UNSCORED = "crash", None


class Bench:
    """Experiments on 30 numbered examples."""

    def __init__(self, ws):
        self.ws, self.dataset = ws, ws.sdk.create_dataset("numbers").id
        metadata = [
            {"parity": "odd" if n % 2 else "even"} | ({"rare": ["a", "b"]} if n == 29 else {}) for n in range(30)
        ]
        rows = [{"dataset_id": self.dataset, "inputs": {"n": n}, "metadata": metadata[n]} for n in range(30)]
        self.examples = [each["id"] for each in ws.api.post("/examples/bulk", rows)]

    def run(self, name, results, key="right"):
        """`results` holds, by the example's number, a score or a list with one for each repetition."""
        experiment = str(self.ws.sdk.create_project(name, reference_dataset_id=self.dataset).id)
        runs, marks = [], []
        for n, several in results.items():
            for result in several if isinstance(several, list) else [several]:
                runs.append(new_run(start=n, session_name=name, reference_example_id=self.examples[n]))
                if result == CRASH:
                    runs[-1]["error"] = "ZeroDivisionError"
                elif result is not UNSCORED:
                    marks.append({"run_id": runs[-1]["id"], "key": key, "score": result})
        send(self.ws, *runs)
        for mark in marks:
            self.ws.api.post("/feedback", mark)
        return experiment

    def page(self, name, *experiments, **query):
        query |= {"selectedSessions": ",".join(experiments)}
        reply = self.ws.http.get(f"/o/{self.ws.id}/datasets/{self.dataset}/{name}", params=query)
        assert reply.status_code == 200, reply.text
        return reply.text

    def summary(self, *experiments, row="right", **query):
        """The words in each experiment's cell."""
        cells = re.search(rf'<th scope="row">{row}\b.*?</tr>', self.page("compare", *experiments, **query), re.DOTALL)
        return [words(each) for each in re.findall("<td>(.*?)</td>", cells[0], re.DOTALL)]

    def listed(self, name):
        return words(re.search(rf'">{name}</a></td>(.*?)</tr>', self.page("experiments"), re.DOTALL)[1])

    def charted(self):
        return {int(n): float(mean) for mean, n in re.findall(r"right: (-?[\d.]+) · #(\d+)", self.page("experiments"))}

    def shown(self, *experiments, **query):
        page = self.page("compare", *experiments, limit=50, **query)
        return [int(n) for n in re.findall(r'class="row-link"[^>]*>\D*(\d+)', page)]


def words(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def scores(right, wrong=(), crashed=(), unscored=()):
    kinds = ((right, 1), (wrong, 0), (crashed, CRASH), (unscored, UNSCORED))
    return {n: result for numbers, result in kinds for n in numbers}


def test_crashing_on_the_hard_examples_is_a_regression(ws):
    bench = Bench(ws)
    a, c = bench.run("A", scores(range(24), range(24, 30))), bench.run("C", scores(range(20), crashed=range(20, 30)))
    assert bench.summary(a, c) == ["0.8", "0.667 −0.133 4 regressed in right"]
    assert bench.summary(a, c, row="Runs")[1].endswith("10 errors 10 regressed by crashing")
    assert sorted(bench.shown(a, c, change="regressed")) == sorted(bench.shown(a, c)[:10]) == [*range(20, 30)]
    assert bench.shown(a, c, change="regressed", key="right") == [20, 21, 22, 23]
    assert bench.shown(a, c, change="improved") == bench.shown(c, a, change="crashed") == []
    assert len(bench.shown(c, a, change="recovered")) == 10
    assert bench.charted() == {1: 0.8, 2: 0.667} and bench.listed("C").startswith("0.667 30 30 10")

    nothing = bench.run("Nothing", scores((), crashed=range(30)))
    assert bench.summary(a, nothing)[1] == "0 −0.8 24 regressed in right"
    assert bench.charted() == {1: 0.8, 2: 0.667, 3: 0} and bench.listed("Nothing").startswith("0 30 30 30")


def test_an_evaluator_cannot_praise_a_crash(lite):
    bench = Bench(lite)

    def short(outputs):
        return not outputs.get("output")

    def crashing(inputs):
        return {"output": "words" * (10 // (inputs["n"] // 10))}

    names = [
        evaluate(app, data="numbers", evaluators=[short], client=lite.sdk).experiment_name
        for app in (lambda inputs: {"output": "words"}, crashing)
    ]
    lite.sdk.flush()
    ids = [str(lite.sdk.read_project(project_name=name).id) for name in names]
    assert bench.summary(*ids, row="short") == ["0", "0"]


@pytest.mark.parametrize(
    ("config", "before", "after", "shown"),
    [
        ({"min": 1, "max": 5}, [4, 4], [4, CRASH], "2.5 −1.5 1 regressed in right"),
        ({}, [-1, -3], [-1, CRASH], "-1"),
        ({"lower": True}, [0, 0], [0, CRASH], "0.5 +0.5 1 regressed in right"),
        ({"lower": True, "max": 10}, [2, 2], [2, CRASH], "6 +4 1 regressed in right"),
        ({"lower": True}, [2, 90], [2, CRASH], "2"),
    ],
)
def test_a_crash_is_the_worst_score_on_any_scale(lite, config, before, after, shown):
    bench, bounds = Bench(lite), {name: value for name, value in config.items() if name != "lower"}
    lite.sdk.create_feedback_config(
        "right", feedback_config={"type": "continuous"} | bounds, is_lower_score_better="lower" in config
    )
    ids = bench.run("before", dict(enumerate(before))), bench.run("after", dict(enumerate(after)))
    assert bench.summary(*ids)[1] == shown and bench.shown(*ids, change="regressed") == [1]
    first, second = bench.charted().values()
    assert second >= first if "lower" in config else second <= first


def test_a_few_spot_checks_are_not_drowned_by_crashes(lite):
    bench = Bench(lite)
    checked = bench.run("Checked", scores(range(2), unscored=range(2, 20), crashed=range(20, 30)))
    assert bench.summary(checked) == ["1"] and bench.listed("Checked").startswith("on 2 1 30")


@pytest.mark.slow
def test_changes_and_the_chart_are_over_the_same_examples(lite):
    bench = Bench(lite)
    a = bench.run("A", scores(range(24), range(24, 30)))
    easy = bench.run("Easy", scores(range(19), [19]))
    unjudged = bench.run("Unjudged", scores(range(24), unscored=range(24, 30)))
    bench.run("Trial", scores(range(2)))
    for experiment, f1 in ((a, 0.8), (easy, 0.95), (unjudged, 0.9)):
        lite.api.post("/feedback", {"key": "f1", "score": f1, "session_id": experiment})
    assert bench.summary(a, easy, unjudged)[1:] == [
        "0.95 −0.05 1 regressed in right over the 20 examples scored in both",
        "1 no change over the 24 examples scored in both",
    ]
    assert bench.summary(a, easy, unjudged, row="f1")[1:] == ["0.95 other examples were answered", "0.9 +0.1"]
    assert "which ran 30. Easy ran 20 and shares 20." in words(bench.page("compare", a, easy, unjudged))
    assert "odd 15 right 0.8 right 0.9 −0.1 1 regressed" in words(bench.page("compare", a, easy, group="parity"))
    assert bench.charted() == {1: 1, 3: 1}
    assert "over the 24 examples that these experiments share, and leaves out #2, #4" in words(
        bench.page("experiments")
    )
    assert ["Differ" in bench.listed(name) for name in ("A", "Easy", "Unjudged", "Trial")] == [False, True, False, True]


@pytest.mark.parametrize("crashes_alone", [False, True])
def test_a_partial_experiment_hides_no_other_ones_failures(lite, crashes_alone):
    bench = Bench(lite)
    if not crashes_alone:
        bench.run("A", scores(range(8), range(8, 10)))
    bench.run("C", scores(range(6), crashed=range(6, 10)))
    bench.run("Unjudged", scores(range(6), unscored=range(6, 10)))
    bench.run("Skipped", scores(range(6)))
    assert bench.charted() == ({1: 0.6} if crashes_alone else {1: 0.8, 2: 0.6})


def test_the_chart_outlasts_a_missing_score_and_a_smaller_dataset(lite):
    bench = Bench(lite)
    bench.run("A", scores(range(15), range(15, 30)))
    bench.run("B", scores(range(29), unscored=[29]))
    assert bench.charted() == {1: 0.5, 2: 1}
    lite.sdk.delete_examples(bench.examples[20:])
    bench.run("After", scores(range(10), range(10, 20)))
    assert bench.charted() == {1: 0.75, 2: 1, 3: 0.5}


def test_each_example_counts_once_in_pages_and_each_score_once_in_the_sdk(ws):
    bench = Bench(ws)
    uneven = bench.run("Uneven", {0: [1] * 7, 1: 1, 2: 1, 3: 0, 4: 0})
    flaky = bench.run("Flaky", {0: [1, 1, 1, CRASH], 1: [1, 0]})
    assert bench.summary(uneven) == ["0.6"] and bench.listed("Uneven").startswith("0.6 5 11")
    assert bench.summary(flaky) == ["0.625"] and bench.listed("Flaky").startswith("0.625")
    stats = ws.sdk.read_project(project_id=uneven, include_stats=True).feedback_stats["right"]
    assert (stats["n"], stats["avg"]) == (11, pytest.approx(9 / 11))
    assert "0.818" not in ws.http.get(f"/o/{ws.id}/projects/p/{uneven}", headers={"x-region": "figures"}).text


def test_filtering_and_grouping_by_any_metadata(lite, visit):
    bench = Bench(lite)
    a, c = bench.run("A", scores(range(24), range(24, 30))), bench.run("C", scores(range(20), crashed=range(20, 28)))
    assert bench.shown(a, metadata="rare") == bench.shown(a, metadata=["rare=b", " "]) == [29]
    assert "Did you mean" in bench.page("compare", a, metadata="partiy = odd")

    page = visit(lite, f"/datasets/{bench.dataset}/experiments")
    check_accessibility(page, "experiments-differing")
    page.goto(f"{lite.url}/o/{lite.id}/datasets/{bench.dataset}/compare?selectedSessions={a},{c}")
    page.get_by_role("link", name="8 regressed by crashing").click()
    expect(page.locator(".results td.worse")).to_have_count(8)
    check_accessibility(page, "compare-crashes")
    page.get_by_role("link", name="8 regressed by crashing").click()
    expect(page.locator(".results .row-link")).to_have_count(25)
    for condition, count in (("parity = odd", 15), ("rare != a", 14)):
        page.get_by_label("Filter by the examples' metadata").fill(condition)
        page.keyboard.press("Enter")
        expect(page.locator(".results .row-link")).to_have_count(count)
    page.get_by_role("button", name="Group").click()
    page.get_by_role("link", name="rare", exact=True).click()
    page.get_by_role("link", name="Remove the filter rare != a").click()
    expect(page.get_by_role("region", name="Groups").get_by_role("rowheader")).to_have_text(
        ["(not set) 14", "a 1", "b 1"]
    )
    check_accessibility(page, "compare-metadata")
    page.set_viewport_size(PHONE["viewport"])
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
