"""The shared parts, on a page that uses all of them."""

import asyncio
import re
from datetime import timedelta
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect

from support.browser import PHONE, check_accessibility
from support.servers import Workspace, empty_database, server_in_thread
from tiebreak.server import app, clock
from tiebreak.server.access.callers import ReaderPage
from tiebreak.server.access.keys import list_keys
from tiebreak.server.access.roles import Permission
from tiebreak.server.feature import Feature
from tiebreak.server.web.charts import ChartPoint, ChartSeries, Interval, Marker
from tiebreak.server.web.registry import Nav, Pages, page_router

MARKUP = '<img src="https://example.invalid/a.png"><script>document.title = "ran"</script>'
CHAT = {
    "messages": [
        {"role": "user", "content": MARKUP},
        {"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "find", "arguments": '{"order": 7}'}}]},
        {
            "role": "assistant",
            "content": f"**Shipped.** ![map](https://example.invalid/b.png)\n\n|a|\n|-:|\n|{MARKUP}|",
        },
    ]
}

router = page_router()


@router.get("/gallery")
def gallery(page: ReaderPage):
    paging, now = page.paging(["name"], limit=3), clock.now()
    names = sorted(name for name in ("ant", "bee", "cat", "dog") if page.query.get("q", "") in name)
    days = [now - timedelta(days=9 - day) for day in range(10)]
    with page.server.db.read() as conn:
        keys = list_keys(conn, page.who.workspace_id)
    return page.render(
        "gallery/parts.html",
        paging=paging,
        names=names[::-1] if paging.descending else names,
        now=now,
        keys=keys,
        chat=CHAT,
        value={"id": 70000000000000000001, "code": "007", "odd": "a\0b\ud83d", "nested": {"list": [1.5, None, {}]}},
        huge="word " * 10_000 + "the end",
        series=[
            ChartSeries(
                name, [ChartPoint(day, (at * step) % 7 * 300, page.here(day=at)) for at, day in enumerate(days)]
            )
            for name, step in (("prod", 1), ("canary", 3))
        ],
        markers=[Marker(days[4], "promoted")],
        intervals=[Interval("All", 0.68, 0.58, 0.77, "good", "83"), Interval("billing", 0.45, 0.2, 0.7, note="12")],
    )


@router.get("/gallery/broken")
def broken(page: ReaderPage):
    raise KeyError("a secret")


@pytest.fixture(scope="module")
def _gallery_server(tmp_path_factory):
    nav = [Nav("Gallery", "gallery", "chart", Permission.READ, "z", 80)]
    pages = Pages(str(Path(__file__).with_name("gallery") / "pages.py"), [router], nav)
    with pytest.MonkeyPatch.context() as patch, empty_database("sqlite", tmp_path_factory.mktemp("store")) as url:
        patch.setattr(app, "FEATURES", (*app.FEATURES, Feature(pages=pages)))
        with server_in_thread(url) as server:
            patch.undo()
            yield server


@pytest.fixture
def site(_gallery_server):
    return Workspace(_gallery_server)


@pytest.mark.parametrize(("name", "options"), [("light", {}), ("dark", {"color_scheme": "dark"}), ("phone", PHONE)])
def test_every_part_is_accessible_and_fits_the_window(site, visit, name, options):
    page = visit(site, "/gallery", **{"viewport": {"width": 1440, "height": 1250}} | options)
    check_accessibility(page, f"parts-{name}")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_users_values_stay_text_and_exact(site, visit):
    page = visit(site, "/gallery")
    expect(page.locator(".from-user")).to_contain_text(MARKUP)
    expect(page.locator(".md strong")).to_have_text("Shipped.")
    expect(page.get_by_role("link", name="Image: map")).to_have_attribute("href", "https://example.invalid/b.png")
    expect(page.locator("main img, main script")).to_have_count(0)
    for text in ("70000000000000000001", "a\ufffdb\ufffd"):
        expect(page.get_by_text(text, exact=True)).to_be_visible()
    page.get_by_role("link", name="Show all 50k characters").click()
    expect(page.locator(".whole")).to_contain_text("the end")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_label("Copy huge").click()
    expect(page.get_by_role("status")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == f'"{"word " * 10_000}the end"'


def test_a_table_is_sorted_paged_searched_and_selected_through_the_url(site, visit):
    page = visit(site, "/gallery")
    rows = page.locator(".row-link")
    page.get_by_role("link", name="Name").click()
    expect(rows).to_have_text(["dog", "cat", "bee"])
    page.wait_for_load_state()
    page.keyboard.press("]")
    expect(rows).to_have_text(["ant"])
    page.wait_for_load_state()
    page.keyboard.type("/t")
    expect(rows).to_have_text(["cat", "ant"])
    for key in ("Escape", "j", "j", "x"):
        page.keyboard.press(key)
    assert page.url.endswith("?sort=-name&q=t&picked=ant")
    page.reload()
    expect(page.get_by_text("1 selected")).to_be_visible()
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    page.wait_for_url("**opened=cat")


def test_forms_show_refusals_in_place_and_live_regions_follow_changes(site, visit):
    page = visit(site, "/gallery", refusals=[404, 422])
    site.api.post("/keys", {"name": "other", "role": "ci"})
    expect(page.locator("#keys dd").first).to_have_text("2")
    page.keyboard.press("n")
    page.keyboard.type("robot\n")
    expect(page.get_by_role("alert")).to_have_text("Role: This is required.")
    check_accessibility(page, "parts-dialog")
    page.get_by_label("Role").fill("ci")
    page.get_by_role("button", name="Create").click()
    expect(page.get_by_role("status")).to_have_text("Key created")
    assert site.api.get("/keys")[-1]["name"] == "robot"
    page.get_by_label("More actions").click()
    page.get_by_role("button", name="Revoke").click()
    page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
    expect(page.get_by_role("alert")).to_contain_text("No key has the ID")


def test_the_palette_and_shortcuts_reach_actions_and_the_theme_is_remembered(site, visit):
    page = visit(site, "/gallery?q=a")
    page.keyboard.type("gz")
    page.wait_for_url("**/gallery")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("New key")
    page.keyboard.press("Escape")
    page.keyboard.press("Control+k")
    check_accessibility(page, "parts-palette")
    page.keyboard.type("theme\n")
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_a_signed_out_visitor_comes_back_to_the_page_after_signing_in(site, visit):
    page = visit(site, "/gallery?q=bee", signed_in=False, refusals=[401])
    expect(page.get_by_text("tiebreak open")).to_be_visible()
    check_accessibility(page, "signed-out")
    page.goto(site.api.post("/sign-in-links")["url"])
    assert page.url == f"{site.url}/o/{site.id}/gallery?q=bee"
    page.get_by_label("Sign out").click()
    expect(page.get_by_role("heading", name="Sign in to continue")).to_be_visible()


def test_static_files_are_public_and_cached_only_under_their_hash(site):
    path = re.search(r"/static/\w+/web/app\.js", site.http.get(f"/o/{site.id}/gallery").text)[0]
    assert "immutable" in httpx2.get(site.url + path).headers["cache-control"]
    assert httpx2.get(f"{site.url}/static/old/web/app.js").headers["cache-control"] == "no-store"
    assert httpx2.get(f"{site.url}/static/old/web/page.py").status_code == 404


def test_the_browser_leaves_no_event_loop_behind():
    assert asyncio.run(asyncio.sleep(0, "done")) == "done"


@pytest.mark.slow
def test_pages_take_a_key_and_refuse_other_workspaces_and_roles(site):
    path = f"/o/{site.id}/gallery"
    reply = site.http.get(path)
    assert "default-src 'none'" in reply.headers["content-security-policy"]
    assert Workspace(site.server).http.get(path).status_code == 404
    refused = site.as_role("reviewer").http.get(path)
    assert (refused.status_code, "Gallery" in refused.text, "<h1>" in refused.text) == (403, False, True)
    assert site.http.get(path, params={"offset": "x"}).status_code == 422
    assert site.http.get("/o/-/gallery?q=a").headers["location"] == f"{path}?q=a"
    assert not [each for each in site.api.get("/openapi.json")["paths"] if each.startswith(("/o/", "/static"))]


def test_an_unexpected_failure_is_a_page_that_gives_nothing_away(site, visit):
    page = visit(site, "/gallery/broken", refusals=[500])
    expect(page.get_by_role("heading", name="Something went wrong")).to_be_visible()
    assert "a secret" not in page.content()
    check_accessibility(page, "failure")


def test_the_palette_finds_settings_that_the_role_may_open(site, visit):
    page = visit(site, "/gallery")
    page.keyboard.press("Control+k")
    page.keyboard.type("webh")
    page.get_by_role("option", name="Webhooks").click()
    expect(page.locator(".tabs [aria-current]")).to_have_text("Webhooks")
    assert site.as_role("editor").http.get(f"/o/{site.id}/search?q=webh").json() == []
