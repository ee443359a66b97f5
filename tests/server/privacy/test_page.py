from playwright.sync_api import expect

from support.browser import PHONE, check_accessibility
from support.runs import new_run, send


def test_an_owner_sets_up_masking_and_erases_a_user(lite, visit):
    send(lite, new_run(metadata={"user_id": "u1"}))
    page = visit(lite, "/settings/privacy", viewport={"width": 1440, "height": 1700})
    page.get_by_role("button", name="Add pattern").click()
    page.get_by_label("Name", exact=False).last.fill("customer")
    page.get_by_label("Regular expression").fill(r"CUS-\d+")
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.get_by_role("button", name="Remove")).to_be_visible()
    page.get_by_role("button", name="Edit").click()
    page.locator("#project select").select_option("true")
    page.locator("#project [name=base_days]").fill("30")
    page.locator("#project").get_by_role("button", name="Save").click()
    expect(page.get_by_role("row").last).to_contain_text("30 days")
    page.get_by_label("Some text").fill("CUS-7 is jane@example.com")
    page.get_by_role("button", name="Mask", exact=True).click()
    expect(page.locator("#try output")).to_have_text("[CUSTOMER] is [EMAIL]")
    page.get_by_label("User ID").fill("u1")
    page.get_by_role("button", name="Erase").click()
    expect(page.locator("#erase output")).to_contain_text("Would erase 1 trace,")
    check_accessibility(page, "privacy")
    page.get_by_label("Only count").uncheck()
    page.get_by_role("button", name="Erase").click()
    expect(page.locator("#erase output")).to_contain_text("Erased 1 trace,")
    check_accessibility(visit(lite, "/settings/privacy", color_scheme="dark", **PHONE), "privacy-phone")


def test_adding_a_run_to_a_dataset_shows_what_is_masked(lite, visit):
    send(lite, run := new_run(inputs={"question": "Refund jane@example.com, card 4111 1111 1111 1111"}))
    dataset = lite.sdk.create_dataset("d")
    page = visit(lite, f"/datasets/from-runs?runs={run['id']}")
    expect(page.get_by_text("Will be masked")).to_contain_text("[EMAIL] × 1, [CARD] × 1.")
    check_accessibility(page, "privacy-adding")
    page.get_by_role("button", name="Add example").click()
    page.wait_for_url("**/r/**")
    (example,) = lite.sdk.list_examples(dataset_id=dataset.id)
    expect(visit(lite, f"/datasets/{dataset.id}/e/{example.id}").get_by_text("Masked:")).to_contain_text("[EMAIL] × 1")
