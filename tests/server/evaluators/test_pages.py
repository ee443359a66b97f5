"""The pages of evaluators and rules, in a browser."""

import inspect

from playwright.sync_api import expect

from support.browser import PHONE, check_accessibility
from support.fake_provider import Reply
from support.online import Online, answered
from support.runs import send
from tiebreak.checks.factory import READY_MADE


def test_from_a_template_to_scored_traffic(lite, provider, visit):
    provider.respond = lambda request: {"reason": "It is <b>on</b> the point.", "relevant": True}
    lite.connect(provider, prices={"input": 2, "output": 8})
    online = Online(lite)
    assert online.project_id
    send(lite, *(answered(f"Your order {number} ships today.", name="support") for number in range(3)))

    page = visit(lite, "/evaluators")
    check_accessibility(page, "evaluators-empty")
    page.get_by_role("link", name="New evaluator").click()
    check_accessibility(page, "evaluators-choose")
    page.get_by_role("link", name="relevant", exact=True).click()
    page.get_by_label("Model", exact=True).fill("openai:fake")
    page.get_by_role("button", name="Try on five").click()
    expect(page.locator("#trial-results")).to_contain_text("It is <b>on</b> the point.")
    check_accessibility(page, "evaluators-new")
    assert lite.api.get("/platform/evaluators")["total"] == 0

    page.get_by_role("button", name="Create").click()
    page.get_by_role("link", name="Use in a rule").click()
    page.get_by_label("Name").fill("All replies")
    page.get_by_label("Also take earlier runs").fill("2020-01-01")
    check_accessibility(page, "rule-new")
    page.get_by_role("button", name="Create").click()
    expect(page.get_by_role("region", name="Runs", exact=True).get_by_text("relevant")).to_have_count(3, timeout=30_000)
    check_accessibility(page, "rule")

    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Sampling rate From").fill("0.5")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Switch off").click()
    expect(page.get_by_role("button", name="Switch on")).to_be_visible()
    (rule,) = lite.api.get("/runs/rules")
    assert (rule["sampling_rate"], rule["is_enabled"], rule["filter"]) == (0.5, False, "is_root:true")
    page.get_by_role("link", name="app", exact=True).click()
    check_accessibility(page, "rules-tab")


def test_versions_errors_and_a_spend_cap(lite, provider, visit):
    provider.respond = lambda request: Reply('{"reason": "Fine.", "relevant": true}', output_tokens=100)
    lite.connect(provider, prices={"input": 0, "output": 1000})
    online = Online(lite)
    capped, code = online.rule(online.judge(parameters={"max_tokens": 100})), online.code()
    page = visit(lite, f"/evaluators/{code}", refusals=[422], color_scheme="dark")
    page.get_by_label("Python").fill("def perform_eval(run:")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#definition").get_by_role("alert")).to_contain_text("Line 1")
    page.get_by_label("Python").fill("def perform_eval(run):\n    return 1")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("link", name="Version 2")).to_be_visible()
    page.get_by_role("link", name="Version 1").click()
    assert "length" in page.get_by_label("Python").input_value()
    check_accessibility(page, "evaluator-dark")

    page.get_by_role("link", name="Evaluators").first.click()
    page.get_by_role("button", name="Spend cap").click()
    page.get_by_label("US dollars a week").fill("0.25")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("of $0.25")).to_be_visible()
    send(lite, *(answered() for _ in range(5)))
    online.settle()
    page.reload()
    check_accessibility(page, "evaluators-dark")

    phone = visit(lite, f"/rules/{capped}?state=skipped", **PHONE)
    expect(phone.get_by_role("cell", name="weekly cap of $0.25")).to_have_count(3)
    check_accessibility(phone, "rule-phone")


def test_each_kind_saves_as_offered_and_unchanged(lite, provider, visit):
    lite.connect(provider)
    page = visit(lite, "/evaluators")
    for kind in ("llm", "decision_model", "code", "composite"):
        page.goto(f"{lite.url}/o/{lite.id}/evaluators/new?type={kind}")
        page.get_by_label("Name").fill(kind)
        if kind in ("llm", "decision_model"):
            page.get_by_label("Model", exact=True).fill("openai:fake")
        page.get_by_role("button", name="Create").click()
        expect(page.get_by_role("link", name="Version 1")).to_be_visible()
        page.wait_for_load_state()
        with page.expect_event("load"):
            page.get_by_role("button", name="Save").click()
    made = lite.api.get("/platform/evaluators")["evaluators"]
    assert [(each["type"], each["version"]) for each in made] == [(each["name"], 1) for each in made] and len(made) == 4

    dataset, viewer = lite.sdk.create_dataset("d"), lite.as_role("viewer").http
    Online(lite).rule(made[1]["id"], dataset_id=str(dataset.id))
    for path in (f"datasets/{dataset.id}/rules", "evaluators", *(f"evaluators/{each['id']}" for each in made)):
        reply = viewer.get(f"/o/{lite.id}/{path}")
        assert reply.status_code == 200 and 'data-api="P' not in reply.text.split("<main")[1].split("</main>")[0]
    assert lite.http.get(f"/o/{lite.id}/rules/new?dataset={dataset.id}").status_code == 200


def test_a_ready_made_check_is_tried_saved_and_changed(lite, visit):
    assert Online(lite).project_id
    send(lite, answered("No refund today."))
    page = visit(lite, "/evaluators/new", refusals=[422])
    page.get_by_role("link", name="contains", exact=True).click()
    page.get_by_label("Text").fill("refund\n$1,000\n")
    page.get_by_role("button", name="Try on five").click()
    expect(page.locator("#trial-results")).to_contain_text("The answer lacks '$1,000'.")
    check_accessibility(page, "evaluators-check")
    page.get_by_role("button", name="Create").click()
    expect(page.get_by_role("link", name="Version 1")).to_be_visible()
    expect(page.get_by_label("Text")).to_have_value("refund\n$1,000")
    page.get_by_label("Ignore case").uncheck()
    page.get_by_label("Feedback key").fill("apologises")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("link", name="Version 2")).to_be_visible()
    [saved] = lite.api.get("/platform/evaluators")["evaluators"]
    assert (saved["feedback_keys"], saved["check_evaluator"]["ignore_case"]) == (["apologises"], False)

    page.goto(f"{lite.url}/o/{lite.id}/evaluators/new?use=regex")
    page.get_by_label("Pattern").fill("(")
    page.get_by_role("button", name="Create").click()
    expect(page.locator("#definition").get_by_role("alert")).to_contain_text("not a valid regular expression")


def test_renaming_a_check_in_the_form_makes_no_version(ws, visit):
    page = visit(ws, "/evaluators")
    for table in [
        {"use": "contains", "text": "$1,000"},
        {"use": "not_contains", "text": ["a", "b"], "key": "answer"},
        {"use": "forbidden_tools", "tools": ["delete"]},
        {"use": "no_refusal", "phrases": [" padded "]},
        {"use": "regex", "pattern": " "},
        {"use": "trajectory_match"},
        {"use": "max_latency", "seconds": 2.0},
        {"use": "json_schema", "schema": {"type": "number", "const": 1.0}},
    ]:
        made = Online(ws).evaluator(check_evaluator=table)
        page.goto(f"{ws.url}/o/{ws.id}/evaluators/{made}")
        page.get_by_label("Name", exact=True).fill("renamed")
        with page.expect_event("load"):
            page.get_by_role("button", name="Save").click()
        saved = ws.api.get(f"/platform/evaluators/{made}")
        assert (saved["name"], saved["version"]) == ("renamed", 1), table


def test_every_ready_made_check_has_a_field_for_each_argument(lite):
    for name, factory in READY_MADE.items():
        form = lite.http.get(f"/o/{lite.id}/evaluators/new", params={"use": name}).text
        assert factory.__doc__
        assert [each for each in inspect.signature(factory).parameters if f"check_evaluator.{each}" not in form] == []
