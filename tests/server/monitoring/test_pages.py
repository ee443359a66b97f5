import random

import pytest
from playwright.sync_api import expect

from support.browser import check_accessibility
from support.runs import project_id, send, used
from support.team import NAME, Team
from support.traffic import check_alerts, live_run, score, serve, settle

PHONE = {"viewport": {"width": 390, "height": 844}}


@pytest.fixture
def team(lite, tmp_path):
    """A day of traffic on one commit, and a canary beside it."""
    team, dice = (
        Team(lite, tmp_path, watch={"scores": ["correct", "<b>helpful</b>"], "rollback": True}),
        random.Random(1),
    )
    team.new = team.winner()
    runs = [
        live_run(
            team.live,
            ago=dice.triangular(0, 80_000, 30_000),
            seconds=dice.lognormvariate(0, 0.4),
            run_type="llm",
            metadata=used(dice.randint(500, 900), 200),
            error="boom" if dice.random() < 0.02 else None,
        )
        for _ in range(700)
    ]
    send(lite, *runs)
    score(lite, runs, [int(dice.random() < 0.9) for _ in runs])
    lite.api.request("PUT", f"/releases/{NAME}/canary", {"commit": team.new, "percent": 10})
    serve(lite, team.new, 21, fails_one_in=4, tag="canary")
    settle(lite)
    return team


def test_a_point_on_a_dashboard_opens_its_traces(lite, team, visit):
    page = visit(lite, f"/projects/p/{project_id(lite)}")
    page.get_by_role("link", name="Dashboard").click()
    expect(page.locator(".marker").first).to_contain_text("canary")
    check_accessibility(page, "dashboard")
    page.get_by_label("Period").select_option("90d")
    expect(page.locator("figure[aria-label=Traces] .bar").nth(4)).to_have_count(0)
    page.locator(f"figure[aria-label=Traces] a[aria-label^='{team.new[:8]} · canary']").first.click()
    expect(page.locator(".row-link")).to_have_count(21)

    page = visit(lite, f"/prompts/{NAME}", color_scheme="dark", **PHONE)
    page.get_by_role("link", name="Dashboard").click()
    expect(page.get_by_role("region", name="By commit").locator("tbody tr")).to_have_count(2)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    check_accessibility(page, "dashboard-phone")


def test_from_the_home_page_to_collected_failures(lite, team, visit):
    page = visit(lite, f"/releases/{NAME}")
    expect(page.get_by_text("71% of 21 scored traces passed")).to_be_visible()
    expect(page.get_by_role("link", name="<b>helpful</b>")).to_be_visible()
    check_accessibility(page, "watch")
    serve(lite, team.new, 20, fails_one_in=1, tag="canary")
    settle(lite)

    page = visit(lite)
    check_accessibility(page, "home-incident")
    page.get_by_role("link", name="is worse than").click()
    expect(page.locator(".row-link")).to_have_count(20)
    check_accessibility(page, "incident")
    page.get_by_role("button", name="Collect failures").click()
    page.get_by_role("button", name="Collect", exact=True).click()
    expect(page.get_by_text("Queued 26 traces and added 26 to tickets")).to_be_visible()
    expect(visit(lite).get_by_text("is worse than")).to_have_count(0)


def test_an_alert_is_made_and_edited_in_the_page(lite, visit):
    send(lite, *(live_run(seconds=9) for _ in range(20)))
    page = visit(lite, "/alerts")
    page.get_by_role("button", name="New alert").click()
    form = page.get_by_role("dialog")
    form.get_by_label("Name", exact=True).fill("<i>slow</i>")
    form.get_by_label("Alert on").select_option("latency")
    expect(form.get_by_label("Feedback key")).to_be_hidden()
    form.get_by_label("Project").fill("app")
    form.get_by_label("Above").fill("20")
    check_accessibility(page, "alert-form")
    form.get_by_role("button", name="Save").click()
    expect(page.get_by_text("p95 latency above 20.0 s over 15 min")).to_be_visible()
    page.get_by_role("button", name="More actions").click()
    page.get_by_role("button", name="Edit").click()
    form.get_by_label("Above").fill("5")
    form.get_by_role("button", name="Save").click()
    expect(page.get_by_role("region", name="Alerts")).to_contain_text("above 5.00 s")
    check_alerts(lite)
    page.reload()
    expect(page.get_by_role("link", name="Firing")).to_be_visible()
    expect(page.get_by_role("link", name="<i>slow</i>: p95 latency")).to_be_visible()
    check_accessibility(page, "alerts")
