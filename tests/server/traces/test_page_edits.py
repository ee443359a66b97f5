"""Correcting scores, and editing or deleting projects and model connections, also from a page that is out of date."""

from functools import partial

import pytest
from playwright.sync_api import expect

from support.browser import PHONE, check_accessibility
from support.online import Online
from support.playground import add_dataset, apply_policy, push
from support.runs import new_run, send


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def saved(page, notice):
    with page.expect_event("load"):
        press(page.get_by_role("dialog"), "Save")
    expect(page.get_by_role("status")).to_have_text(notice)


def traced(ws):
    send(ws, run := new_run(session_name="app"))
    return run["id"]


def given(ws, run_id):
    return [(each["key"], each["score"], each["comment"]) for each in ws.api.get("/feedback", run=run_id)]


def test_a_second_score_replaces_only_that_persons_first(ws):
    run_id, colleague = traced(ws), ws.as_role("editor")
    about = {"run_id": run_id, "key": "right"}
    for score in (7, 8):  # as an earlier version stored them
        ws.api.post("/feedback", about | {"score": score, "comment": "Fine", "feedback_source": {"type": "app"}})
    ws.api.post("/feedback", about | {"score": 0.25})
    colleague.api.post("/feedback/own", about | {"score": 0.5})
    ws.api.post("/feedback/own", about | {"key": " right ", "score": 0})
    assert given(ws, run_id) == [("right", 0, "Fine"), ("right", 0.25, None), ("right", 0.5, None)]
    assert ws.api.get(f"/runs/{run_id}")["feedback_stats"]["right"]["avg"] == 0.25
    assert "Give a score" in ws.http.post("/feedback/own", json=about).text
    assert "Correct" not in ws.as_role("viewer").http.get(f"/o/{ws.id}/runs/{run_id}", follow_redirects=True).text


def test_a_mistyped_score_is_replaced_corrected_and_removed(lite, visit):
    run_id = traced(lite)
    lite.api.post("/feedback", {"run_id": run_id, "key": "judge", "score": 1})
    page = visit(lite, f"/runs/{run_id}", refusals=[412])
    dialog = page.get_by_role("dialog")
    for score in ("10", "1"):
        page.get_by_role("button", name="Feedback").click()
        dialog.get_by_label("Key").fill("right")
        dialog.get_by_label("Score", exact=True).fill(score)
        saved(page, "Feedback saved")
    assert given(lite, run_id)[1:] == [("right", 1, None)]
    check_accessibility(page, "trace-scores")

    mine = {"run_id": run_id, "key": "right"}
    press(page, "Correct")
    dialog.get_by_label("Score", exact=True).fill("0")
    lite.api.post("/feedback/own", mine | {"comment": "From another tab"})
    check_accessibility(page, "trace-correct")
    saved(page, "Feedback saved")
    assert given(lite, run_id)[1:] == [("right", 0, "From another tab")]

    lite.api.post("/feedback/own", mine | {"score": 0.5})
    press(page, "Remove")
    press(dialog, "Remove")
    expect(dialog).to_contain_text("Someone has changed this")
    page.set_viewport_size(PHONE["viewport"])
    page.reload()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
    press(page, "Remove")
    press(dialog, "Remove")
    expect(page.get_by_role("status")).to_have_text("Feedback removed")
    assert given(lite, run_id) == [("judge", 1, None)]


def test_a_project_keeps_both_edits_and_names_its_dependents(lite, visit):
    online = Online(lite)
    online.rule(online.code(), display_name="measure")
    queue = lite.api.post("/annotation-queues", {"name": "checks"})["id"]
    lite.api.post(f"/annotation-queues/{queue}/runs", [traced(lite)])
    add_dataset(lite.api)
    push(lite.api, "plain", "prod")
    apply_policy(lite.api, watch={"project": "app"})
    page = visit(lite, f"/projects/p/{online.project_id}")
    dialog = page.get_by_role("dialog")
    press(page, "More actions")
    press(page, "Rename")
    lite.sdk.update_project(online.project_id, name="shop")
    dialog.get_by_label("Description").fill("Ours")
    saved(page, "Saved")
    project = lite.api.get(f"/sessions/{online.project_id}")
    assert (project["name"], project["description"]) == ("shop", "Ours")

    lite.sdk.update_project(online.project_id, name="app")
    page.reload()
    press(page, "More actions")
    press(page, "Delete project")
    expect(dialog.locator(".dependents")).to_contain_text(["triage", "checks", "measure"])
    check_accessibility(page, "project-delete")
    press(dialog, "Delete project")
    expect(page.get_by_role("status")).to_have_text("Project deleted")


def test_a_watch_that_names_no_project_depends_on_the_one_with_its_traffic(lite):
    add_dataset(lite.api)
    served = {"prompt_name": "triage", "prompt_commit": push(lite.api, "plain", "prod"), "prompt_tag": "prod"}
    apply_policy(lite.api)
    send(lite, new_run(session_name="live", extra={"metadata": served}), new_run(session_name="unrelated"))
    for name, expected in (("live", [["triage"]]), ("unrelated", [])):
        found = lite.api.get("/dependents", kind="project", id=lite.sdk.read_project(project_name=name).id)
        assert [each["names"] for each in found] == expected


@pytest.mark.parametrize("method", ["PATCH", "DELETE"])
def test_a_project_refuses_a_change_made_on_an_older_reading(lite, method):
    path = f"/sessions/{lite.sdk.create_project('app').id}"
    assert lite.http.request(method, path, json={"name": "b"}, headers={"x-seen": "older"}).status_code == 412
    assert lite.api.get(path)["name"] == "app"


def test_a_connection_keeps_both_edits_names_its_dependents_and_stays_deleted(lite, provider, visit):
    lite.connect(provider)
    lite.connect(provider, name="other", is_default=False)
    online = Online(lite)
    for name, connection in (("tone", None), ("elsewhere", "other")):
        judge = {"template": "relevant", "model": "openai:fake", "playground_settings_id": connection}
        online.evaluator(name, llm_evaluator=judge)
    add_dataset(lite.api)
    push(lite.api, "plain", "prod")
    push(lite.api, "plain", "prod", name="apart", connection="other")
    apply_policy(lite.api)
    page = visit(lite, "/settings/models", refusals=[412])
    dialog, row = page.get_by_role("dialog"), page.get_by_role("row", name="fake")

    def edit():
        press(row, "More actions")
        press(row, "Edit")
        dialog.get_by_label("Models to suggest").fill("mine")

    edit()
    lite.connect(provider, key=None, prices={"input": 1, "output": 2})
    saved(page, "Connection saved")
    stored = lite.api.get("/model-connections")[0]
    assert (stored["models"], stored["prices"]["output"], stored["has_key"]) == (["mine"], 2, True)

    press(row, "More actions")
    press(row, "Delete connection")
    expect(dialog.locator(".dependents")).to_contain_text(["triage:prod", "triage", "tone"])
    assert "elsewhere" not in dialog.inner_text() and "apart" not in dialog.inner_text()
    check_accessibility(page, "connection-delete")
    moved = partial(lite.connect, provider, base_url=f"{provider.url}/elsewhere")
    for meanwhile in (moved, partial(lite.api.request, "DELETE", "/model-connections/fake")):
        page.reload()
        edit()
        dialog.locator("[name=key]").fill("meant for the URL that I saw")
        meanwhile()
        press(dialog, "Save")
        expect(dialog).to_contain_text("changed or removed")
    assert [each["name"] for each in lite.api.get("/model-connections")] == ["other"]
