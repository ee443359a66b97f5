"""The manual says only what the product does."""

import ast
import re
import shlex
import tomllib

import pytest

from support import cli_reference
from support.manual import run_in_order, snippets
from support.needs import ROOT
from tiebreak.gate.policy import Policy
from tiebreak.runner.config import read_releases
from tiebreak.runner.library import CompareOptions

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), *sorted((ROOT / "examples").glob("*/README.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def test_the_tutorial_runs_as_written(lite, tmp_path):
    shown = run_in_order(snippets(ROOT / "docs/tutorial.md", "sh", "python"), tmp_path, lite.env)
    assert all(moment in shown for moment in (" BLOCK ", " PASS ", "You wrote: Where is my order?", "moved back"))


def test_the_library_example_runs_on_the_local_store(tmp_path):
    run_in_order(snippets(ROOT / "docs/sides.md", "python"), tmp_path, {"TIEBREAK_HOME": str(tmp_path)})
    assert (tmp_path / "tiebreak.db").exists()


@each_page
def test_snippets_parse_and_use_real_commands_flags_and_keys(page, tmp_path):
    for _, text in snippets(page, "python"):
        compile(text, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    for _, text in snippets(page, "toml"):
        if all("dataset" in table for table in tomllib.loads(text).get("release", {"": {}}).values()):
            (tmp_path / "tiebreak.toml").write_text(text)
            assert read_releases(tmp_path)
    flags = {
        path: {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        for path, command in cli_reference.leaves()
    }
    for _, text in snippets(page, "sh"):
        for line in re.findall(r"^(?:uv run )?(tiebreak [^|;&>#\n]*)", text.replace("\\\n", " "), re.MULTILINE):
            words = shlex.split(line)
            (path,) = [path for path in flags if tuple(words[: len(path)]) == path]
            assert {word.partition("=")[0] for word in words if word.startswith("--")} <= flags[path], line


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_page_is_listed_and_every_command_key_and_setting_is_documented():
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"docs/{page.name}" not in PAGES[0].read_text()] == []
    assert cli_reference.PAGE.read_text("utf-8") == cli_reference.reference(), cli_reference.__doc__
    policy, manual = (ROOT / "docs/policy.md").read_text("utf-8"), "".join(page.read_text("utf-8") for page in PAGES)
    assert [key for key in Policy.__struct_fields__ if not re.search(rf"`\[?[\w.]*{key}\]?`", policy)] == []
    assert [key for key in CompareOptions.__annotations__ if f"`{key}`" not in manual] == []
    source = "".join(file.read_text("utf-8") for file in (ROOT / "src").rglob("*.py"))
    assert sorted(name for name in set(re.findall(r"TIEBREAK_[A-Z_]*[A-Z]\b", source)) if name not in manual) == []
