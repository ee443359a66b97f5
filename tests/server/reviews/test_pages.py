"""Reviewing in a real browser. The reviewers are scripts."""

import re
from uuid import uuid4

import pytest
from playwright.sync_api import expect

import tiebreak
from support.browser import PHONE, check_accessibility
from support.reviewers import Reviewer, better_quality, queue_of
from support.team import Team


def tap(page, key):
    """Press a key after a pause, by the page's own clock, and wait until the server has had it."""
    page.evaluate("{ const now = performance.now.bind(performance); performance.now = () => now() + 1000 }")
    with page.expect_response("**/next?*"):
        page.keyboard.press(key)


def press(page, key):
    """Press a key that leaves the item, confirm it if that is asked for, and wait until it is gone."""
    item = page.locator("[data-item]").get_attribute("data-item")
    tap(page, key)
    if page.locator("#confirming").is_visible():
        tap(page, "Enter")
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


def key_for(page, words):
    return "1" if words in page.locator("[data-answer=A]").inner_text() else "2"


def test_an_answer_that_decides_can_be_changed_until_it_is_confirmed_and_not_after(lite, tmp_path, visit):
    team = Team(lite, tmp_path, review=True)
    team.add_examples("urgent", split="critical")
    report = team.compare(team.push("quality 2"))
    page = visit(lite, f"{report.review_url}/review")
    expect(page.locator("[data-item]")).to_contain_text("urgent")
    page.keyboard.press("z")
    expect(page.get_by_text("Nothing to take back")).to_be_visible()

    tap(page, key_for(page, "quality 1"))
    expect(page.get_by_role("button", name="Confirm")).to_be_focused()
    check_accessibility(page, "review-confirm")
    waiting = lite.api.get(f"/comparisons/{report.id}")
    assert (waiting["verdict"], waiting["review"]["labelled"]) == ("awaiting_review", 0)
    page.keyboard.press("z")
    expect(page.get_by_role("button", name="Confirm")).to_be_hidden()
    expect(page.locator("[data-item]")).to_contain_text("urgent")

    press(page, key_for(page, "quality 1"))
    expect(page.get_by_text("All done")).to_be_visible()
    page.keyboard.press("z")
    expect(page.get_by_text("This review has ended, so your answers stand.")).to_be_visible()
    page.goto(report.url)
    expect(page.locator("#verdict")).to_have_text("Block")
    heading = page.locator(".example > header", has_text="urgent")
    expect(heading).to_contain_text("People preferred the baseline")
    expect(heading).not_to_contain_text("Win")
    check_accessibility(page, "report-blocked-by-people")


@pytest.mark.slow
def test_asking_first_says_the_same_whatever_the_answer_and_saves_only_what_decides_nothing(ws, tmp_path):
    team = Team(ws, tmp_path, review=True)
    report = team.compare(team.push("quality 2"))
    reviewer = Reviewer(ws.http, queue_of(report))

    def ask(choice):
        path = f"{reviewer.path}/pairs/{reviewer.take()[0]}/answer"
        return ws.api.request("PUT", path, {"choice": choice, "ask_first": True})["needs_confirmation"]

    assert not ask("tie")
    reviewer.work(better_quality, most=6)
    assert [ask(choice) for choice in ("left", "right", "tie")] == [True] * 3
    assert ws.api.get(f"/comparisons/{report.id}")["review"]["remaining"] == 1
    reviewer.work(better_quality)
    assert ws.api.get(f"/comparisons/{report.id}")["verdict"] == "pass"


def test_a_double_tap_answers_one_item_of_a_first_release(lite, tmp_path, visit):
    team = Team(lite, tmp_path, examples=3, live=None, review=True)
    report = team.compare(team.push("quality 1"))
    page = visit(lite, f"{report.review_url}/review")
    expect(page.locator("[data-item]")).to_be_visible()
    check_accessibility(page, "review-first-release")
    page.get_by_role("button", name="Not good enough").evaluate("(button) => { button.click(); button.click() }")
    expect(page.get_by_text("A double tap counts once")).to_be_visible()
    expect(page.locator("#count")).to_have_text("1 of 3")
    for _ in range(2):
        press(page, "1")
    page.get_by_role("link", name="See the results").click()
    expect(page.get_by_text("People accept 2 of 3")).to_be_visible()
    page.get_by_role("link", name="Report").click()
    expect(page.get_by_text("People rejected it")).to_have_count(1)


def test_a_guests_link_asks_before_it_signs_someone_out(lite, visit):
    queue = lite.api.post("/annotation-queues", {"name": "checks"})["id"]
    link = lite.api.post(f"/annotation-queues/{queue}/invitations", {"name": "Legal"})["url"]
    page = visit(lite, link)
    check_accessibility(page, "guest-link")
    page.get_by_role("link", name="Stay signed in").click()
    assert page.request.get(f"{lite.url}/whoami").json()["role"] == "owner"
    assert lite.http.post(link, headers={"sec-fetch-site": "cross-site"}).status_code == 403
    page.goto(link)
    page.get_by_role("button", name="Go on as the guest").click()
    expect(page.get_by_text("All done")).to_be_visible()
    assert page.request.get(f"{lite.url}/whoami").json()["role"] == "reviewer"
    page.goto(link)
    expect(page.get_by_text("All done")).to_be_visible()


def review_with_critical(lite, tmp_path, how_many):
    team = Team(lite, tmp_path, review=True)
    team.add_examples(*(f"urgent {number}" for number in range(how_many)), split="critical")
    return team.compare(team.push("quality 2"))


def test_a_tab_from_before_a_guest_signed_in_cannot_answer_in_the_guests_order(lite, tmp_path, visit):
    report = review_with_critical(lite, tmp_path, 2)
    page = visit(lite, f"{report.review_url}/review", refusals=[403])
    expect(page.locator("[data-item]")).to_be_visible()
    other = page.context.new_page()
    other.goto(lite.api.post(f"/annotation-queues/{queue_of(report)}/invitations", {"name": "Legal"})["url"])
    other.get_by_role("button", name="Go on as the guest").click()
    expect(other.locator("[data-item]")).to_be_visible()
    tap(page, "1")
    expect(page.get_by_text("signed in as someone else").first).to_be_visible()
    assert lite.api.get(f"/comparisons/{report.id}")["review"]["labelled"] == 0


def test_a_second_tab_does_not_replace_a_rejection(lite, tmp_path, visit):
    report = review_with_critical(lite, tmp_path, 2)
    page = visit(lite, f"{report.review_url}/review")
    other = page.context.new_page()
    other.goto(page.url)
    expect(other.locator("[data-item]")).to_be_visible()
    assert press(page, key_for(page, "quality 1")) == press(other, "3")
    expect(other.get_by_text("that answer stands")).to_be_visible()
    press(other, "4")
    other.goto(report.url)
    expect(other.locator("#verdict")).to_have_text("Block")
    expect(other.get_by_text("People found both bad")).to_have_count(1)


def test_neither_typing_nor_a_slow_double_tap_confirms(lite, tmp_path, visit):
    report = review_with_critical(lite, tmp_path, 1)
    page, held = visit(lite, f"{report.review_url}/review"), []
    expect(page.locator("[data-item]")).to_contain_text("urgent")
    page.evaluate("performance.now = () => 1e6")
    page.route("**/answer", lambda route: held.append(route), times=1)
    with page.expect_request("**/answer"):
        page.keyboard.press(key_for(page, "quality 1"))
    page.keyboard.press("c")
    with page.expect_response("**/answer"):
        held[0].continue_()
    page.keyboard.type("of the next pair", delay=10)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_text("Check the answer, then confirm.")).to_be_visible()
    assert lite.api.get(f"/comparisons/{report.id}")["review"]["labelled"] == 0

    page.keyboard.press("z")
    press(page, key_for(page, "quality 2"))
    expect(page.get_by_label("Comment")).to_have_value("of the next pair")
