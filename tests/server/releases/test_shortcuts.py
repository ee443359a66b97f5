"""What a team in a hurry might try, and what an honest one needs in order not to be stuck."""

import pytest

from support.team import NAME, SOURCES, Team
from tiebreak import TiebreakError

REFUSING_APP = SOURCES["app"].replace(
    "    text =", '    if "spam" in inputs["question"]:\n        return {"answer": "quality 0 refused"}\n    text ='
)
PRICED_APP = """
from langsmith import traceable

@traceable(run_type="llm", metadata={"ls_model_name": "own-model"})
def model(text):
    return {"text": text, "usage_metadata": {"input_tokens": 10, "output_tokens": 10, "total_tokens": 20}}

def answer(inputs, prompt):
    return {"answer": model(prompt.format(question=inputs["question"])[0]["content"])["text"]}
"""


def test_other_candidates_against_the_same_baseline_are_in_the_report_and_the_record(team):
    equal = team.compare(team.push("quality 1 equal"))
    report = team.compare(winner := team.push("quality 2"))
    assert [(each.id, each.verdict) for each in report.other_attempts] == [(equal.id, "inconclusive")]
    assert "1 earlier attempt by another candidate against this baseline" in report.notes[0]
    later = team.compare(team.push("quality 0"))
    moved = team.promote(winner)
    assert [each["id"] for each in moved["move"]["other_attempts"]] == [str(equal.id), str(later.id)]
    assert team.compare(team.push("quality 3")).other_attempts == []


@pytest.mark.parametrize("as_twin", [False, True])
def test_an_unfinished_attempt_does_not_reopen_an_emergency(lite, tmp_path, as_twin):
    team = Team(lite, tmp_path)
    team.add_examples("urgent", split="critical")
    loser = team.push("quality 0")
    assert team.compare(loser).verdict == "block"
    if as_twin:
        team.push("something else")
        loser = team.push("quality 0")
    team.write("judges", "def prefer(outputs):\n    raise KeyError")
    assert team.compare(loser, again="once more").missing
    with pytest.raises(TiebreakError, match="An emergency does not override"):
        team.compare(loser, emergency="outage")


def test_a_rerun_of_the_pipeline_does_not_ship_what_was_rolled_back(lite_team):
    team = lite_team
    report = team.compare(bad := team.push("quality 2"))
    team.promote(bad)
    team.rollback(reason="complaints")
    assert team.ws.api.get(f"/comparisons/{report.id}")["next_command"].endswith("--again REASON")
    team.push("something else")
    for commit in (bad, team.push("quality 2")):
        with pytest.raises(TiebreakError, match=r"rolled it back from prod \(complaints\).*--again REASON"):
            team.compare(commit)
    team.assert_refused(bad, "stale", "--again REASON")
    assert team.compare(bad, again="the fault was elsewhere").id == team.compare(bad).id
    team.promote(bad)


def test_evidence_goes_stale_when_its_commit_is_rolled_back_from_staging(lite_team):
    team = lite_team
    team.apply(tags=["staging", "prod"])
    for words in ("quality 2", "quality 3"):
        team.promote(bad := team.winner(words), to="staging")
    team.rollback(tag="staging")
    with pytest.raises(TiebreakError, match=r"stale, as .* has since rolled it back from staging"):
        team.promote(bad)


def test_a_rollback_does_not_reach_what_the_team_had_reverted_before_the_gate(lite_team):
    team, first = lite_team, lite_team.live
    reverted = team.push("quality 0", "prod")
    team.tag_with_sdk(first)
    team.apply()
    team.rollback()
    assert team.holds() == first
    with pytest.raises(TiebreakError, match="itself rolled back"):
        team.rollback(to=reverted)


@pytest.mark.parametrize(
    ("name", "fields"), [("refunds", {"split": "refunds"}), ("source=legal", {"metadata": {"source": "legal"}})]
)
def test_new_examples_in_a_critical_slice_must_be_compared_first(lite, tmp_path, name, fields):
    team = Team(lite, tmp_path, critical_slices=[name])
    team.add_examples("one", **fields)
    commit = team.winner()
    team.add_examples("elsewhere")
    team.add_examples("two", **fields)
    with pytest.raises(TiebreakError, match="1 new critical example must be checked first"):
        team.promote(commit)
    assert team.compare(commit).examples == 11
    team.promote(commit)


def test_inputs_that_reach_no_prompt_are_checked_and_never_count_as_ties(lite_team):
    team, sdk = lite_team, lite_team.ws.sdk
    team.write("app", REFUSING_APP)
    (spam,), commit = team.add_examples("spam"), team.push("quality 2")
    assert "`promptless_split`" in team.compare(commit).reasons[0]

    sdk.update_example(spam, split="refused")
    team.apply(promptless_split="refused")
    team.calls()
    report = team.compare(commit)
    assert (report.verdict, report.wins, report.ties, team.calls()["judge"]) == ("pass", 8, 0, 8)
    assert "fails 0 of 9 runs" in report.rules[1].detail

    sdk.update_example(team.examples[0], split="refused")  # which would hide a loss
    assert "did use the prompt on 1 example" in team.compare(commit).reasons[0]
    sdk.update_example(spam, split="base")
    sdk.update_example(team.examples[0], split="base")
    report = team.compare(commit)
    assert (report.verdict, "did not use the prompt on 1 example" in report.reasons[0]) == ("inconclusive", True)


def test_the_next_step_after_a_missing_price_is_the_one_that_works(lite_team):
    team = lite_team
    team.write("app", PRICED_APP)
    team.set_policy(checks=[{"use": "max_cost", "dollars": 1}])
    report = team.compare(commit := team.push("quality 2"))
    assert ("tiebreak price set" in report.next_step, report.next_command.endswith("--again REASON")) == (True, True)
    team.ws.api.request("PUT", "/prices", {"model": "own-model", "input": 1, "output": 1})
    assert team.compare(commit, again="priced").verdict == "pass"


def test_the_report_asks_for_staging_traces_before_it_suggests_promoting(lite_team):
    team = lite_team
    team.apply(tags=["staging", "prod"], staging_traces=3)
    team.promote(commit := team.winner())
    report = team.compare(commit)
    assert ("0 of the 3 error-free traces" in report.next_step, report.next_command) == (
        True,
        f"tiebreak status {NAME}",
    )


@pytest.mark.parametrize(("written", "meant"), [("Critical", "critical"), ("held_out", "held-out")])
def test_a_split_that_nearly_has_a_special_name_is_refused(lite_team, written, meant):
    lite_team.add_examples("from a spreadsheet", split=written)
    with pytest.raises(TiebreakError, match=f"in the split '{written}', which is not '{meant}'"):
        lite_team.compare(lite_team.push("quality 2"))
