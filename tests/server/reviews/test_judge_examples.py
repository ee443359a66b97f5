"""Teaching a judge from the terminal. The reviewers are scripts, and the model follows its worked examples."""

import json
from uuid import uuid4

import pytest

import tiebreak
from support.reviewers import Reviewer, queue_of


def is_taught(request):
    return any(message["role"] == "assistant" for message in request.body["messages"])


@pytest.mark.slow
def test_a_taught_judge_is_scored_on_the_labels_that_it_was_not_shown(lite, provider):
    provider.respond = lambda request: {
        "reason": "So it seems.",
        "winner": "AB"[("Long" in request.section("answer_b")) != is_taught(request)],
    }
    endpoint = {"base_url": f"{provider.url}/v1"}
    report = tiebreak.compare(
        lambda inputs: "Short {and} right.",
        lambda inputs: "Long and wrong.",
        [{"inputs": {"n": n}} for n in range(10)],
        judge={"model": "openai:judge"} | endpoint,
        url=lite.url,
        api_key=lite.key,
    )
    queue = queue_of(report)
    reviewer = Reviewer(lite.http, queue)
    while taken := reviewer.take():
        reviewer.answer(taken[0], "left" if "Short" in str(reviewer.see(taken[0])["left"]) else "right", "It is right.")
    listed = lite.cli("judge", "disagreements", queue).stdout
    assert "people: baseline; the judge: candidate" in listed
    ids = [line.split()[0] for line in listed.splitlines() if "people:" in line]
    taught = lite.cli("judge", "teach", queue, *ids[:2]).stdout.strip()
    scored = lite.cli("judge", "score", queue, taught, "--base-url", endpoint["base_url"])
    assert "better on 8 and worse on 0" in scored.stdout, scored.stderr
    assert provider.requests[-1].text.count("It is right.") == 2
    records = json.loads(lite.cli("judge", "records", "--json").stdout)
    assert [(each["agreement"]["rate"], each["passed"]) for each in records] == [(1, None), (0, None), (0, False)]
    again = lite.http.post(f"{reviewer.path}/judge-commits", json={"ids": ids[:1], "judge": taught})
    assert (again.status_code, "new to the judge" in again.text) == (422, True)


@pytest.mark.slow
def test_a_scoring_judge_learns_from_single_runs_and_serves_in_a_comparison(lite, provider):
    provider.respond = lambda request: {
        "reason": "",
        "score": float(is_taught(request) and "good" in request.section("output")),
    }
    lite.api.post(
        "/feedback-configs", {"feedback_key": "stars", "feedback_config": {"type": "continuous", "min": 1, "max": 5}}
    )
    queue = lite.api.post("/annotation-queues", {"name": "rated", "rubric_items": [{"feedback_key": "stars"}]})["id"]
    ids = [str(uuid4()) for _ in range(4)]
    for run_id, (word, stars) in zip(ids, [("good", 5), ("good", 4), ("good", 5), ("bad", 1)], strict=True):
        lite.api.post("/runs", {"id": run_id, "name": "app", "run_type": "chain", "inputs": {}, "outputs": {"a": word}})
        (item,) = lite.api.post(f"/annotation-queues/{queue}/runs", [run_id])
        path = f"/annotation-queues/{queue}/items/{item['id']}/submission"
        lite.api.request("PUT", path, {"answers": {"stars": {"score": stars}}})
    old = lite.cli("judge", "create", "rater", "--model", "openai:judge", "--criterion", "It is good.", "--absolute")
    lesson = {"ids": ids[:1], "judge": old.stdout.strip()}
    new = lite.api.post(f"/annotation-queues/{queue}/judge-commits", lesson)["judge"]
    scored = lite.cli("judge", "score", "rated", new, "--base-url", f"{provider.url}/v1")
    assert "better on 2 and worse on 0" in scored.stdout, scored.stderr
    options = {"scores": [{"prompt": new, "base_url": f"{provider.url}/v1"}], "review": False}
    examples = [{"inputs": {"n": n}} for n in range(6)]
    report = tiebreak.compare(
        lambda inputs: "bad", lambda inputs: "good", examples, url=lite.url, api_key=lite.key, **options
    )
    assert report.wins == 6


def test_personal_data_reaches_neither_a_reviewer_nor_a_judge(lite):
    run_id, texts = str(uuid4()), {"inputs": {"from": "someone@example.com"}, "outputs": {"a": "Hello."}}
    lite.api.post("/runs", {"id": run_id, "name": "app", "run_type": "chain"} | texts)
    queue = lite.api.post("/annotation-queues", {"name": "rated", "rubric_items": [{"feedback_key": "good"}]})["id"]
    path, page = f"/annotation-queues/{queue}", f"/o/{lite.id}/queues/{queue}"
    (item,) = lite.api.post(f"{path}/runs", [run_id])
    lite.api.request("PUT", f"{path}/items/{item['id']}/submission", {"answers": {"good": {"score": 1}}})
    for each in (page, f"{page}/review/{item['id']}", f"{path}/verdicts"):
        assert "someone@" not in lite.http.get(each).raise_for_status().text
