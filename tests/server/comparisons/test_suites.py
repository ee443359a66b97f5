"""Real pytest and Vitest suites as a policy's checks."""

import shutil
import sys

import pytest

from support import npm
from support.needs import ROOT
from support.team import NAME
from tiebreak import TiebreakError

pytestmark = pytest.mark.slow

PYTEST_SUITE = """
import os
import pytest
import tiebreak

@pytest.mark.langsmith
@pytest.mark.parametrize("question", ["one", "two"])
def test_brief(question):
    if question == "two" and os.environ.get("MISHAP") == "skip":
        pytest.skip()
    if os.environ.get("MISHAP") == "ctrl-c":
        raise KeyboardInterrupt
    assert "wordy" not in tiebreak.Prompts().get("triage:prod").format(question=question)[0]["content"]
"""
VITEST_SUITE = """
import { Client } from "langsmith";
import { getCurrentRunTree } from "langsmith/traceable";
import * as ls from "langsmith/vitest";
import { expect } from "vitest";

const commit = JSON.parse(process.env.TIEBREAK_COMMITS).triage;

ls.describe("brevity", () => {
  ls.test("is brief", { inputs: {} }, async () => {
    const pulled = await new Client().pullPromptCommit(`triage:${commit}`);
    getCurrentRunTree().metadata = { prompt_name: "triage", prompt_commit: pulled.commit_hash };
    expect(JSON.stringify(pulled.manifest)).not.toContain("wordy");
  });
});
"""
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "langsmith.pytest_plugin", "-p", "no:cacheprovider"]

# Stands in for a test runner's process where only what it records matters.
RECORDER = """
import os, sys, httpx2, uuid
key = os.environ["KEY"] or os.environ["TIEBREAK_API_KEY"]
http = httpx2.Client(base_url=os.environ["TIEBREAK_URL"], headers={"x-api-key": key})
dataset = http.get("/datasets").json()[0]["id"]
experiment = {"name": os.environ["LANGSMITH_EXPERIMENT"], "reference_dataset_id": dataset}
project = http.post("/sessions", json=experiment).json()["id"]
for score in os.environ["SCORES"]:
    run, used = str(uuid.uuid4()), {"prompt_name": "triage", "prompt_commit": os.environ["USED"]}
    fields = {"name": "test", "run_type": "chain", "start_time": 1, "end_time": 2}
    fields["extra"] = {"metadata": used if used["prompt_commit"] else {}}
    http.post("/runs", json={"id": run, "session_id": project} | fields).raise_for_status()
    http.post("/feedback", json={"run_id": run, "key": "pass", "score": int(score)}).raise_for_status()
sys.exit(int(os.environ["EXIT"]))
"""


def suite_rule(report):
    return next((rule.status, rule.detail) for rule in report.rules if rule.kind == "suite")


def test_a_pytest_suite_runs_on_the_candidate(lite_team, monkeypatch):
    team, ci = lite_team, lite_team.ws.as_role("ci")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    team.write("test_brevity", PYTEST_SUITE)
    team.apply(suites=[{"name": "brevity", "command": PYTEST, "tests": 2}])

    wordy = team.push("quality 2 wordy")
    assert suite_rule(team.compare(wordy, by=ci)) == ("block", "2 tests failed: test_brief, test_brief")
    for experiment in team.ws.sdk.list_projects(name_contains="suite-"):
        team.ws.sdk.delete_project(project_id=experiment.id)
    assert team.compare(wordy, by=ci).verdict == "block"
    team.assert_refused(wordy, "2 tests failed")

    brief = team.push("quality 2")
    monkeypatch.setenv("MISHAP", "ctrl-c")
    assert suite_rule(team.compare(brief, by=ci))[0] == "inconclusive"
    monkeypatch.setenv("MISHAP", "skip")
    partial = team.compare(brief, by=ci)
    assert suite_rule(partial) == ("inconclusive", "1 test skipped or unfinished") and "holes" in partial.next_step
    team.calls()
    monkeypatch.delenv("MISHAP")
    assert suite_rule(team.compare(brief, by=ci)) == ("pass", "2 tests passed") and not team.calls()
    team.promote(brief)


def test_a_vitest_suite_runs_on_the_candidate(lite_team):
    team, project = lite_team, ROOT / "tests/sdk/js"
    npm.install(project)
    (team.folder / "node_modules").symlink_to(project / "node_modules")
    shutil.copy(project / "package.json", team.folder)
    (team.folder / "brevity.test.js").write_text(VITEST_SUITE)
    team.apply(suites=[{"name": "brevity", "command": ["node", "node_modules/vitest/vitest.mjs", "run"], "tests": 1}])
    assert suite_rule(team.compare(team.push("quality 2 wordy"))) == ("block", "1 test failed: is brief")
    assert team.compare(team.push("quality 2")).verdict == "pass"


def test_anything_but_a_whole_trusted_run_of_this_commit_is_a_hole(team, monkeypatch):
    team.write("recorder", RECORDER)
    team.apply(suites=[{"name": "suite", "command": [sys.executable, "recorder.py"], "tests": 2}])
    commit = team.push("quality 2")

    def run(**changes):
        for name, value in ({"SCORES": "11", "EXIT": "0", "USED": commit, "KEY": ""} | changes).items():
            monkeypatch.setenv(name, value)
        return team.compare(commit)

    for changes, why in [
        ({"SCORES": ""}, "recorded 0 tests"),
        ({"SCORES": "1"}, "recorded 1 test, and the policy asks for 2"),
        ({"EXIT": "2"}, "exited with 2"),
        ({"USED": team.live}, f"used the commit {team.live[:8]}"),
        ({"USED": ""}, "no test shows"),
        ({"KEY": team.ws.as_role("editor").key}, "recorded 0 tests"),
    ]:
        report = run(**changes)
        assert report.verdict == "inconclusive" and why in suite_rule(report)[1]
    with pytest.raises(TiebreakError, match="inconclusive"):
        team.promote(commit)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # the runner dies before it reports
        patch.setattr("tiebreak.runner.suites.SuiteEnded", lambda **_: 1 / 0)
        run(SCORES="10", EXIT="1")
    assert run().verdict == "block"


def test_a_command_that_is_not_there_is_named(lite_team):
    lite_team.apply(suites=[{"name": "unit", "command": ["no-such-runner"], "tests": 1}])
    commit = lite_team.push("quality 2")
    with pytest.raises(TiebreakError, match=r"Cannot run the suite unit.*no-such-runner"):
        lite_team.compare(commit)
    assert not lite_team.calls()
    assert "suite" not in {rule.kind for rule in lite_team.compare(commit, quick=True).rules}
    assert lite_team.ws.api.get(f"/releases/{NAME}")["candidates"][0]["summary"]["verdict"] == "inconclusive"
