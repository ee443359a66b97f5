import re

import pytest
from playwright.sync_api import expect

from support.browser import PHONE, check_accessibility
from support.runs import new_run, send
from support.team import NAME, Team
from tiebreak.server.releases import status

APP_OF_TWO_PROMPTS = """
import tiebreak

def answer(inputs):
    words = [tiebreak.Prompts().get(f"{name}:prod").format(question="")[0]["content"] for name in ("triage", "style")]
    return {"answer": " ".join(words)}
"""


def press(page, *names):
    for name in names:
        (page.locator("dialog[open]") if name != names[0] else page).get_by_role(
            "button", name=name, exact=True
        ).click()


def stage(page, tag):
    return page.locator(".stage", has=page.locator(".row > .badge.info", has_text=tag).first)


def test_an_empty_install_says_what_to_paste_and_notices_the_first_trace(lite, visit):
    page = visit(lite)
    expect(page.locator(".snippet").first).to_contain_text(f"export LANGSMITH_ENDPOINT={lite.url}/api/v1")
    check_accessibility(page, "home-empty")
    send(lite, new_run("<b>hello</b>"))
    page.get_by_role("link", name="<b>hello</b>").click()
    expect(page).to_have_url(re.compile("/r/"))
    page.get_by_role("link", name="Comparisons").click()
    expect(page.get_by_text("No comparisons yet")).to_be_visible()
    check_accessibility(page, "comparisons-empty")


def test_a_candidate_goes_through_staging_and_a_canary(lite, tmp_path, visit):
    team = Team(lite, tmp_path, tags=["staging", "prod"])
    commit = team.winner()
    team.push("hello", "prod", name="greeting")
    page = visit(lite)
    expect(page.get_by_role("listitem").filter(has_text="can move to staging")).to_contain_text("An editor")
    expect(stage(page, "prod")).to_contain_text("Unevaluated")
    expect(page.get_by_role("row", name="greeting")).to_contain_text("Ungated")
    check_accessibility(page, "home")

    press(page, "Promote to staging", "Promote")
    expect(stage(page, "staging")).to_contain_text(commit[:8])
    page.get_by_role("link", name=NAME, exact=True).click()
    press(page, "Start a canary", "Start")
    expect(stage(page, "canary")).to_contain_text("10% of prod")
    press(page, "Change share")
    page.get_by_role("spinbutton").fill("25")
    page.keyboard.press("Enter")
    expect(stage(page, "canary")).to_contain_text("25% of prod")
    check_accessibility(page, "release")
    phone = visit(lite, color_scheme="dark", **PHONE)
    assert phone.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    check_accessibility(phone, "home-phone")

    press(page, "Stop canary", "Stop")
    expect(page.get_by_role("row", name="Withdrawn")).to_contain_text(commit[:8])
    assert (team.holds("canary"), team.holds()) == (None, team.live)

    page.goto(f"{lite.url}/o/{lite.id}/prompts/{NAME}?tab=tags")
    tags = page.get_by_role("region", name="Tags", exact=True)
    expect(tags.get_by_role("row", name="prod")).to_contain_text(re.compile(r"Gated\s*Unevaluated"))
    tags.get_by_role("row", name="staging").get_by_role("link", name="Evidence").click()
    expect(page.locator("#verdict")).to_have_text("Pass")


def test_an_owner_approves_dataset_changes_and_reads_the_policys_history(lite, tmp_path, visit):
    team = Team(lite, tmp_path)
    (secret,) = team.add_examples("secret", split="held-out")
    team.apply()
    team.apply(repetitions=2)
    lite.sdk.delete_example(secret)
    lite.sdk.update_example(team.examples[0], inputs={"question": "<i>easier</i>"})
    assert "Approve changes" not in lite.as_role("editor").http.get(f"/o/{lite.id}/releases/{NAME}").text

    page = visit(lite)
    page.get_by_role("link", name="approve 2 changed examples").click()
    changes = page.get_by_role("region", name="Dataset changes").locator("tbody tr")
    expect(changes).to_contain_text(["<i>easier</i>", "A held-out example"])
    check_accessibility(page, "release-changes")
    press(page, "Approve changes")
    page.locator("#confirm-yes").click()
    expect(changes).to_have_count(0)
    assert lite.api.get(f"/releases/{NAME}")["dataset_changes"] == []

    page.get_by_role("link", name="Policy").click()
    expect(page.locator("ins")).to_have_text("+ repetitions = 2")
    check_accessibility(page, "policy")
    page.get_by_role("link", name="Version 1").click()
    expect(page.locator("dt:text-is('repetitions') + dd")).to_have_text("1")


def test_a_set_of_prompts_moves_and_goes_back_together(lite, tmp_path, visit):
    team = Team(lite, tmp_path, prompts=[NAME, "style"])
    team.write("app", APP_OF_TWO_PROMPTS)
    plain = team.push("plain", "prod", name="style")
    commit, warm = team.push("quality 2"), team.push("warm", name="style")
    team.compare(f"{NAME}:{commit},style:{warm}")
    page = visit(lite, "/comparisons")
    check_accessibility(page, "comparisons")
    page.locator(".row-link").click()
    press(page, "Promote to prod", "Promote")
    expect(page.get_by_text("This candidate is live")).to_be_visible()
    assert (team.holds(), team.holds(name="style")) == (commit, warm)
    assert page.url.rpartition("/")[2] in lite.http.get(f"/o/{lite.id}/prompts/style/{warm[:8]}").text

    page.get_by_role("link", name="Home").click()
    expect(stage(page, "prod")).to_contain_text(f"style {warm[:8]}")
    check_accessibility(page, "home-set")
    press(page, "Roll back prod", "Roll back")
    expect(stage(page, "prod")).to_contain_text("Rolled back")
    assert (team.holds(), team.holds(name="style")) == (team.live, plain)


@pytest.mark.slow
def test_a_first_release_and_an_emergency_show_as_what_they_are(ws, tmp_path):
    team = Team(ws, tmp_path, live=None)
    team.add_examples("urgent", split="critical")
    first = team.push("quality 1")
    assert "the checks alone decide" in ws.http.get(team.compare(first).url).text
    team.promote(first)
    patch = team.push("quality 1 patched")
    assert "the provider is down" in ws.http.get(team.compare(patch, emergency="the provider is down").url).text
    team.promote(patch)
    for path in ("", f"/releases/{NAME}", f"/prompts/{NAME}?tab=tags"):
        assert "Emergency evidence" in ws.http.get(f"/o/{ws.id}{path}").text
    assert "emergency" in ws.http.get(f"/o/{ws.id}/releases/{NAME}/comparisons").text
    ws.api.post(f"/policies/{NAME}/retire")
    assert "Retired" in ws.http.get(f"/o/{ws.id}/releases/{NAME}").text
    assert "Ungated" in ws.http.get(f"/o/{ws.id}").text


@pytest.mark.slow
def test_home_says_who_must_act_next(lite, tmp_path):
    team = Team(lite, tmp_path, review=True)
    waiting = team.compare(team.push("quality 2"))
    assert "Awaiting review" in lite.http.get(waiting.url).text
    holed = team.push("quality unreadable")
    team.compare(holed)
    quick = team.compare(holed, quick=True)
    home = lite.http.get(f"/o/{lite.id}").text
    assert "needs people to confirm the judge" in home and f"{holed[:8]} lacks 8 results" in home
    assert str(quick.id) in home and "Promote to" not in home + lite.http.get(quick.url).text


@pytest.mark.slow
def test_a_waiting_candidate_stays_listed_however_many_comparisons_follow(ws, tmp_path, monkeypatch):
    monkeypatch.setattr(status, "_RECENT_COMPARISONS", 1)
    team = Team(ws, tmp_path, tags=["staging", "prod"])
    team.promote(staged := team.winner())
    passed = team.winner("quality 3")
    team.compare(forgotten := team.push("quality 0 rude"))
    team.compare(newest := team.push("quality 1 rude"))
    listed = [each["label"] for each in ws.api.get(f"/releases/{NAME}")["candidates"]]
    assert listed == [newest[:8], passed[:8], staged[:8]] and forgotten[:8] not in listed
    assert f"{staged[:8]} passed, and can move to prod" in ws.http.get(f"/o/{ws.id}").text


def test_a_commits_page_links_to_its_comparisons(ws, tmp_path):
    team = Team(ws, tmp_path)
    report = team.compare(commit := team.push("quality 2"))
    assert f"/comparisons/{report.id}" in ws.http.get(f"/o/{ws.id}/prompts/{NAME}/{commit[:8]}").text
    assert f"/comparisons/{report.id}" not in ws.http.get(f"/o/{ws.id}/prompts/{NAME}/{team.live[:8]}").text
