"""A form on a page that was opened before someone else's edit loses nobody's work."""

import pytest
from playwright.sync_api import expect

from support.browser import check_accessibility


@pytest.fixture
def example(lite):
    dataset = lite.sdk.create_dataset("qa")
    return lite.sdk.create_example(
        {"q": "Where?"}, dataset_id=dataset.id, reference_outputs={"a": "Here"}, split="train"
    )


def edit(visit, ws, example, query=""):
    page = visit(ws, f"/datasets/{example.dataset_id}/e/{example.id}{query}", refusals=[404, 412])
    page.get_by_role("button", name="Edit").click()
    return page


def save(page, notice="Saved as a new version"):
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("status")).to_have_text(notice)


def stored(ws, example):
    found = ws.sdk.read_example(example.id)
    return found.inputs, found.outputs, found.metadata["dataset_split"]


@pytest.mark.parametrize("query", ["", "?as_of=v1"])
def test_edits_of_different_fields_are_both_kept(lite, visit, example, query):
    lite.api.request("PUT", f"/datasets/{example.dataset_id}/tags", {"tag": "v1", "as_of": "latest"})
    page = edit(visit, lite, example, query)
    lite.sdk.update_example(example.id, outputs={"a": 2**70}, split="held-out")
    page.locator("[name=inputs]").fill('{"q": "When?"}')
    save(page)
    assert stored(lite, example) == ({"q": "When?"}, {"a": 2**70}, ["held-out"])


def test_edits_of_one_field_wait_for_a_choice(lite, visit, example):
    page = edit(visit, lite, example)
    lite.sdk.update_example(example.id, inputs={"q": "Theirs"}, outputs={"a": "Theirs"})
    page.locator("[name=inputs]").fill('{"q": "Mine"}')
    page.locator("[name=outputs]").fill('{"a": "Mine"}')
    for _ in range(2):
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_role("alert")).to_contain_text("also changed Inputs and Reference outputs")
        expect(page.locator("form[aria-busy]")).to_have_count(0)
    assert stored(lite, example) == ({"q": "Theirs"}, {"a": "Theirs"}, ["train"])
    expect(page.locator(".clash").first).to_contain_text('"q": "Theirs"')
    check_accessibility(page, "stale-edit")
    page.get_by_role("button", name="Keep mine").first.click()
    page.get_by_role("button", name="Use theirs").click()
    save(page)
    assert stored(lite, example) == ({"q": "Mine"}, {"a": "Theirs"}, ["train"])


def test_an_edit_that_lands_while_the_form_is_being_sent_is_kept(lite, visit, example):
    def get_there_first(route):
        lite.sdk.update_example(example.id, split="test")
        route.continue_()

    page = edit(visit, lite, example)
    page.route(f"{lite.url}/examples/{example.id}", get_there_first, times=1)
    page.locator("[name=inputs]").fill('{"q": "When?"}')
    save(page)
    assert stored(lite, example) == ({"q": "When?"}, {"a": "Here"}, ["test"])


def test_what_was_typed_stays_when_the_example_is_gone(lite, visit, example):
    page = edit(visit, lite, example)
    lite.sdk.delete_example(example.id)
    page.locator("[name=inputs]").fill('{"q": "When?"}')
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.locator("[name=inputs]")).to_have_value('{"q": "When?"}')
    assert not list(lite.sdk.list_examples(dataset_id=example.dataset_id))


def test_a_stale_page_cannot_delete_an_edit_that_it_has_not_shown(lite, visit, example):
    page = visit(lite, f"/datasets/{example.dataset_id}/e/{example.id}", refusals=[412])
    lite.sdk.update_example(example.id, split="test")
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_role("alert")).to_contain_text("Someone has changed this")
    assert stored(lite, example)[2] == ["test"]


def test_a_stale_page_does_not_move_a_tag_that_it_has_not_shown(lite, visit, example):
    page = visit(lite, f"/datasets/{example.dataset_id}/versions", refusals=[412])
    lite.sdk.update_example(example.id, split="test")
    theirs = lite.api.request("PUT", f"/datasets/{example.dataset_id}/tags", {"tag": "v1", "as_of": "latest"})
    page.get_by_role("button", name="Tag", exact=True).first.click()
    page.keyboard.type("v1\n")
    expect(page.get_by_role("alert")).to_contain_text("Not saved")
    assert lite.api.get(f"/datasets/{example.dataset_id}/version", tag="v1")["as_of"] == theirs["as_of"]


def test_a_datasets_settings_keep_both_edits(lite, visit, example):
    page = visit(lite, f"/datasets/{example.dataset_id}/settings")
    theirs = {"name": "renamed", "inputs_schema_definition": {"type": "object"}}
    lite.api.request("PATCH", f"/datasets/{example.dataset_id}", theirs)
    page.get_by_label("Description").fill("Mine")
    save(page, "Settings saved")
    assert lite.api.get(f"/datasets/{example.dataset_id}").items() >= (theirs | {"description": "Mine"}).items()


def test_a_dialog_that_a_rows_button_fills_keeps_both_edits(lite, visit):
    project = lite.sdk.create_project("shop")
    page = visit(lite, "/settings/privacy")
    page.get_by_role("row", name="shop").get_by_role("button", name="Edit").click()
    lite.api.request("PATCH", f"/privacy/projects/{project.id}", {"mask_traces": True})
    page.get_by_role("dialog").get_by_label("Keep traces for").fill("9")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Project saved")).to_be_visible()
    expect(page.get_by_role("row", name="shop")).to_contain_text("Masked 9 days", use_inner_text=True)


def test_changing_the_split_moves_examples_and_keeps_the_critical_mark(lite, visit, example):
    page = visit(lite, f"/datasets/{example.dataset_id}")
    moves = {"Held out": ["held-out"], "Critical": ["held-out", "critical"], "test": ["critical", "test"]}
    for split, expected in moves.items():
        page.get_by_label("Select all rows").check()
        page.get_by_role("button", name="Change split").click()
        with page.expect_navigation(wait_until="load"), page.expect_event("load"):
            page.keyboard.type(f"{split}\n")
        assert stored(lite, example)[2] == expected
    lite.sdk.update_dataset_splits(dataset_id=example.dataset_id, split_name="extra", example_ids=[example.id])
    assert stored(lite, example)[2] == ["critical", "test", "extra"]


def test_a_stale_page_does_not_move_an_example_out_of_a_split_that_it_has_not_shown(lite, visit, example):
    page = visit(lite, f"/datasets/{example.dataset_id}", refusals=[409])
    lite.sdk.update_example(example.id, split="held-out")
    page.get_by_label("Select all rows").check()
    page.get_by_role("button", name="Change split").click()
    page.keyboard.type("test\n")
    expect(page.get_by_role("alert")).to_contain_text("Someone has changed the split")
    assert stored(lite, example)[2] == ["held-out"]


def test_removing_a_question_from_a_stale_page_keeps_one_that_was_added(lite, visit):
    queue = lite.api.post("/annotation-queues", {"name": "q", "rubric_items": [{"feedback_key": "tone"}]})["id"]
    page = visit(lite, f"/queues/{queue}", refusals=[412])
    lite.api.post(f"/annotation-queues/{queue}/rubric-items", {"feedback_key": "facts"})
    page.get_by_role("button", name="Remove").click()
    page.locator("#confirm-yes").click()
    expect(page.get_by_role("alert")).to_contain_text("Someone has changed this")
    assert len(lite.api.get(f"/annotation-queues/{queue}")["rubric_items"]) == 2
