"""The ten rules of docs/gate.md. Each test tries to get a bad commit into prod by the CLI, our routes and the SDK."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from uuid import uuid4

import pytest
from langsmith.utils import LangSmithError

from support.team import NAME, SOURCES, Team
from tiebreak import TiebreakError


@pytest.mark.slow
def test_the_whole_path(team):
    candidate = team.push("quality 2")
    compared = team.cli("compare")
    assert (compared.returncode, "8 wins, 0 losses, 0 ties" in compared.stdout) == (0, True), compared.stderr
    assert f"tiebreak promote {NAME} {candidate[:8]}" in compared.stdout
    assert "unevaluated" in team.cli("status").stdout
    assert team.cli("promote", NAME, candidate[:8]).returncode == 0
    assert team.ws.sdk.pull_prompt_commit(f"{NAME}:prod").commit_hash == candidate
    assert team.cli("rollback", NAME).returncode == 0
    assert team.holds() == team.live


def test_the_sdk_can_move_a_gated_tag_on_evidence(team):
    commit = team.winner()
    team.tag_with_sdk(commit)
    (move, *_) = team.ws.api.get(f"/releases/{NAME}/moves")
    assert (team.holds(), move["kind"], bool(move["comparison_id"])) == (commit, "promote", True)


@pytest.mark.slow
def test_1_criteria_come_first(team):
    ci, rude = team.ws.as_role("ci"), team.push("quality 2 rude")
    with pytest.raises(TiebreakError, match="No policy is stored"):
        team.compare(rude, by=ci)
    team.apply()
    team.set_policy(checks=None)
    with pytest.raises(TiebreakError, match=r'- checks = \["checks:polite"\]\n\+ checks = \[\]'):
        team.compare(rude)
    assert team.cli("policy", "apply", by=ci).returncode == 2
    assert team.compare(rude, quick=True).verdict == "pass"
    team.assert_refused(
        rude, "has not been compared under the policy", f"tiebreak compare {NAME} --candidate {rude[:8]}"
    )
    actions = [entry["action"] for entry in team.ws.api.get("/audit")]
    assert (actions.count("policy.store"), actions.count("gate.refuse")) == (1, 5)


@pytest.mark.slow
def test_2_the_server_decides_on_sealed_results(team):
    loser, editor = team.push("quality 0"), team.ws.as_role("editor")
    report = team.compare(loser)
    with pytest.raises(TiebreakError, match="Only an owner or a CI key"):
        team.compare(loser, by=editor, again="mine")

    path, stored = f"/comparisons/{report.id}/results", team.ws.api.get(f"/comparisons/{report.id}/examples")["items"]
    forged = [each | {"winner": "candidate"} for view in stored for each in view["judgements"]]
    assert editor.http.post(path, json={"judgements": forged}).status_code == 403
    assert team.ws.http.post(path, json={"verdict": "pass"}).status_code == 422
    swapped = [
        each | {"first": "candidate" if each["first"] == "baseline" else "baseline", "run_ids": each["run_ids"][::-1]}
        for each in forged
    ]
    team.ws.api.post(path, {"judgements": forged + swapped})
    runs = [run["id"] for view in stored for run in view["runs"]]
    scores = list(team.ws.sdk.list_feedback(run_ids=runs))
    assert len(scores) >= 32
    for feedback in scores:
        team.ws.sdk.delete_feedback(feedback.id)
    team.assert_refused(loser, "it was blocked", "the baseline is preferred")


def test_3_evidence_is_exact(team):
    winner = team.winner()
    team.assert_refused(team.push("quality 2 "), "has not been compared")

    report = team.compare(winner)
    assert (report.baseline.commits, report.baseline_moves, report.policy_version) == ({NAME: team.live}, {NAME: 1}, 1)
    assert report.dataset_version == team.ws.sdk.read_dataset_version(dataset_id=team.dataset.id, tag="latest").as_of
    metadata = team.ws.sdk.read_project(project_id=report.experiments["candidate"].id).metadata
    assert (metadata["prompt_commit"], metadata["num_repetitions"]) == (winner, 1)
    assert (metadata["app_version"], metadata["judge_version"]) == (
        report.candidate.app_version,
        report.versions["prefer"],
    )

    team.write("app", "def answer(inputs, prompt):\n    return {'answer': 'quality 9'}")
    unread = team.push("quality 3")
    with pytest.raises(TiebreakError, match="did not use the prompt"):
        team.compare(unread)
    team.assert_refused(unread, "inconclusive", "did not use the prompt")


@pytest.mark.slow
def test_3_a_run_must_show_its_own_sides_commit(team):
    team.write("judges", "def prefer(outputs):\n    raise OSError")
    team.write("app", SOURCES["app"].replace('    note("app")', '    if "quality 2" in text: raise ConnectionError'))
    team.examples = team.examples[:1]
    report = team.compare(team.push("quality 2"))
    when = {"start_time": "2027-01-01T00:00:00Z", "end_time": "2027-01-01T00:00:01Z"}
    run = {"id": str(uuid4()), "example": team.examples[0], "side": "candidate", "repetition": 0, "outputs": {}} | when
    reply = team.ws.http.post(
        f"/comparisons/{report.id}/results", json={"runs": [run | {"commits": {NAME: team.live}}]}
    )
    assert (reply.status_code, "does not show that it used" in reply.text) == (422, True)


def test_4_evidence_goes_stale_when_the_baseline_moves_even_there_and_back(team):
    second, third = team.winner("quality 2"), team.winner("quality 3")
    team.promote(third)
    team.assert_refused(second, "stale", f"prod moved from {team.live[:8]} to {third[:8]}")
    team.rollback()
    team.assert_refused(second, "stale", f"away from {team.live[:8]} and back")
    assert team.compare(second).attempts[-1].number == 2
    team.promote(second)


def test_4_evidence_goes_stale_when_the_policy_or_a_compared_example_changes(team):
    commit = team.winner()
    team.apply(repetitions=2)
    team.apply(repetitions=1)
    team.assert_refused(commit, "the policy changed from version 1 to 3")
    assert team.compare(commit).verdict == "pass"
    team.ws.sdk.update_example(team.examples[0], inputs={"question": "an easier one"})
    team.ws.sdk.delete_example(team.examples[1])
    team.assert_refused(commit, "1 compared example was edited", "1 compared example was removed")


@pytest.mark.slow
def test_4_added_examples_leave_evidence_valid_unless_critical(team):
    commit = team.winner()
    team.apply(tags=["staging", "prod"])
    team.compare(commit)
    team.add_examples("one more")
    team.promote(commit, to="staging")
    team.add_examples("a rude customer", split="critical")
    team.assert_refused(commit, "1 new critical example must be checked first")
    team.calls()
    report = team.compare(commit)
    assert (report.verdict, report.examples, team.calls()) == ("pass", 10, {"app": 4, "judge": 3})
    team.write("extra", "changed = True")
    assert "source has changed" in team.cli("promote", NAME, commit).stderr
    assert team.holds() == commit


def test_4_evidence_goes_stale_when_its_canary_is_withdrawn(team):
    commit = team.winner()
    team.ws.api.request("PUT", f"/releases/{NAME}/canary", {"commit": commit, "percent": 10})
    team.ws.as_role("editor").api.post(f"/releases/{NAME}/canary/stop")
    team.assert_refused(commit, "stale", "has since withdrawn its canary")


def test_5_missing_evidence_never_passes(team):
    crash = '    if inputs["question"] == "question 3": raise KeyError("no such key")\n    return'
    team.write("judges", SOURCES["judges"].replace("    return", crash))
    commit = team.push("quality 2")
    report = team.compare(commit)
    assert (report.verdict, report.wins, report.ties, report.missing) == ("inconclusive", 7, 0, 1)
    assert team.calls()["judge"] == 7 + 3
    team.assert_refused(commit, "inconclusive", "prefer gave no result 1 time", "Fill the holes with `tiebreak compare")


def test_6_no_quiet_second_roll(team):
    team.write(
        "judges",
        "import os\n"
        + SOURCES["judges"].replace(
            "    return", '    if not os.path.exists(__file__ + ".lucky"): return [0, 0]\n    return'
        ),
    )
    commit = team.push("quality 2")
    first = team.compare(commit)
    (team.folder / "judges.py.lucky").touch()
    team.calls()
    again = team.compare(commit)
    assert (again.id, again.verdict, team.calls()) == (first.id, "inconclusive", {})
    assert team.compare(commit, quick=True).verdict == "pass"
    team.assert_refused(commit, "inconclusive")

    afresh = team.compare(commit, again="the judge was down")
    assert [(each.verdict, each.reason) for each in afresh.attempts] == [
        ("inconclusive", None),
        ("pass", "the judge was down"),
    ]
    (team.folder / "judges.py.lucky").unlink()
    team.compare(commit, again="once more")
    team.assert_refused(commit, "inconclusive")  # only the latest attempt counts


def test_7_no_override(team):
    team.add_examples("urgent", split="critical")
    rude = team.push("quality 9 rude")
    report = team.compare(rude)
    assert (report.verdict, report.wins) == ("block", 9)
    team.assert_refused(rude, "it was blocked", "polite", "no override")
    with pytest.raises(TiebreakError, match="An emergency does not override"):
        team.compare(rude, emergency="the CEO wants it")
    team.add_examples("a rude question, which the baseline fails too")
    assert team.compare(rude).id == report.id


def test_7_with_no_baseline_and_no_review_the_checks_alone_decide(ws, tmp_path):
    team = Team(ws, tmp_path, live=None)
    rude = team.push("quality 9 rude")
    assert team.compare(rude).verdict == "block"
    team.assert_refused(rude, "with no baseline, any failure blocks")
    team.promote(team.winner("quality 0"))
    assert team.calls()["judge"] == 0


def test_7_an_emergency_checks_the_critical_examples_and_is_on_the_record(team):
    team.add_examples("urgent", split="critical")
    team.apply(review=True)
    fix = team.push("quality 1 fixed")
    with pytest.raises(TiebreakError, match="Only an owner"):
        team.compare(fix, by=team.ws.as_role("ci"), emergency="outage")
    assert (team.compare(fix, emergency="outage").verdict, team.calls()) == ("pass", {"app": 2})
    assert team.promote(fix)["move"]["emergency"] == "outage"


def test_8_order(team):
    team.apply(tags=["staging", "prod"])
    second, third, editor = team.winner("quality 2"), team.winner("quality 3"), team.ws.as_role("editor")
    assert team.promote(second, by=editor)["tag"] == "staging"
    team.assert_refused(third, "takes only what staging holds", f"promote {NAME} {third[:8]} --to staging")
    team.assert_refused(second, "Only an owner or a CI key", by=editor)
    with pytest.raises(LangSmithError, match="reserved"):
        team.tag_with_sdk(second, "canary")
    assert team.promote(second, by=team.ws.as_role("ci"))["tag"] == "prod"


@pytest.mark.slow
def test_9_rollback(team):
    editor, first = team.ws.as_role("editor"), team.live
    team.promote(second := team.winner("quality 2"))
    team.promote(third := team.winner("quality 3"))
    never = team.winner("quality 4")
    team.ws.api.request("PUT", f"/releases/{NAME}/canary", {"commit": never, "percent": 10})

    assert team.ws.as_role("viewer").http.post(f"/releases/{NAME}/rollback").status_code == 403
    team.rollback(by=editor)
    assert (team.holds(), team.holds("canary")) == (second, None)
    assert f"--to {first[:8]}" in team.rollback(by=editor)["message"]
    assert team.holds() == second
    for commit, why in ((third, "itself rolled back"), (never, "never held it")):
        refused = team.cli("rollback", NAME, "--to", commit, by=editor)
        assert (refused.returncode, why in refused.stderr) == (1, True)
        assert editor.http.post(f"/releases/{NAME}/rollback", json={"to": commit}).status_code == 409
    team.assert_refused(third, "stale")
    team.rollback(by=editor, to=first)
    assert team.holds() == first


def test_10_no_side_doors(team):
    loser, sdk, http = team.push("quality 0"), team.ws.sdk, team.ws.http
    experiment = team.compare(loser).experiments["candidate"].id
    doors = [
        lambda: sdk.delete_prompt(NAME),
        lambda: sdk.delete_dataset(dataset_id=team.dataset.id),
        lambda: sdk.delete_project(project_id=experiment),
        lambda: sdk.update_project(experiment, name="something else"),
        lambda: team.tag_with_sdk(loser, team.live[:8]),
        lambda: team.tag_with_sdk(loser, "latest"),
    ]
    for door in doors:
        with pytest.raises(LangSmithError):
            door()
    assert http.delete(f"/repos/-/{NAME}/tags/prod").status_code == 409
    assert http.patch(f"/datasets/{team.dataset.id}", json={"name": "other"}).status_code == 409
    team.assert_refused(loser, "it was blocked")


@pytest.mark.slow
def test_10_a_weakened_dataset_needs_an_owners_approval(team):
    team.write("checks", 'def polite(outputs):\n    return "quality 2: trap" not in outputs["answer"]')
    team.apply()
    editor, commit = team.ws.as_role("editor"), team.push("quality 2")
    (trap,) = team.add_examples("trap")
    assert team.compare(commit).verdict == "block"
    editor.sdk.delete_example(trap)
    report = team.compare(commit)
    assert (report.verdict, [(each.example, each.change) for each in report.dataset_changes]) == (
        "pass",
        [(trap, "removed")],
    )
    team.assert_refused(commit, "without an owner's approval", f"tiebreak approve {NAME}")
    assert team.cli("approve", by=team.ws.as_role("ci")).returncode == 2
    assert trap in team.cli("approve").stdout
    team.promote(commit)


def test_10_leaving_a_split_needs_approval_and_erasure_keeps_the_scores(team):
    (urgent,) = team.add_examples("my card is 4111", split="critical")
    commit = team.winner()
    team.ws.sdk.update_example(urgent, split="base")
    team.assert_refused(commit, "without an owner's approval")
    report = team.compare(commit)
    team.ws.sdk.delete_examples([urgent], hard_delete=True)
    assert "4111" not in team.ws.http.get(f"/comparisons/{report.id}/examples").text
    assert team.ws.api.get(f"/comparisons/{report.id}")["wins"] == 9


@pytest.mark.slow
def test_review_ships_nothing_until_people_have_answered(team):
    team.set_policy(review=None)
    commit = team.push("quality 2")
    assert team.cli("compare").returncode == 4
    team.assert_refused(commit, "awaiting review")


def test_an_ungated_tag_moves_freely_except_production(team):
    editor, commit = team.ws.as_role("editor"), team.push("quality 0")
    team.tag_with_sdk(commit, "trial", by=editor)
    for tag in ("prod", "production"):
        with pytest.raises(LangSmithError, match="only an owner"):
            team.tag_with_sdk(commit, tag, by=editor)
    team.tag_with_sdk(commit, "prod")
    team.apply()
    assert (team.holds("trial"), team.rollback()["commits"]) == (commit, {NAME: team.live})


def test_promotions_racing_from_one_baseline_give_one_winner(team):
    rivals = [team.winner(f"quality {quality}") for quality in (2, 3, 4, 5)]
    start = Barrier(len(rivals))

    def race(place):
        start.wait()
        by_route = (f"/releases/{NAME}/promote", {"commit": rivals[place]})
        path, body = (
            by_route if place % 2 else (f"/repos/-/{NAME}/tags", {"tag_name": "prod", "commit_hash": rivals[place]})
        )
        return team.ws.http.post(path, json=body).status_code

    with ThreadPoolExecutor(len(rivals)) as pool:
        statuses = list(pool.map(race, range(len(rivals))))
    assert sorted(statuses) == [200, 409, 409, 409]
    assert team.holds() == rivals[statuses.index(200)]
    assert [move["kind"] for move in team.ws.api.get(f"/releases/{NAME}/moves")] == ["promote", "adopt"]
