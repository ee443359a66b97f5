"""A real browser for tests.

`page = visit(ws, "/datasets")` is a Playwright page signed in with the workspace's role. The test fails on any console
error, script error, breach of the content security policy or request to another host.
"""

import asyncio
import os
import shutil
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import pytest

from support import npm
from support.needs import missing

PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True}

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_NO_OTHER_HOSTS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        missing("needs Chromium: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*_QUIET, _NO_OTHER_HOSTS])


@contextmanager
def _loop_running(loop):
    # Playwright leaves its event loop marked as running, which would break `asyncio.run` in every later test.
    asyncio._set_running_loop(loop)
    try:
        yield
    finally:
        asyncio._set_running_loop(None)


@pytest.fixture(scope="session")
def _chromium():
    with ExitStack() as stack:
        browser, loop = stack.enter_context(chromium()), asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        yield browser, loop
        with _loop_running(loop):
            stack.close()


@pytest.fixture
def visit(_chromium):
    browser, loop = _chromium
    problems = []

    def open_page(ws, path="", *, refusals=(), signed_in=True, **options):
        """Open a path below /o/{workspace_id}, or a whole URL. `refusals` are the error statuses that the test expects.

        Other options go to Playwright's context, as in `color_scheme="dark"` or `**PHONE`.
        """
        context = browser.new_context(**{"viewport": {"width": 1440, "height": 900}} | options)
        context.set_default_timeout(15_000)
        expected = tuple(f"Failed to load resource: the server responded with a status of {code}" for code in refusals)

        def note_console(message):  # Chromium reports breaches of the policy here too
            if message.type == "error" and not message.text.startswith(expected):
                problems.append(f"{message.text} ({message.location.get('url')})")

        def note_request(request):
            if not request.url.startswith((f"{ws.url}/", "data:", "blob:")):
                problems.append(f"a request to another host: {request.url}")

        context.on("console", note_console)
        context.on("request", note_request)
        context.on("weberror", lambda error: problems.append(str(error.error)))
        if signed_in:
            context.request.get(ws.api.post("/sign-in-links")["url"], max_redirects=0)
        page = context.new_page()
        page.goto(path if "://" in path else f"{ws.url}/o/{ws.id}{path}")
        return page

    with _loop_running(loop):
        yield open_page
        for context in browser.contexts:
            context.close()
    assert not problems, "\n".join(problems)


@cache
def _axe():
    project = Path(__file__).with_name("axe")
    npm.install(project)
    return (project / "node_modules/axe-core/axe.min.js").read_text()


def check_accessibility(page, name=None):
    """Fail on axe's serious and critical findings. Save `name` in the folder TIEBREAK_TEST_SCREENSHOTS, if set."""
    page.wait_for_load_state()
    if name and (folder := os.environ.get("TIEBREAK_TEST_SCREENSHOTS")):
        was_dark = page.evaluate("matchMedia('(prefers-color-scheme: dark)').matches")
        for scheme in ("light", "dark") if was_dark else ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=Path(folder) / f"{name}.{scheme}.png")
    if not page.evaluate("'axe' in window"):
        page.evaluate(_axe())
    found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false}).then((result) => result.violations)")
    serious = [
        f"{finding['id']}: {node['html'][:200]}\n{node.get('failureSummary')}"
        for finding in found
        if finding["impact"] in ("serious", "critical")
        for node in finding["nodes"][:3]
    ]
    assert not serious, "\n".join(serious)
