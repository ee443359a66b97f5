"""Reviewing in a real browser. The reviewers are scripts."""

import re
from uuid import uuid4

from playwright.sync_api import expect

import tiebreak
from support.browser import PHONE, check_accessibility
from support.reviewers import Reviewer, queue_of
from support.team import Team


def press(page, key):
    """Press a key that leaves the item, and wait until it is gone."""
    item = page.locator("[data-item]").get_attribute("data-item")
    page.keyboard.press(key)
    expect(page.locator(f"[data-item='{item}']")).to_have_count(0)
    return item


def test_a_queue_is_reviewed_by_keyboard_and_its_candidate_promoted(lite, tmp_path, visit):
    team = Team(lite, tmp_path, review=True)
    commit = team.push("quality 2")
    report = team.compare(commit)
    page = visit(lite, f"/comparisons/{report.id}")
    expect(page.locator(".card", has_text="People's review")).to_contain_text("0 labelled, 8 to go")
    check_accessibility(page, "report-awaiting-review")
    page.get_by_role("link", name="See the queue").click()
    check_accessibility(page, "review-queue-open")
    page.keyboard.press("s")

    def better():
        return "1" if "quality 2" in page.locator("[data-answer=A]").inner_text() else "2"

    skipped = press(page, "s")
    page.keyboard.press("c")
    page.keyboard.type("a slip: 1 or 2?")
    page.keyboard.press("Enter")
    mistaken = press(page, "4")
    page.keyboard.press("z")
    expect(page.locator(f"[data-item='{mistaken}']")).to_be_visible()
    expect(page.get_by_label("Comment")).to_have_value("a slip: 1 or 2?")
    check_accessibility(page, "review-pair")
    assert [press(page, better()) for _ in range(8)][-1] == skipped
    page.get_by_role("link", name="See the results").click()
    expect(page.get_by_text("People prefer the candidate")).to_be_visible()
    check_accessibility(page, "review-queue-passed")
    page.get_by_role("link", name="Report").click()
    expect(page.locator(".card", has_text="People's review")).to_contain_text("Agreed with the judge")
    check_accessibility(page, "report-reviewed")
    page.get_by_role("button", name=re.compile("Promote")).first.click()
    page.locator("dialog[open]").get_by_role("button", name=re.compile("Promote")).click()
    expect(page.get_by_text("is live").first).to_be_visible()
    assert team.holds() == commit
    for path in ("/queues", "/queues/judges"):
        page.goto(f"{lite.url}/o/{lite.id}{path}")
        check_accessibility(page, "review" + path.replace("/", "-"))


def test_nothing_that_a_guests_browser_receives_names_a_version(lite, visit):
    from langsmith import traceable

    @traceable(run_type="tool")
    def look_up(topic):
        return f"notes on {topic}"

    def version(mark, words):
        @traceable(run_type="llm", metadata={"ls_model_name": f"model-{mark}"})
        def model(messages):
            return {"role": "assistant", "content": words, "id": f"reply-{mark}", "response_metadata": {"model": mark}}

        def answer(inputs):
            look_up(inputs["question"])
            prompt = [{"role": "system", "content": f"System {mark}"}, {"role": "user", "content": f"Template {mark}"}]
            return {"messages": [*prompt, model(prompt)], "model": f"model-{mark}"}

        return answer

    def judge(outputs):
        return {"scores": [len(each["messages"][-1]["content"]) for each in outputs], "comment": "JUDGE-SAID"}

    examples = [{"inputs": {"question": f"Why {n}?"}, "outputs": {"answer": "Because."}} for n in range(24)]
    old, new = version("OLD-MARK", "Brief."), version("NEW-MARK", "Rather fuller.")
    options = {"url": lite.url, "api_key": lite.key, "reviewers_per_item": 2, "max_latency_ratio": False}
    report = tiebreak.compare(old, new, examples, judge=judge, **options)
    queue = queue_of(report)
    first, sides = Reviewer.invited(lite, queue, "FIRST-REVIEWER"), {}
    while taken := first.take():
        sides[taken[0]] = "Brief" in str(first.see(taken[0])["left"])
        first.answer(taken[0], "tie", "FIRST-COMMENT")

    link = lite.api.post(f"/annotation-queues/{queue}/invitations", {"name": "guest"})["url"]
    page, received, own = visit(lite, link, signed_in=False, color_scheme="dark", **PHONE), [], {}
    expect(page.locator("[data-item]")).to_be_visible()

    def record(route):
        reply = route.fetch()
        received.append(f"{route.request.url} {reply.headers} {reply.text()}")
        route.fulfill(response=reply)

    page.route(lambda url: "/static/" not in url, record)
    page.goto(f"{lite.url}/o/{lite.id}/queues")
    page.get_by_role("link", name="review 1").click()
    page.get_by_role("button", name="Show the steps").click()
    expect(page.get_by_text("look_up(").first).to_be_visible()
    check_accessibility(page, "review-phone")
    assert page.evaluate("document.querySelector('main').scrollWidth") <= 390
    for _ in sides:
        is_brief = "Brief" in page.locator("[data-answer=A]").inner_text()
        own[press(page, "3")] = is_brief
    expect(page.get_by_text("All done")).to_be_visible()
    assert set(own.values()) == {True, False}
    assert own.keys() == sides.keys()
    assert own != sides

    page.unroute_all(behavior="wait")
    everything = " ".join(received)
    runs = [run for view in lite.api.get(f"/comparisons/{report.id}/examples")["items"] for run in view["runs"]]
    ids = [report.id, report.dataset_id, *(run[key] for run in runs for key in ("id", "example"))]
    ids += [part for each in report.experiments.values() for part in (each.id, each.name)]
    words = ["-MARK", "JUDGE-SAID", "FIRST-", "baseline", "candidate", "seed", "secret"]
    assert "Rather fuller" in everything
    assert [each for each in (*words, *map(str, ids)) if each.lower() in everything.lower()] == []


def test_disagreements_are_read_and_taught_to_the_judge(lite, provider, visit):
    provider.respond = lambda request: {"reason": "Fuller.", "winner": "AB"["Long" in request.section("answer_b")]}
    examples = [{"inputs": {"question": f"Question {n}"}, "split": "odd" if n % 2 else "even"} for n in range(12)]
    judge = {"model": "openai:judge", "base_url": f"{provider.url}/v1"}
    report = tiebreak.compare(
        lambda inputs: "Short and right.",
        lambda inputs: "Long, confident and wrong.",
        examples,
        judge=judge,
        url=lite.url,
        api_key=lite.key,
    )
    Reviewer(lite.http, queue_of(report)).work(lambda pair: "left" if "Short" in str(pair["left"]) else "right")
    page = visit(lite, report.review_url)
    expect(page.get_by_text("People disagree with the judge")).to_be_visible()
    page.get_by_label("Teach this verdict").first.check()
    check_accessibility(page, "review-queue-blocked")
    page.get_by_role("button", name="Teach the judge").click()
    page.get_by_role("button", name="Commit").click()
    expect(page.get_by_text(re.compile("tiebreak judge score .* pairwise-judge:[0-9a-f]{8}"))).to_be_visible()


def test_runs_and_threads_are_scored_corrected_and_exported(lite, visit):
    run_ids, dataset = [uuid4() for _ in range(3)], lite.sdk.create_dataset("mended")
    for run_id, thread in zip(run_ids, (None, "chat", "chat"), strict=True):
        texts = {"inputs": {"question": "<b>2 + 2</b>?"}, "outputs": {"answer": "5"}}
        run = {"id": run_id, "name": "app", "run_type": "chain", "session_name": "live", **texts}
        lite.api.post("/runs", run | {"extra": {"metadata": {"thread_id": thread}}})
    why = {
        "feedback_key": "why",
        "is_required": True,
        "visible_if": {"join": "all", "rules": [{"key": "correct", "op": "is", "values": [0]}]},
    }
    new = {"name": "flagged", "rubric_instructions": "Check the sums.", "default_dataset": dataset.id}
    queue = lite.api.post("/annotation-queues", new)["id"]
    thread = {"thread_id": "chat", "project_id": lite.sdk.read_project(project_name="live").id}
    lite.api.post(f"/platform/annotation-queues/{queue}/items", {"items": [{"run_id": run_ids[0]}, thread]})

    page = visit(lite, f"/queues/{queue}", refusals=[422])
    page.get_by_role("button", name="Add a question").click()
    page.get_by_label("Feedback key").fill("correct")
    page.locator("dialog[open]").get_by_role("button", name="Add", exact=True).click()
    expect(page.get_by_text("Required").first).to_be_visible()
    page.get_by_role("button", name="Invite").click()
    page.get_by_label("Their name").fill("guest")
    page.get_by_role("button", name="Make a link").click()
    expect(page.get_by_text("/review-invitations/")).to_be_visible()
    lite.api.post(f"/annotation-queues/{queue}/rubric-items", why)

    page.goto(f"{lite.url}/o/{lite.id}/queues/{queue}/review")
    expect(page.get_by_text("<b>2 + 2</b>?").first).to_be_visible()
    expect(page.get_by_label("why")).to_be_hidden()
    page.keyboard.press("2")
    page.keyboard.press("d")
    expect(page.get_by_text("why: this question needs an answer")).to_be_visible()
    page.get_by_label("why").fill("It is four.")
    page.get_by_text("Correct the output").click()
    page.get_by_label("What it should have been").fill("4")
    page.get_by_text("Assertions").click()
    page.get_by_label("What must any correct").fill("is_number: It gives a number.")
    page.get_by_label("Add to the dataset").check()
    check_accessibility(page, "review-single")
    press(page, "d")
    expect(page.get_by_text("Turn 2")).to_be_visible()
    page.keyboard.press("1")
    press(page, "d")
    page.get_by_role("link", name="See the results").click()
    expect(page.get_by_text("Corrected", exact=True)).to_be_visible()
    check_accessibility(page, "review-queue-single")

    (example,) = lite.sdk.list_examples(dataset_id=dataset.id)
    assert example.outputs == {"answer": "4", "assertions": [{"key": "is_number", "comment": "It gives a number."}]}
    assert example.source_run_id == run_ids[0]
    written = lite.api.post(f"/annotation-queues/{queue}/examples", {})
    assert (written["added"], written["unchanged"]) == (1, 1)
    given = {each.key: each.value for each in lite.sdk.list_feedback(run_ids=run_ids[:1])}
    assert (given["correct"], given["why"]) == ("Fail", "It is four.")
