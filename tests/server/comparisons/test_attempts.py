"""Resuming, rescoring, quick runs and budgets: what is called again, and what never is."""

import os
import signal
import subprocess
import sys

import pytest

from support.fake_provider import FakeProvider, Reply
from support.servers import wait_until
from support.team import NAME, SOURCES, Team
from tiebreak import TiebreakError
from tiebreak.server.http.metrics import Metrics

SLOW_APP = "import time\n" + SOURCES["app"].replace('    note("app")', '    time.sleep(0.05)\n    note("app")')


def test_a_repaired_check_rescores_the_stored_outputs(team):
    team.write("checks", "def polite(outputs):\n    return outputs['answr']")
    commit = team.push("quality 2")
    assert "polite gave no result 16 times (KeyError: 'answr')" in team.compare(commit).reasons[0]
    team.calls()
    team.write("checks", SOURCES["checks"])
    report = team.compare(commit)
    assert (report.verdict, team.calls()) == ("pass", {})
    assert report.attempts[-1].reason == "rescored after a change to polite"


def test_a_changed_judge_judges_again_and_the_old_one_brings_back_its_verdicts(lite_team):
    team, commit = lite_team, lite_team.push("quality 0")
    team.compare(commit)
    team.calls()
    team.write("judges", SOURCES["judges"].replace("int(", "-int("))
    assert (team.compare(commit).verdict, team.calls()) == ("pass", {"judge": 8})
    team.write("judges", SOURCES["judges"])
    report = team.compare(commit)
    assert ([each.verdict for each in report.attempts], team.calls()) == (["block", "pass", "block"], {})


def test_changed_application_code_is_run_afresh_as_a_listed_attempt(lite_team):
    team, commit = lite_team, lite_team.winner()
    team.calls()
    team.write("app", SOURCES["app"] + "# changed")
    assert (team.compare(commit).attempts[-1].reason, team.calls()["app"]) == ("the application changed", 16)


def test_a_check_that_the_application_imports_is_part_of_the_application(lite_team):
    team = lite_team
    team.write("app", "from checks import (\n    polite,\n)\n" + SOURCES["app"])
    commit = team.winner()
    team.write("checks", SOURCES["checks"] + "# changed")
    assert team.compare(commit).attempts[-1].reason == "the application changed"


def test_a_futility_stop_ends_the_calls_and_is_final(lite, tmp_path):
    team = Team(lite, tmp_path, examples=300, concurrency=2)
    loser = team.push("quality 0")
    report = team.compare(loser)
    assert (report.verdict, report.stopped_early, report.losses) == ("block", True, 20)
    assert team.calls()["app"] < 150
    team.add_examples("one more")
    team.write("judges", SOURCES["judges"].replace("int(", "-int("))
    assert (team.compare(loser).id, team.calls()) == (report.id, {})
    team.assert_refused(loser, "it was blocked", "stopped after 20 of 300")


@pytest.mark.slow
def test_a_goal_is_picked_beforehand(lite, tmp_path):
    team = Team(lite, tmp_path, examples=40, goal=["better", "not-worse"], early_stop=False)
    equal = team.push("quality 1 cheaper")
    with pytest.raises(TiebreakError, match="allows the goal 'better' or 'not-worse', not 'fix'"):
        team.compare(equal, goal="fix")
    assert team.compare(equal).verdict == "inconclusive"
    with pytest.raises(TiebreakError, match="--again REASON"):
        team.compare(equal, goal="not-worse")
    assert team.compare(equal, goal="not-worse", again="it is only cheaper").verdict == "pass"
    assert team.compare(equal).goal == "not-worse"


def test_a_fix_passes_on_the_examples_that_it_names(lite, tmp_path):
    team = Team(lite, tmp_path, goal="fix")
    team.add_examples("trap", split="bug-41")
    team.write("checks", 'def polite(outputs):\n    return "quality 1: trap" not in outputs["answer"]')
    report = team.compare(team.push("quality 1 mended"), goal="fix", fixes=("bug-41",))
    assert (report.verdict, "is not excluded" in report.reasons[-1]) == ("pass", True)


@pytest.mark.slow
def test_a_quick_run_samples_reuses_the_baseline_and_never_touches_held_out_examples(ws, tmp_path):
    team = Team(ws, tmp_path, examples=30)
    team.add_examples("secret", split="held-out")
    team.write("app", SOURCES["app"].replace('note("app")', 'note("app"); note(inputs["question"].split()[0])'))
    assert team.compare(team.push("quality 2"), quick=True, sample=10).examples == 10
    assert team.calls() == {"app": 20, "question": 20, "judge": 10}
    assert (team.compare(team.push("quality 3"), quick=True, sample=10).wins, team.calls()["app"]) == (10, 10)
    team.compare(quick=True, sample=1000)
    assert "secret" not in team.calls()

    report = team.compare(team.push("quality 3 rude"))
    assert (report.examples, team.calls()["secret"]) == (31, 2)
    for path in ("", "/examples"):
        assert "secret" not in team.ws.http.get(f"/comparisons/{report.id}{path}").text


def test_an_example_that_got_worse_is_rerun_outside_the_experiment(lite, tmp_path):
    team = Team(lite, tmp_path)
    team.write(
        "checks", 'def polite(outputs):\n    return not outputs["answer"].endswith(("question 0", "2: question 1"))'
    )
    report = team.compare(team.push("quality 2"))
    assert (report.verdict, team.calls()["app"]) == ("block", 16 + 20)
    assert "confirmed by 10 fresh runs" in report.reasons[0]
    assert lite.sdk.read_project(project_id=report.experiments["candidate"].id, include_stats=True).run_count == 8


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_an_interrupted_run_resumes_without_repeating_a_stored_call(lite, tmp_path, how):
    team = Team(lite, tmp_path, examples=60, concurrency=2)
    team.write("app", SLOW_APP)
    commit, log = team.push("quality 2"), tmp_path / "calls.log"
    command = [sys.executable, "-B", "-m", "tiebreak", "compare"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | lite.env, stderr=subprocess.PIPE, text=True) as child:
        wait_until(lambda: log.exists() and log.read_text().count("app") >= 20, seconds=60)
        child.send_signal(how)
        errors = child.communicate()[1]
    # A batch that was on its way may yet be stored. The server takes it up before a request that is sent later.
    lite.http.get("/health")
    wait_until(lambda: lite.server.service(Metrics).in_flight == 0)
    made, (stored,) = team.calls(), lite.api.get("/comparisons")
    kept = {who: stored["spending"][name]["calls"] for who, name in (("app", "application"), ("judge", "judge"))}
    if how == signal.SIGINT:
        assert (child.returncode, "Traceback" in errors, kept) == (130, False, made)
    assert (stored["verdict"], kept["app"] < 120) == ("inconclusive", True)

    report = team.compare(commit)
    assert (str(report.id), report.verdict) == (stored["id"], "pass")
    assert team.calls() == {"app": 120 - kept["app"], "judge": 60 - kept["judge"]}


@pytest.mark.slow
def test_a_budget_stops_cleanly_and_an_estimate_learns_from_it(lite, tmp_path):
    def judge(request):
        return Reply(
            '{"reason": "r", "winner": "%s"}' % ("A" if "quality 2" in request.section("answer_a") else "B"),
            input_tokens=1000,
            output_tokens=0,
        )

    with FakeProvider(judge) as provider:
        model = {"model": "openai:judge", "base_url": f"{provider.url}/v1", "prices": {"input": 100, "output": 0}}
        team = Team(lite, tmp_path, examples=20, judge=model, judge_concurrency=1)
        team.push("quality 2")
        assert ("no earlier calls" in team.cli("compare", "--estimate").stdout, provider.calls, team.calls()) == (
            True,
            0,
            {},
        )
        stopped = team.cli("compare", "--budget", "0.45")
        assert (stopped.returncode, "Stopped at the budget" in stopped.stderr, provider.calls in (5, 6)) == (
            3,
            True,
            True,
        )
        assert "$2.00" in team.cli("compare", "--estimate").stdout
        report = team.compare()
    assert (report.verdict, provider.calls, report.spending["judge"].cost) == ("pass", 20, pytest.approx(2))
    assert lite.sdk.pull_prompt_commit(report.judge_prompt).repo == f"{NAME}-judge"


def test_a_judge_that_goes_by_position_is_to_be_mended_not_given_more_examples(lite, tmp_path):
    team = Team(lite, tmp_path, order="both")
    team.write("judges", "def prefer(outputs):\n    return [1, 0]")
    team.push("quality 2")
    assert "judge that goes by position" in team.compare().next_step


def test_a_check_that_every_run_fails_is_to_be_read_not_given_more_examples(lite_team):
    lite_team.write("checks", "def polite(outputs):\n    return False")
    lite_team.push("quality 2")
    assert "Read why every run fails polite" in lite_team.compare().next_step


@pytest.mark.slow
def test_calibration_shows_flaky_checks_and_judge_noise(lite_team):
    lite_team.write(
        "checks", "import itertools\nturn = itertools.count()\ndef polite(outputs):\n    return next(turn) != 3"
    )
    lite_team.write("judges", "def prefer(outputs):\n    return [1, 0]")
    shown = " ".join(lite_team.cli("calibrate").stdout.split())
    assert "flaky on 1 example" in shown
    assert "changes its mind with the order on 8 of 8 pairs" in shown


def test_the_same_prompt_under_a_new_hash_is_no_second_roll(team):
    first = team.push("quality 1 equal")
    assert team.compare(first).verdict == "inconclusive"
    team.winner()
    twin = team.push("quality 1 equal")
    team.calls()
    with pytest.raises(TiebreakError, match=f"already compared as {first[:8]} .inconclusive.*--again REASON"):
        team.compare(twin)
    assert (twin != first, team.calls()) == (True, {})
    assert "started afresh: new model" in team.compare(twin, again="new model").warnings[0]
    assert team.compare(team.push("quality 2")).verdict == "pass"


def test_an_emergency_run_hides_neither_an_edit_nor_the_goal(lite, tmp_path):
    team = Team(lite, tmp_path, goal=["better", "not-worse"])
    team.add_examples("urgent", split="critical")
    commit = team.push("quality 1 equal")
    team.compare(commit)
    team.compare(commit, emergency="outage")
    with pytest.raises(TiebreakError, match="under the goal 'better'"):
        team.compare(commit, goal="not-worse")
    lite.sdk.update_example(team.examples[0], inputs={"question": "rude"})
    team.calls()
    assert (team.compare(commit).attempts[-1].reason, team.calls()["app"]) == ("1 compared example was edited", 18)


def test_a_report_never_advises_the_command_that_would_only_show_it_again(lite, tmp_path):
    team = Team(lite, tmp_path, examples=30)
    blocked, stopped = team.push("quality 2 rude"), team.push("quality 1 equal")
    assert (team.compare(blocked).verdict, team.compare(stopped).stopped_early) == ("block", True)
    team.add_examples("urgent", split="critical")
    assert team.compare(blocked).next_step.startswith("Nothing ships")
    assert team.compare(stopped).next_command.endswith("--again REASON")
