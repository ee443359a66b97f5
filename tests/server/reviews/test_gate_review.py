"""A release under review, through the routes. The reviewers are scripts."""

import pytest

from support.reviewers import Reviewer, better_quality, queue_of, worse_quality
from support.servers import wait_until
from support.team import Team


def awaiting(team, words="quality 2"):
    commit = team.push(words)
    report = team.compare(commit)
    assert report.verdict == "awaiting_review", report.reasons
    return commit, report, Reviewer(team.ws.http, queue_of(report))


def verdict(team, report):
    return team.ws.api.get(f"/comparisons/{report.id}")["verdict"]


@pytest.mark.slow
def test_people_confirm_a_winner_and_their_labels_are_then_final(ws, tmp_path):
    team = Team(ws, tmp_path, examples=70, review=True)
    commit, report, owner = awaiting(team)
    assert report.reasons == ["Human review: 0 labelled, 30 to go before the next look, and at most 70"]
    (listed,) = ws.api.get("/annotation-queues", queue_type="pairwise")
    assert (listed["name"], listed["total_runs"]) == ("triage review 1", 30)

    (skipped,) = owner.take()
    owner.skip(skipped)
    done = owner.work(better_quality, most=29)
    assert (skipped in done, verdict(team, report)) == (False, "awaiting_review")
    assert ws.api.get(f"{owner.path}/verdicts")["total"] == 0
    assert ws.http.post("/releases/triage/promote", json={"commit": commit}).status_code == 409
    assert owner.undo(done[3]).status_code == 200
    assert owner.work(better_quality) == [done[3], skipped]

    assert verdict(team, report) == "pass"
    assert owner.undo(done[0]).status_code == owner.answer(done[0], "both_bad").status_code == 409
    assert owner.answer(skipped, better_quality(owner.see(skipped))).json()["counted"]  # a retried request
    assert team.promote(commit)["tag"] == "prod"
    (record,) = ws.api.get("/judge-records")
    assert (record["judge"], record["passed"], record["agreement"]["pairs"]) == ("prefer", True, 30)


@pytest.mark.slow
def test_nobody_can_tamper_with_a_gates_queue(ws, tmp_path):
    team = Team(ws, tmp_path, review=True, reviewers_per_item=2)
    _, report, owner = awaiting(team)
    (item,), path = owner.take(), owner.path
    refused = [
        ws.http.delete(path),
        ws.http.patch(path, json={"num_reviewers_per_item": 1}),
        ws.http.patch(path, json={"reviewer_access_mode": "assigned"}),
        ws.http.post(f"{path}/runs/delete", json={"delete_all": True}),
        ws.http.patch(f"{path}/runs/{item}", json={"added_at": "2099-01-01T00:00:00Z"}),
        ws.http.post(f"/annotation-queues/status/{item}", json={"status": "completed"}),
        ws.http.delete(f"/sessions/{report.experiments['candidate'].id}"),
    ]
    assert [reply.status_code for reply in refused] == [409] * len(refused)
    for role in ("ci", "application", "viewer"):
        machine = ws.as_role(role).http
        assert Reviewer(machine, queue_of(report)).answer(item, "left").status_code == 403
        assert machine.post(f"{path}/invitations", json={"name": "me"}).status_code == 403
    assert len(owner.work(better_quality)) == 8
    assert Reviewer(ws.as_role("editor").http, queue_of(report)).take() == []  # another key, the same person
    assert verdict(team, report) == "awaiting_review"
    Reviewer.invited(ws, queue_of(report)).work(better_quality)
    assert verdict(team, report) == "pass"


def test_one_person_does_not_count_as_several_guests(ws, tmp_path):
    team = Team(ws, tmp_path, review=True, reviewers_per_item=2)
    _, report, owner = awaiting(team)
    invitations = f"{owner.path}/invitations"
    assert "only an owner may invite" in ws.as_role("editor").http.post(invitations, json={"name": "me too"}).text
    guest, second_link = Reviewer.invited(ws, queue_of(report)), ws.api.post(invitations, {"name": "other"})["url"]
    guest.work(better_quality, most=1)
    assert (guest.http.get(second_link).status_code, guest.http.get(guest.invitation["url"]).status_code) == (403, 303)


@pytest.mark.slow
def test_labels_carry_over_to_a_rescored_attempt_so_a_block_stays(ws, tmp_path):
    team = Team(ws, tmp_path, review=True)
    commit, _, owner = awaiting(team)
    owner.work(worse_quality, most=5)
    team.write("checks", "def polite(outputs):\n    return True\n")
    second = team.compare(commit)
    assert (second.review.labelled, second.review.remaining, owner.take()) == (5, 3, [])
    assert "attempt 2 replaced it" in ws.api.get(f"{owner.path}/findings")["closed_because"]
    assert len(Reviewer(ws.http, queue_of(second)).work(worse_quality)) == 3
    assert verdict(team, second) == "block"
    team.write("checks", "def polite(outputs):\n    return bool(outputs)\n")
    assert team.compare(commit).verdict == "block"


def test_stale_evidence_closes_its_queue(lite, tmp_path):
    team = Team(lite, tmp_path, review=True)
    _, _, owner = awaiting(team)
    (item,) = owner.take()
    team.apply(agreement=0.8)
    wait_until(lambda: lite.api.get(owner.path)["total_runs"] == 0)
    assert "has ended" in owner.answer(item, "left").json()["detail"]


def test_held_out_examples_count_but_are_never_listed(lite, tmp_path):
    team = Team(lite, tmp_path, examples=4, review=True)
    hidden = team.add_examples("secret 1", "secret 2", split="held-out")
    hidden += team.add_examples("secret 3", split=["held-out", "critical"])
    _, report, owner = awaiting(team)
    owner.work(worse_quality, most=1)
    texts = [
        lite.http.get(path).text
        for path in (f"{owner.path}/findings", f"{owner.path}/verdicts", f"/comparisons/{report.id}")
    ]
    assert "1 critical example" in texts[0]
    assert not [word for word in ("secret", *map(str, hidden)) if word in "".join(texts)]


@pytest.mark.slow
def test_auto_trusts_a_judge_once_people_have_confirmed_it(lite, tmp_path):
    team = Team(lite, tmp_path, review="auto")
    team.add_examples("vital", split="critical")
    assert len(awaiting(team)[2].work(better_quality)) == 9
    _, report, owner = awaiting(team, "quality 3")
    assert (len(owner.work(better_quality)), verdict(team, report)) == (1, "pass")
    _, report, owner = awaiting(team, "quality 4")
    assert (len(owner.work(worse_quality)), verdict(team, report)) == (1, "block")
    assert awaiting(team, "quality 5")[1].review.remaining == 9


@pytest.mark.slow
def test_a_rollback_ends_the_trust_in_the_judge_that_let_it_through(lite, tmp_path):
    team = Team(lite, tmp_path, examples=9, review="auto")
    awaiting(team)[2].work(better_quality)
    team.promote(team.winner("quality 3"))
    team.rollback()
    assert awaiting(team, "quality 4")[1].review.remaining == 9


@pytest.mark.slow
def test_auto_does_not_trust_a_judge_whose_agreement_may_be_luck(lite, tmp_path):
    team = Team(lite, tmp_path, examples=12, review="auto")
    _, report, owner = awaiting(team)
    owner.work(lambda pair: "tie", most=3)
    owner.work(better_quality)
    assert verdict(team, report) == "pass"
    assert awaiting(team, "quality 3")[1].review.remaining == 12


def test_a_guest_reaches_one_queue_and_nothing_else(lite, tmp_path):
    team = Team(lite, tmp_path, review=True)
    _, report, owner = awaiting(team)
    other = awaiting(team, "quality 3")[2]
    guest = Reviewer.invited(lite, queue_of(report))
    (item,), (elsewhere,) = guest.take(), other.take()
    forbidden = ["/datasets", f"/comparisons/{report.id}", f"{owner.path}/findings", f"{other.path}/pairs/{elsewhere}"]
    assert {guest.http.get(path).status_code for path in forbidden} == {403}
    assert guest.http.post(f"{other.path}/next").status_code == 403
    assert lite.http.get(guest.invitation["url"] + "0").status_code == 403
    lite.api.request("DELETE", f"{owner.path}/invitations/{guest.invitation['id']}")
    assert (guest.answer(item, "tie").status_code, guest.http.get(guest.invitation["url"]).status_code) == (401, 403)


@pytest.mark.slow
@pytest.mark.parametrize("command", [("review", "triage"), ("status",)])
def test_the_terminal_shows_what_remains(lite, tmp_path, command):
    team = Team(lite, tmp_path, review=True)
    awaiting(team)[2].work(better_quality, most=3)
    assert "3 labelled, 5 to go" in team.cli(*command).stdout


def test_a_guest_can_open_an_examples_files(lite, tmp_path):
    team = Team(lite, tmp_path, review=True)
    team.add_examples("pictured", split="critical", attachments={"notes": ("text/plain", b"See this.")})
    guest = Reviewer.invited(lite, queue_of(awaiting(team)[1]))
    (item,) = guest.take()
    assert guest.http.get(guest.see(item)["attachments"]["notes"][0]).content == b"See this."
    assert (
        "/example-attachments/" in guest.http.get(f"/o/{lite.id}/queues/{guest.path.split('/')[-1]}/review/{item}").text
    )
