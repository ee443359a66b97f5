"""Harm to a few examples that an average would hide: runaway costs, critical examples, and the rest of a fix."""

import pytest

from support.team import NAME, Team, app_that_says, rule_of
from tiebreak import TiebreakError

PRICED = """
from langsmith import get_current_run_tree, traceable

@traceable(run_type="llm")
def model(cost):
    get_current_run_tree().set(usage_metadata={"total_tokens": 1, "total_cost": cost})
    return "text"
"""


def losing_on(team, word):
    team.write("app", app_that_says(f"'quality 0: ' + question if is_new and {word!r} in question else text"))


def test_two_runaway_runs_are_on_the_bill(lite, tmp_path):
    team = Team(lite, tmp_path, examples=50)
    team.write(
        "app", PRICED + app_that_says("model(10 if is_new and question[-2:] in ('17', '33') else 0.01) and text")
    )
    report = team.compare(team.push("quality 2 new"))
    assert (report.verdict, report.reasons[0][:52]) == ("block", "Cost: $0.41 a run, baseline $0.010: the bill is 40.9")
    assert {view.inputs["question"] for view in report.worst} == {"question 17", "question 33"}


@pytest.mark.slow
def test_a_fix_must_hold_its_own_on_the_other_examples(lite, tmp_path):
    team = Team(lite, tmp_path, examples=1, goal="fix")
    team.add_examples(*(f"lose {number}" for number in range(6)))
    team.add_examples("rude", split="bug")
    team.write(
        "app", app_that_says("text if not is_new else text.replace('2', '0', 'lose' in text).replace('rude', '')")
    )
    report = team.compare(team.push("quality 2 new"), fixes=("bug",))
    harm = rule_of(report, "No harm")
    assert (report.verdict, harm.detail[:25], harm.figures["lower_bound"] >= -1) == (
        "inconclusive",
        "1 win, 6 losses, 0 ties (",
        True,
    )

    team.write("app", app_that_says("text.replace('rude', '') if is_new else text"))
    assert team.compare(team.push("quality 1 new"), fixes=("bug",)).verdict == "inconclusive"  # a draw no longer does
    assert team.compare(team.push("quality 3 new"), fixes=("bug",)).verdict == "pass"


def test_losing_every_critical_example_blocks(lite, tmp_path):
    team = Team(lite, tmp_path, examples=30)
    team.add_examples("urgent 1", "urgent 2", "urgent 3", split="critical")
    losing_on(team, "urgent")
    report = team.compare(team.push("quality 2 new"))
    assert (report.verdict, report.reasons[0][:17], report.slices[0].status) == ("block", "Critical examples", "block")


def test_a_lesser_loss_on_critical_examples_takes_a_reason(lite, tmp_path):
    team = Team(lite, tmp_path, examples=30, tags=["staging", "prod"])
    team.add_examples("urgent", split="critical")
    losing_on(team, "urgent")
    report = team.compare(commit := team.push("quality 2 new"))
    assert (report.verdict, report.slices[0].status, report.next_command[-13:]) == (
        "pass",
        "needs_reason",
        "--reason TEXT",
    )
    for reason in (None, " ", "\u200b"):
        with pytest.raises(TiebreakError, match="loses more critical examples"):
            team.promote(commit, reason=reason)
    with pytest.raises(Exception, match="loses more critical examples"):
        team.tag_with_sdk(commit, "staging")
    assert "1 regression, of which 1 on a critical example" in team.promote(commit, reason="known")["warnings"][0]
    assert team.promote(commit)["move"]["reason"] == "known"


@pytest.mark.slow
def test_without_a_tag_the_verdict_waits_for_that_reason(lite, tmp_path):
    team = Team(lite, tmp_path, examples=12, live=None, tags=None, baseline="git:main", max_latency_ratio="off")
    team.add_examples("urgent", split="critical")
    app = "def answer(inputs):\n    return {'answer': f\"quality {%s}: {inputs['question']}\"}"
    team.write("app", app % "1")
    team.commit_to_git()
    team.write("app", app % "0 if 'urgent' in str(inputs) else 2")
    report = team.compare()
    assert (report.verdict, report.next_command) == ("inconclusive", f"tiebreak accept {report.id} --reason TEXT")
    path = f"/comparisons/{report.id}/accept"
    assert lite.as_role("editor").http.post(path, json={"reason": "fine"}).status_code == 403
    assert lite.http.post(path, json={"reason": " "}).status_code == 422
    assert team.cli("accept", report.id, "--reason", "the old answer was wrong").returncode == 0
    assert team.compare().verdict == "pass"


def test_a_critical_example_on_which_both_sides_crash_is_unchecked(lite_team):
    team = lite_team
    crash, *_ = team.add_examples("crash", "urgent 1", "urgent 2", split="critical")
    team.write("app", app_that_says("text if question != 'crash' else 1 / 0"))
    report = team.compare(commit := team.push("quality 2"))
    assert (report.verdict, "mend or remove the example" in report.next_step) == ("inconclusive", True)
    assert report.worst[0].inputs == {"question": "crash"}
    assert team.compare(team.push("quality 3"), emergency="outage").verdict == "pass"
    team.ws.sdk.delete_example(crash)
    team.ws.api.post(f"/releases/{NAME}/approve")
    assert (team.compare(commit).verdict, team.compare(commit).try_number) == ("pass", 1)


@pytest.mark.slow
def test_clear_harm_at_an_early_stop_exits_as_a_block(lite, tmp_path):
    team = Team(lite, tmp_path, examples=100)
    team.push("quality 0")
    assert team.cli("compare").returncode == 1
    level = team.compare(team.push("quality 1 equal"))
    assert (level.stopped_early, level.exit_code) == (True, 3)
