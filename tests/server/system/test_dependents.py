"""The confirmation of a deletion names what depends on the thing."""

from playwright.sync_api import expect

from support.browser import check_accessibility
from support.furnished import furnish


def named(ws, kind, key):
    return {each["effect"]: each["names"] for each in ws.api.get("/dependents", kind=kind, id=key)}


def ask_to_delete(visit, ws, dataset_id):
    page = visit(ws, f"/datasets/{dataset_id}/settings")
    page.get_by_role("button", name="Delete dataset").click()
    return page, page.get_by_role("dialog")


def test_deleting_a_dataset_names_what_goes_with_it(lite, visit):
    dataset, project = lite.sdk.create_dataset("qa"), lite.sdk.create_project("live")
    for number in range(10):
        lite.sdk.create_project(f"<b>try {number}", reference_dataset_id=dataset.id)
    lite.api.post("/annotation-queues", {"name": "checks", "default_dataset": dataset.id})
    lite.api.post("/runs/rules", {"display_name": "collect", "session_id": project.id, "add_to_dataset_id": dataset.id})
    lite.api.post("/runs/rules", {"display_name": "keep", "dataset_id": dataset.id, "extend_only": True})
    page, dialog = ask_to_delete(visit, lite, dataset.id)
    expect(dialog.locator(".dependents")).to_contain_text(
        ["<b>try 3, <b>try 2 and 2 more", "checks", "keep", "collect"]
    )
    check_accessibility(page, "dataset-delete")
    dialog.get_by_role("button", name="Delete dataset").click()
    expect(page.get_by_role("status")).to_have_text("Dataset deleted")


def test_a_releases_dataset_says_why_it_stays_and_a_project_names_its_dependents(lite, visit, tmp_path):
    ids = furnish(lite, tmp_path)
    _, dialog = ask_to_delete(visit, lite, ids["dataset_id"])
    expect(dialog.locator(".dependents")).to_contain_text(["Policies that test releases on ittriage", "evidence"])
    expect(dialog.get_by_role("button", name="Delete dataset")).to_be_disabled()
    of_project = named(lite, "project", ids["project_id"])
    assert of_project["Queues that lose its runs"] == ["checks"]
    assert {"Rules that are deleted with it", "Alerts that will have nothing to watch"} < of_project.keys()
