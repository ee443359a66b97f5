"""The forms of evaluators, rules, alerts, webhooks, privacy and restrictions, saved after someone else's edit."""

import pytest
from playwright.sync_api import expect
from standardwebhooks import Webhook

from support.browser import check_accessibility
from support.online import Online, answered
from support.people import Person
from support.receiver import Receiver
from support.runs import send

CODE = "def perform_eval(run):\n    return 2"


@pytest.fixture
def save_after(lite):
    """Press Save, and let another edit land between the form's last look at the page and its request."""

    def save(page, form, method, path, theirs, notice):
        def get_there_first(route):
            lite.api.request(method, path, theirs)
            route.continue_()

        page.route(lambda url: "/o/" not in url and "/static/" not in url, get_there_first, times=1)
        form.get_by_role("button", name="Save").click()
        expect(page.get_by_text(notice, exact=True)).to_be_visible()

    return save


def edit_from_menu(page):
    page.get_by_role("button", name="More actions").click()
    page.get_by_role("button", name="Edit").click()
    return page.locator("dialog[open]")


def test_an_evaluator(lite, visit, save_after):
    evaluator = Online(lite).code()
    path, page = f"/platform/evaluators/{evaluator}", visit(lite, f"/evaluators/{evaluator}", refusals=[412])
    page.get_by_label("Name").fill("mine")
    theirs = {"code": CODE, "code_evaluator_input": "all_messages"}
    save_after(page, page, "PATCH", path, {"code_evaluator": theirs}, "Saved")
    saved = lite.api.get(path)
    assert saved["name"] == "mine" and saved["code_evaluator"].items() >= theirs.items()


def test_a_rule(lite, visit, save_after):
    online = Online(lite)
    rule = online.rule(online.code())
    page = visit(lite, f"/rules/{rule}/edit", refusals=[412])
    page.get_by_label("Filter").fill("status:error")
    theirs = {"sampling_rate": 0.5, "evaluator_id": online.code(CODE), "is_enabled": False}
    save_after(page, page, "PATCH", f"/runs/rules/{rule}", theirs, "Saved")
    assert online.read(rule).items() >= (theirs | {"filter": "status:error"}).items()


def test_an_alert(lite, visit, save_after):
    lite.sdk.create_project("app")
    alert = {"name": "slow", "metric": "latency", "project": "app", "above": 5}
    lite.api.post("/alerts", alert)
    page = visit(lite, "/alerts", refusals=[412])
    form = edit_from_menu(page)
    form.get_by_label("Over minutes").fill("60")
    theirs = alert | {"above": 9, "percentile": 99}
    save_after(page, form, "PUT", "/alerts", theirs, "Alert saved")
    assert lite.api.get("/alerts")[0]["condition"] == "p99 latency above 9.00 s over 60 min"

    form = edit_from_menu(page)
    lite.api.request("PUT", "/alerts", alert | {"metric": "cost"})
    form.get_by_role("button", name="Save").click()
    expect(form.get_by_role("alert")).to_contain_text("someone has changed")
    assert lite.api.get("/alerts")[0]["metric"] == "cost"


def test_a_webhook(lite, visit, save_after):
    with Receiver() as receiver:
        receiver.subscribe(lite, "commit")
    page = visit(lite, "/settings/webhooks", refusals=[412])
    page.get_by_role("link", name="hook", exact=True).click()
    expect(page.get_by_role("heading", name="Deliveries to hook")).to_be_visible()
    form = edit_from_menu(page)
    form.get_by_label("Only these").fill("triage")
    save_after(page, form, "PATCH", "/webhooks/hook", {"events": ["alert:*"]}, "Webhook saved")
    assert lite.api.get("/webhooks")[0].items() >= {"events": ["alert:*"], "only": ["triage"]}.items()


def test_deleting_a_webhook_names_the_rule_that_calls_it(lite, visit):
    online = Online(lite)
    with Receiver() as receiver:
        lite.allow(receiver.url)
        rule = online.rule(display_name="forward", webhooks=[receiver.url])
    page = visit(lite, "/settings/webhooks")
    page.get_by_role("button", name="More actions").click()
    page.get_by_role("button", name="Delete webhook").click()
    expect(page.get_by_role("dialog")).to_contain_text("forward")
    page.get_by_role("dialog").get_by_role("button", name="Delete webhook").click()
    expect(page.get_by_text("Webhook deleted")).to_be_visible()
    page.goto(f"{lite.url}/o/{lite.id}/rules/{rule}/edit")
    expect(page.get_by_label("Call the webhook")).to_be_visible()


def test_privacy_settings(lite, visit, save_after):
    page = visit(lite, "/settings/privacy", refusals=[409, 412])
    page.get_by_label("Mask production traces in review queues").uncheck()
    theirs = {"mask_traces": True, "patterns": {"customer": "CUS-[0-9]+"}}
    save_after(page, page.locator("form", has_text="What to mask"), "PATCH", "/privacy", theirs, "Masking saved")
    page.get_by_role("button", name="Add pattern").click()
    page.get_by_role("dialog").get_by_label("Name").fill("customer")
    page.get_by_label("Regular expression").fill("C[0-9]+")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("already a pattern")
    assert lite.api.get("/privacy").items() >= (theirs | {"mask_queues": False}).items()


def test_a_restriction(lite, visit, save_after):
    ann, bob = Person(lite, name="Ann"), Person(lite, name="Bob")
    lite.sdk.create_project("app")
    lite.api.request("PUT", "/restrictions", restriction := {"kind": "project", "name": "app", "people": [bob.id]})
    page = visit(lite, "/settings/restrictions", refusals=[412])
    form = edit_from_menu(page)
    form.get_by_label("Ann").check()
    save_after(page, form, "PUT", "/restrictions", restriction | {"people": []}, "Restriction saved")
    assert [each["id"] for each in lite.api.get("/restrictions")[0]["people"]] == [ann.id]


def test_a_new_restriction_replaces_none_and_lands_on_nothing_else(lite, visit):
    ann = Person(lite, name="Ann")
    for name in ("salaries", "tickets"):
        lite.sdk.create_dataset(name)
    page = visit(lite, "/settings/restrictions", refusals=[412])
    page.get_by_role("button", name="Restrict", exact=True).click()
    page.get_by_role("button", name="A dataset").click()
    lite.api.request("PUT", "/restrictions", {"kind": "dataset", "name": "salaries", "people": [ann.id]})
    page.get_by_role("dialog").get_by_role("button", name="Save").click()
    expect(page.get_by_role("dialog")).to_contain_text("Not saved")
    (kept,) = lite.api.get("/restrictions")
    assert (kept["name"], [each["id"] for each in kept["people"]]) == ("salaries", [ann.id])


def test_a_rules_webhook_shows_its_secret_once(lite, visit):
    online = Online(lite)
    page = visit(lite, f"/rules/new?project={online.project_id}")
    with Receiver() as receiver:
        lite.allow(receiver.url)
        page.get_by_label("Name").fill("forward")
        page.get_by_label("Call the webhook").fill(receiver.url)
        page.get_by_role("button", name="Create").click()
        shown = page.locator("dialog[open] .copy-source")
        expect(shown).to_contain_text("whsec_")
        check_accessibility(page, "rule-secret")
        send(lite, answered())
        (sent,) = receiver.wait_for(1)
    assert Webhook(shown.inner_text()).verify(sent.body, sent.headers)["event"] == "rule:matched"
    page.reload()
    expect(page.locator("dialog[open]")).to_have_count(0)
