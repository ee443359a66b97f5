import re
from datetime import UTC, datetime

import pytest
from langsmith import evaluate
from playwright.sync_api import expect

from support.browser import check_accessibility
from support.runs import new_run, send
from support.servers import wait_until
from tiebreak.server.experiments import grid_cache

BIG = 2**63
# For each example: `right` and `waffle` (lower is better) in the source, then in the other experiment.
SCORES = {"same": (1, 2, 1, 2), "slip": (1, 2, 0.8, 2), "fall": (1, 2, 0, 1), "rise": (0, 2, 1, 3), "<b>": (1, 2, 1, 2)}


@pytest.fixture
def compared():
    def create(ws):
        dataset = ws.sdk.create_dataset("questions")
        examples = [{"inputs": {"q": q}, "metadata": {"topic": "long" if len(q) > 3 else "short"}} for q in SCORES]
        ids = ws.sdk.create_examples(dataset_id=dataset.id, examples=examples)["example_ids"]
        ws.sdk.create_feedback_config("waffle", feedback_config={"type": "continuous"}, is_lower_score_better=True)
        experiments = []
        for side, name in enumerate(("before", "after")):
            version = ws.sdk.read_dataset_version(dataset_id=dataset.id, tag="latest").as_of.isoformat()
            setup = {"models": [f"openai:model-{side}"], "prompts": ["team/triage:prod"], "tools": [{"name": "look"}]}
            metadata = setup | {"dataset_version": version}
            experiments.append(str(ws.sdk.create_project(name, reference_dataset_id=dataset.id, metadata=metadata).id))
            for place, (example, (question, scores)) in enumerate(zip(ids, SCORES.items(), strict=True)):
                odd = side and question == "<b>"
                run = new_run(start=place, seconds=9 if side and question == "rise" else 1, session_name=name)
                run |= {"reference_example_id": str(example), "outputs": {"order": BIG + side}}
                send(ws, run | ({"error": "<i>boom</i>", "extra": {"metadata": {"region": "eu"}}} if odd else {}))
                marks = [{"key": key, "score": scores[2 * side + at]} for at, key in enumerate(("right", "waffle"))]
                for mark in (*marks, {"key": "tone", "value": "curt" if odd else "warm"}):
                    ws.api.post("/feedback", mark | {"run_id": run["id"]})
            ws.api.post("/feedback", {"key": "f1", "score": 0.5 + side / 4, "session_id": experiments[-1]})
            ws.sdk.create_examples(dataset_id=dataset.id, examples=[{"inputs": {"q": f"added after {name}"}}])
        return dataset, experiments

    return create


def test_picking_experiments_and_following_their_regressions(lite, visit, compared):
    dataset, (before, after) = compared(lite)
    page = visit(lite, f"/datasets/{dataset.id}")
    page.get_by_role("link", name="Experiments").click()
    expect(page.get_by_role("link", name="right: 0.56 · #2")).to_be_visible()
    expect(page.get_by_role("cell", name="openai:model-1")).to_be_visible()
    check_accessibility(page, "experiments")
    page.get_by_label("Select all rows").check()
    page.get_by_role("link", name="Compare", exact=True).click()
    expect(page).to_have_url(re.compile(f"selectedSessions={before},{after}$"))

    rows = page.locator(".results .row-link")
    expect(rows).to_have_text(["fall", "<b>", "rise", "slip", "same"])
    expect(page.get_by_text("ran on different versions of the dataset")).to_be_visible()
    expect(page.get_by_role("row", name="Models")).to_contain_text(re.compile(r"model-0\s*openai:model-1"))
    expect(page.locator(".results tbody tr").first.locator(".badge.good")).to_contain_text("waffle")
    check_accessibility(page, "compare-experiments")
    page.get_by_role("link", name="2 regressed in waffle").click()
    expect(rows).to_have_text(["rise", "<b>"])
    page.get_by_role("link", name="3 regressed in right").click()
    expect(rows).to_have_text(["fall", "<b>", "slip"])
    page.get_by_role("link", name="Diff").click()
    expect(page.locator("del").first).to_have_text(str(BIG))
    expect(page.locator("ins").first).to_have_text(str(BIG + 1))

    page.get_by_label("Change").select_option("")
    expect(rows).to_have_count(5)
    page.get_by_label("Score or label").fill("<0.5")
    expect(rows).to_have_text(["fall", "<b>"])
    page.get_by_label("Score or label").fill("")
    expect(rows).to_have_count(5)
    page.get_by_role("button", name="Group").click()
    page.get_by_role("link", name="topic").click()
    check_accessibility(page, "compare-groups")
    page.get_by_role("link", name="short").click()
    expect(rows).to_have_text(["<b>"])
    expect(page.locator(".results")).to_contain_text("<i>boom</i>")


@pytest.mark.slow
def test_filters_and_orders_are_read_from_the_url(ws, compared):
    dataset, (before, after) = compared(ws)
    path = f"/o/{ws.id}/datasets/{dataset.id}/compare"

    def shown(**query):
        reply = ws.http.get(path, params={"selectedSessions": f"{before},{after}"} | query)
        assert reply.status_code == 200, reply.text
        return [name.replace("&lt;b&gt;", "<b>") for name in re.findall('class="row-link"[^>]*>([^<]*)', reply.text)]

    assert shown(change="improved") == ["fall", "rise"]
    assert shown(change="improved", key="waffle") == ["fall"]
    assert shown(selectedSessions=f"{after},{before}", change="improved", key="waffle") == ["rise", "<b>"]
    assert shown(order="improvement", key="right")[0] == shown(order="slowest")[0] == "rise"
    assert shown(order="lowest", key="right", of=after)[:3] == ["fall", "<b>", "slip"]
    assert shown(order="first") == shown(selectedSessions=after) == list(SCORES)
    assert shown(status="error") == shown(score="curt") == shown(filter='eq(metadata_key, "region")') == ["<b>"]
    assert shown(status="error", of=before) == shown(filter="eq(") == []
    assert shown(slower=2.5) == ["rise"]
    assert shown(group="topic", value="=short") == shown(group="absent", value="none", status="error") == ["<b>"]
    for wrong in ({"selectedSessions": "nonsense"}, {"selectedSessions": before, "slower": "nan"}):
        assert ws.http.get(path, params=wrong).status_code in (400, 422)


@pytest.mark.parametrize(
    ("repetitions", "chip", "mark"), [(1, "preferred 3", "Preferred"), (2, "Mispaired 3", "Mispaired")]
)
def test_the_sdks_pairwise_link_opens_its_results(lite, visit, capsys, repetitions, chip, mark):
    dataset = lite.sdk.create_dataset("numbers")
    lite.sdk.create_examples(dataset_id=dataset.id, examples=[{"inputs": {"n": n}} for n in range(3)])
    page = visit(lite, f"{lite.url}/datasets/{dataset.id}/compare")
    expect(page.get_by_text("No experiments yet")).to_be_visible()
    check_accessibility(page, "experiments-empty")

    def first_is_best(outputs):
        return [1, 0]

    options = {"data": "numbers", "client": lite.sdk, "num_repetitions": repetitions}
    names = tuple(evaluate(lambda inputs: inputs, **options).experiment_name for _ in range(2))
    lite.sdk.flush()
    evaluate(names, evaluators=[first_is_best], client=lite.sdk)
    lite.sdk.flush()
    page.goto(lite.url + re.findall(r"/datasets/\S+comparativeExperiment=\S+", capsys.readouterr().out)[0])
    page.get_by_role("link", name=chip).click()
    expect(page.locator(".results").get_by_text(f"{mark}: first_is_best")).to_have_count(3)
    expect(page.get_by_text("are not counted")).to_have_count(repetitions - 1)
    check_accessibility(page, f"pairwise-{repetitions}")


def test_an_experiment_opened_as_it_starts_fills_in(lite, visit):
    dataset = lite.sdk.create_dataset("numbers")
    example = lite.sdk.create_example({"n": "seven"}, dataset_id=dataset.id)
    experiment = lite.sdk.create_project("fresh", reference_dataset_id=dataset.id)
    page = visit(lite, f"{lite.url}/datasets/{dataset.id}/compare?selectedSessions={experiment.id}")
    expect(page.get_by_text("No runs yet")).to_be_visible()
    send(lite, new_run(session_name="fresh", reference_example_id=str(example.id), seconds=None))
    expect(page.get_by_role("row", name="seven")).to_contain_text("Running", timeout=15_000)


def test_a_large_experiment_is_read_as_it_ends_and_again_only_once_it_changes(ws, compared, monkeypatch):
    dataset, (before, _) = compared(ws)
    readings, read = [], grid_cache.counting_crashes
    monkeypatch.setattr(grid_cache, "counting_crashes", lambda *given: readings.append(1) or read(*given))
    monkeypatch.setattr(grid_cache, "_LARGE", 2)
    monkeypatch.setattr(grid_cache, "_SECONDS_UNCHECKED", 0)
    ws.sdk.update_project(before, end_time=datetime.now(UTC))
    wait_until(lambda: readings)

    def listed(**query):
        url = f"/o/{ws.id}/datasets/{dataset.id}/compare"
        return re.search(r"<b>(\d+) example", ws.http.get(url, params={"selectedSessions": before} | query).text)[1]

    assert (listed(score="=7"), listed(group="topic", value="=long"), len(readings)) == ("0", "4", 1)
    run = ws.api.post("/runs/query", {"session": [before]})["runs"][0]
    mark = next(ws.sdk.list_feedback(run_ids=[run["id"]], feedback_key=["right"]))
    ws.sdk.update_feedback(mark.id, score=7)
    assert (listed(score="=7"), listed(score="=7"), len(readings)) == ("1", "1", 2)
    ws.sdk.delete_feedback(mark.id)
    assert listed(score="=7") == "0"
