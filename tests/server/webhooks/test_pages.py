from playwright.sync_api import expect
from standardwebhooks import Webhook

from support.browser import PHONE, check_accessibility
from support.receiver import Receiver
from support.runs import new_run, send
from support.team import NAME, Team
from tiebreak.server import clock


def test_an_owner_adds_a_webhook_and_redelivers_what_failed(lite, tmp_path, visit):
    team, page = Team(lite, tmp_path), visit(lite, "/settings/webhooks")
    with Receiver() as receiver:
        lite.allow(receiver.url)
        page.get_by_role("button", name="Add webhook").click()
        form = page.locator("dialog[open]")
        form.get_by_label("Name", exact=True).fill("deploys")
        form.get_by_label("URL or addresses").fill(receiver.url)
        form.get_by_label("A prompt has a new commit").check()
        form.get_by_label("A tag, or a canary, is new").check()
        check_accessibility(page, "webhook-new")
        form.get_by_role("button", name="Add", exact=True).click()
        expect(page.locator("dialog[open] .copy-source")).to_contain_text("whsec_")
        secret = page.locator("dialog[open] .copy-source").inner_text()
        check_accessibility(page, "webhook-secret")
        page.get_by_role("button", name="Done").click()
        expect(page.get_by_text("Nothing yet")).to_be_visible()

        receiver.statuses = [410]
        team.push("<b>quality</b> 2", "dev")
        first = receiver.wait_for(2)[0]
        assert Webhook(secret).verify(first.body, first.headers)["event"] == "commit"
        expect(page.locator("#log tbody tr")).to_have_count(2, timeout=15_000)
        check_accessibility(page, "webhooks")
        check_accessibility(visit(lite, "/settings/webhooks", color_scheme="dark", **PHONE), "webhooks-phone")
        page.get_by_role("link", name="Failed").click()
        expect(page.locator("#log tbody tr")).to_have_count(1)
        page.get_by_role("link", name="owner key committed").click()
        expect(page.get_by_text("HTTP 410 Gone")).to_be_visible()
        page.get_by_role("button", name="Redeliver").click()
        expect(page.get_by_text("HTTP 200 OK")).to_be_visible(timeout=15_000)
        check_accessibility(page, "delivery")

        page.go_back()
        page.get_by_role("button", name="More actions").click()
        page.get_by_role("button", name="Edit").click()
        page.locator("dialog[open]").get_by_label("A prompt has a new commit").uncheck()
        page.locator("dialog[open]").get_by_role("button", name="Save").click()
        expect(page.get_by_text("Webhook saved")).to_be_visible()
        assert lite.api.get("/webhooks")[0]["events"] == ["tag:create"]


def test_the_release_page_shows_what_is_being_served(lite, tmp_path, visit):
    team = Team(lite, tmp_path, tags=["staging", "prod"], staging_traces=5)
    commit, stray = team.winner(), team.push("quality 0")
    team.promote(commit)
    now = dict.fromkeys(("start_time", "end_time"), clock.now().isoformat())
    for used, tag in ((commit, "staging"), (team.live, "prod"), (stray, "prod")):
        send(lite, new_run(metadata={"prompt_name": NAME, "prompt_commit": used, "prompt_tag": tag}, **now))
    page = visit(lite, f"/releases/{NAME}")
    expect(page.get_by_text("staging has 1 of the 5 error-free traces")).to_be_visible()
    expect(page.get_by_role("row").filter(has_text="No longer tagged")).to_contain_text(stray[:8])
    check_accessibility(page, "release-serving")
