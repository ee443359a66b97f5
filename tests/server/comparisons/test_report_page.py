import re
import threading
from uuid import UUID

import pytest
from playwright.sync_api import expect

import tiebreak
from support.browser import PHONE, check_accessibility
from support.servers import wait_until
from support.team import Team
from tiebreak.server.comparisons import verdict
from tiebreak.server.evidence.store import mark_changed

MARKUP = '<img src="x" onerror="alert(1)"> **bold**'
FUSSY_JUDGE = """
def prefer(inputs, outputs):
    sign = -1 if inputs["question"] == "question 0" else 1
    return [sign * int(each["answer"].split()[1].rstrip(":")) for each in outputs]
"""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def titles(page):
    return page.locator(".example h3")


def test_promoting_asks_why_regressions_are_acceptable_and_can_be_undone_on_a_phone(lite, tmp_path, visit):
    team = Team(lite, tmp_path, examples=12)
    team.write("judges", FUSSY_JUDGE)
    commit = team.push("quality 2")
    report = team.compare(commit)
    page = visit(lite, report.url)
    expect(page.locator("#verdict")).to_have_text("Pass")
    expect(page.locator(".tally")).to_have_text(re.compile(r"11 wins\s+0 ties\s+1 loss"))
    check_accessibility(page, "report-pass")

    page.keyboard.press("p")
    expect(page.get_by_role("dialog").get_by_text("It is worse on 1 example")).to_be_visible()
    check_accessibility(page, "promote")
    button(page, "Promote").click()
    expect(page.locator("dialog[open] textarea:invalid")).to_be_visible()
    assert team.holds() == team.live
    page.get_by_role("textbox", name="Why is that acceptable?").fill(MARKUP)
    button(page, "Promote").click()
    expect(page.get_by_text("This candidate is live")).to_be_visible()
    assert team.holds() == commit

    page.get_by_role("link", name="triage", exact=True).click()
    expect(page.get_by_role("row", name="Promoted")).to_contain_text(re.compile(r"1 regression accepted\s*<img src"))

    phone = visit(lite, report.url, color_scheme="dark", **PHONE)
    assert phone.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    button(phone, "Roll back prod").click()
    check_accessibility(phone, "rollback-phone")
    button(phone, "Roll back").click()
    expect(phone.get_by_text("This is no longer evidence")).to_be_visible()
    assert team.holds() == team.live


def test_a_refusal_names_the_rule_and_a_viewer_is_offered_no_move(lite, tmp_path, visit):
    team = Team(lite, tmp_path)
    commit = team.push("quality 2 rude")
    first = team.compare(commit)
    second = team.compare(commit, again="a second opinion")
    page = visit(lite, first.url, refusals=[409])
    expect(page.get_by_text("attempt 2 replaced it")).to_be_visible()
    expect(button(page, "Promote to prod")).to_have_count(0)
    page.get_by_role("link", name="Attempt 2").click()
    button(page, "Promote to prod").click()
    button(page, "Promote").click()
    expect(page.get_by_role("alert")).to_contain_text("it was blocked. polite: fails 8 of 8 runs")
    assert team.holds() == team.live
    assert "Promote to" not in lite.as_role("viewer").http.get(second.url).text


def compare_on_tickets(ws):
    dataset = ws.sdk.create_dataset("tickets")
    splits = {"better": "easy", "worse": "easy", "rude": "critical", "torn": "hard", "crash": "hard"}
    splits |= {"unjudged": "hard", "secret": "held-out", MARKUP: "hard"}
    examples = [{"inputs": {"ticket": ticket}, "split": split} for ticket, split in splits.items()]
    ids = ws.sdk.create_examples(dataset_id=dataset.id, examples=examples)["example_ids"]
    turns = iter(["old", "new"])

    def old(inputs):
        return {"reply": f"old answer to {inputs['ticket']}"}

    def new(inputs):
        if inputs["ticket"] == "crash":
            raise ValueError(MARKUP)
        return {"reply": f"new answer to {inputs['ticket']}"}

    def polite(outputs):
        return {"score": outputs["reply"] != "new answer to rude", "comment": "about " + outputs["reply"]}

    def judge(inputs, outputs):
        if (ticket := inputs["ticket"]) == "unjudged":
            raise RuntimeError("the judge is out")
        best = next(turns) if ticket == "torn" else "old" if ticket in ("worse", "secret") else "new"
        return {"scores": [int(each["reply"].startswith(best)) for each in outputs], "comment": f"weighed {ticket}"}

    options = {"repetitions": 2, "review": False, "early_stop": False, "url": ws.url, "api_key": ws.key}
    report = tiebreak.compare(old, new, "tickets", checks=[polite], judge=judge, **options)
    return report, dict(zip(splits, ids, strict=True))


def test_finding_out_why_a_candidate_lost(lite, visit):
    report, _ = compare_on_tickets(lite)
    page = visit(lite, report.url)
    expect(page.locator("#verdict")).to_have_text("Block")
    expect(titles(page).first).to_have_text("rude")
    expect(titles(page).filter(has_text=MARKUP)).to_have_count(1)
    expect(page.locator("#report img")).to_have_count(0)
    check_accessibility(page, "report")
    rude = page.locator(".example").first
    expect(rude.locator("del")).to_have_text("old")
    expect(rude.locator("ins")).to_have_text("new")
    expect(rude.locator("p.bad")).to_have_text("polite: about new answer to rude")
    expect(rude.locator(".judgements > p")).to_contain_text(["baseline shown first", "candidate shown first"])

    for name, expected in {"Regressed": 3, "Critical": 1, "Errored": 2, "Contested": 1}.items():
        page.get_by_role("link", name=f"{name} {expected}").click()
        expect(page.locator(".chip[aria-current]")).to_contain_text(name)
        expect(titles(page)).to_have_count(expected)
        expect(page.locator(".chip[aria-current]")).to_be_focused()
    verdict = page.locator(".judgements b").inner_text()
    page.locator(".repetitions a:not([aria-current])").click()
    expect(page.locator(".judgements b")).not_to_have_text(verdict)
    page.reload()
    expect(titles(page)).to_have_text(["torn"])
    expect(page.locator(".judgements b")).not_to_have_text(verdict)

    page.get_by_role("link", name="See errors").click()
    expect(page.locator("#examples")).to_contain_text("No result from judge. RuntimeError: the judge is out")
    expect(page.locator(".failure")).to_contain_text(MARKUP)
    page.get_by_role("link", name="easy", exact=True).click()
    expect(titles(page)).to_have_text(["worse", "better"])
    assert "slice=easy" in page.url
    page.get_by_role("link", name="Trace of the candidate").first.click()
    expect(page.get_by_text("new answer to worse").first).to_be_visible()


def test_no_view_reveals_a_held_out_example(ws):
    report, ids = compare_on_tickets(ws)
    secret, sides = ids["secret"], ",".join(str(each.id) for each in report.experiments.values())
    experiments = f"/o/{ws.id}/datasets/{report.dataset_id}/compare?selectedSessions={sides}"
    queries = ["", "slice=held-out", "show=losses", "view=plain", f"run={secret}:0"]
    replies = [ws.http.get(f"{report.url}?{query}") for query in queries]
    replies += [ws.http.get(f"{report.url}?run={secret}:0", headers={"x-region": f"example-{secret}"})]
    replies += [ws.http.get(experiments + query) for query in ("", "&group=dataset_split&value==held-out")]
    assert {reply.status_code for reply in replies} == {200}
    assert not [reply.url for reply in replies if "secret" in reply.text]
    assert "answer to worse" in replies[0].text and "answer to worse" in replies[-2].text
    assert ws.http.get(f"{report.url}?show=nonsense").status_code in (400, 422)


@pytest.fixture
def stalled(lite):
    """A comparison that has answered all but one example, and the function that lets it finish."""
    dataset = lite.sdk.create_dataset("numbers")
    lite.sdk.create_examples(dataset_id=dataset.id, examples=[{"inputs": {"n": n}} for n in range(8)])
    go_on = threading.Event()

    def new(inputs):
        assert inputs["n"] or go_on.wait(60)
        return {"n": 2}

    options = {"judge": lambda outputs: [each["n"] for each in outputs], "url": lite.url, "api_key": lite.key}
    sides = (lambda inputs: {"n": 1}, new, "numbers")
    runner = threading.Thread(target=tiebreak.compare, args=sides, kwargs=options | {"review": False})
    runner.start()
    report = wait_until(lambda: next((each for each in lite.api.get("/comparisons") if each["judged"] == 7), None))
    yield report["url"], go_on.set
    go_on.set()
    runner.join()


def test_a_running_report_follows_along_without_deciding_for_every_viewer(lite, stalled, visit, monkeypatch):
    url, finish = stalled
    decisions, decide = [], verdict.decide
    monkeypatch.setattr(verdict, "decide", lambda evidence: decisions.append(1) or decide(evidence))
    monkeypatch.setattr(verdict, "_REST_FACTOR", 1e9)
    for path in (url, url, f"/o/{lite.id}", f"/o/{lite.id}/comparisons"):
        assert "7 of 8" in lite.http.get(path).text
        with lite.db.write() as tx:  # as a batch of results does
            mark_changed(tx, UUID(url[-36:]))
    assert len(decisions) == 1

    page = visit(lite, url)
    expect(page.locator("#verdict")).to_have_text("Running")
    check_accessibility(page, "report-running")
    finish()
    expect(page.locator("#verdict")).to_have_text("Pass", timeout=15_000)
    expect(page.locator("#report[data-live]")).to_have_count(0)


def test_awkward_answers_are_shown_exactly_and_within_bounds_until_they_are_erased(ws):
    answers = {
        "big": ({"id": 2**64}, {"id": 2**64 + 1}),
        "typed": ({"n": "7"}, {"n": 7}),
        "nothing": (None, {"text": "a\x00b"}),
        "huge": ({"text": "word " * 200_000}, {"text": "word " * 200_000 + "end"}),
    }
    dataset = ws.sdk.create_dataset("awkward")
    ids = ws.sdk.create_examples(dataset_id=dataset.id, examples=[{"inputs": {"case": case}} for case in answers])
    sides = (lambda inputs: answers[inputs["case"]][0], lambda inputs: answers[inputs["case"]][1])
    report = tiebreak.compare(*sides, "awkward", scores=[lambda outputs: 1], url=ws.url, api_key=ws.key)
    experiments = ",".join(str(each.id) for each in report.experiments.values())
    pages = [report.url, f"/o/{ws.id}/datasets/{dataset.id}/compare?view=diff&selectedSessions={experiments}"]
    for url in pages:
        html = ws.http.get(url).raise_for_status().text
        assert f"<del>{2**64}</del>" in html and f"<ins>{2**64 + 1}</ins>" in html
        assert "Show all 1M characters" in html and len(html) < 100_000

    ws.sdk.delete_examples(ids["example_ids"], hard_delete=True)
    assert str(2**64) not in ws.http.get(report.url).raise_for_status().text
    ws.http.get(pages[1]).raise_for_status()
