"""A page that was opened before someone else's move of a tag moves nothing, and says so."""

import pytest
from playwright.sync_api import expect

from support.browser import check_accessibility
from support.team import NAME, Team

FUSSY_JUDGE = """
def prefer(inputs, outputs):
    sign = -1 if inputs["question"] == "question 0" else 1
    return [sign * int(each["answer"].split()[1].rstrip(":")) for each in outputs]
"""


@pytest.fixture
def team(lite, tmp_path):
    return Team(lite, tmp_path, examples=12, max_latency_ratio=False)


def open_still(visit, team, path=""):
    """Open a page that does not refresh itself, as in a tab that is out of sight."""
    page = visit(team.ws, path, refusals=[409, 412])
    page.evaluate("Object.defineProperty(document, 'hidden', { value: true })")
    return page


def assert_refused(page, team, opener, submit=None, saying="this page is out of date"):
    before = team.moves()
    page.get_by_role("button", name=opener, exact=True).click()
    if submit:
        page.get_by_role("dialog").get_by_role("button", name=submit, exact=True).click()
    expect(page.get_by_role("alert") if submit else page.locator(".toast.bad")).to_contain_text(saying)
    assert team.moves() == before
    page.keyboard.press("Escape")


def test_a_stale_rollback_moves_nothing_and_a_report_stops_saying_live(team, visit):
    first = team.live
    team.promote(team.winner("quality 2"))
    report = team.compare(third := team.push("quality 3"))
    team.promote(third)
    home, finished = open_still(visit, team), visit(team.ws, report.url)
    expect(finished.get_by_text("This candidate is live")).to_be_visible()
    team.rollback(to=first)
    assert_refused(home, team, "Roll back prod", "Roll back", f"moved prod from {third[:8]} to {first[:8]}")
    expect(finished.get_by_text("This is no longer evidence")).to_be_visible(timeout=15_000)
    expect(finished.get_by_text("This candidate is live")).to_have_count(0)

    team.promote(team.winner("quality 4"))
    home = open_still(visit, team)
    team.promote(hotfix := team.winner("quality 5"))
    assert_refused(home, team, "Roll back prod", "Roll back")
    assert team.holds() == hotfix


def test_a_stale_page_touches_neither_another_canary_nor_one_that_is_now_prod(team, visit):
    team.canary(team.winner("quality 2"), 10)
    page = open_still(visit, team, f"/releases/{NAME}")
    team.canary(other := team.winner("quality 3"), 20)
    for buttons in [("Stop canary", "Stop"), ("Change share", "Change"), ("Pause",), ("Promote to prod", "Promote")]:
        assert_refused(page, team, *buttons)
    assert (team.holds(), team.holds("canary")) == (team.live, other)

    page = open_still(visit, team)
    team.promote(other)
    assert_refused(page, team, "Stop canary", "Stop", f"moved prod from {team.live[:8]} to {other[:8]}")


def test_a_move_shows_the_servers_message_and_its_warnings(team, visit):
    team.canary(commit := team.winner(), 10)
    page = visit(team.ws)
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_text(f"The canary of {commit[:8]} is paused")).to_be_visible()
    page.get_by_role("button", name="Stop canary").click()
    page.get_by_role("button", name="Stop", exact=True).click()
    expect(page.get_by_text(f"The canary of {commit[:8]} has ended.")).to_be_visible()
    warning = page.locator(".toast.warn")
    expect(warning).to_contain_text("Its evidence is now void")
    check_accessibility(page, "move-warning")
    warning.get_by_role("button", name="Close").click()
    expect(warning).to_have_count(0)


def move_tag(page, reason=""):
    page.get_by_role("dialog").get_by_label("Tag", exact=True).fill("prod")
    page.get_by_role("dialog").get_by_label("Reason").fill(reason)
    page.get_by_role("button", name="Move tag").click()


def test_a_stale_tag_dialog_moves_nothing(team, visit):
    mine, theirs = team.winner("quality 2"), team.winner("quality 3")
    page = open_still(visit, team, f"/prompts/{NAME}/{mine[:8]}")
    team.promote(theirs)
    page.keyboard.press("t")
    move_tag(page)
    expect(page.get_by_role("alert")).to_contain_text("out of date")
    assert team.holds() == theirs


def test_the_tag_dialog_needs_a_reason_for_regressions_and_records_it(team, visit):
    team.write("judges", FUSSY_JUDGE)
    commit = team.winner()
    page = open_still(visit, team, f"/prompts/{NAME}/{commit[:8]}")
    page.keyboard.press("t")
    for reason in ("", " "):
        with page.expect_response("**/tags") as reply:
            move_tag(page, reason)
        assert reply.value.status == 409
        expect(page.get_by_role("alert")).to_contain_text("1 non-critical regression. Give a reason")
        assert team.holds() == team.live
    move_tag(page, "The old answer was wrong")
    expect(page.get_by_text(f"{NAME}:prod holds {commit[:8]}")).to_be_visible()
    assert team.moves()[0]["reason"] == "The old answer was wrong"
