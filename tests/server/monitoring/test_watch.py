import json
from datetime import timedelta

import langsmith
import pytest

import tiebreak
from support.online import Online
from support.receiver import Receiver
from support.runs import at, new_run, project_id, send, used
from support.servers import wait_until
from support.team import NAME, Team
from support.traffic import check_alerts, live_run, score, serve, settle
from tiebreak.client.api import ServerRefused
from tiebreak.server import clock

WATCH = {"scores": ["correct"], "rollback": True}


def released(ws, folder, baseline=500, watch=WATCH, canary=None):
    """Return a team whose winner has just gone live after so many runs of the commit before it."""
    team = Team(ws, folder, watch=watch)
    team.new = team.winner()
    serve(ws, team.live, baseline)
    settle(ws)
    if canary:
        ws.api.request("PUT", f"/releases/{NAME}/canary", {"commit": team.new, "percent": canary})
    else:
        team.promote(team.new)
    return team


def status(ws):
    settle(ws)
    shown = ws.api.get("/monitoring/status", release=NAME)
    watch = shown["watches"][NAME][0]
    return watch, {each["name"]: each for each in watch["signals"]}, shown["incidents"]


@pytest.mark.slow
def test_a_bad_release_is_rolled_back_and_cannot_ship_twice(ws, tmp_path):
    team = Team(ws, tmp_path, watch=WATCH)
    team.write(
        "app",
        """
def answer(inputs, prompt):
    text = prompt.format(question=inputs["question"])[0]["content"]
    return {"answer": text + " rude" * (text.startswith("quality 2") and "refund" in text)}
""",
    )
    bad = team.winner()
    serve(ws, team.live, 500)
    prompts = tiebreak.Prompts(url=ws.url, api_key=ws.key, cache_dir=tmp_path / "cache")

    @langsmith.traceable(client=ws.sdk, project_name="app")
    def answer(question):
        prompts.get(f"{NAME}:prod").format(question=question)
        return {"answer": "rude"}

    with Receiver() as receiver, prompts, langsmith.tracing_context(enabled=True):
        receiver.subscribe(ws, "alert:*")
        team.promote(bad)
        wait_until(lambda: prompts.get(f"{NAME}:prod").commit == bad)
        runs = [{"id": langsmith.uuid7()} for _ in range(30)]
        for place, run in enumerate(runs):  # three questions, each asked by ten people
            answer(f"refund {place % 3} for user{place}@example.com", langsmith_extra={"run_id": run["id"]})
        ws.sdk.flush()
        project = project_id(ws)
        for run in runs:
            ws.sdk.create_feedback(run["id"], "correct", score=0, session_id=project)
        ws.sdk.flush()
        wait_until(lambda: prompts.get(f"{NAME}:prod").commit == team.live)
        notices = [each.body.decode() for each in receiver.wait_for(2)]
    assert "alert:opened" in notices[0] and "rolled back automatically" in notices[0]
    assert "alert:resolved" in notices[1] and len(receiver.requests) == 2
    assert {"watch.rollback", "tag.rollback"} <= {
        each["action"] for each in ws.api.get("/audit") if each["actor"] == "release watch"
    }

    _, _, (incident,) = status(ws)
    assert f"tiebreak incident collect {incident['id']}" in team.cli("status").stdout
    collected = json.loads(team.cli("incident", "collect", incident["id"], "--json").stdout)
    assert (collected["queued"], collected["added"], collected["duplicates"]) == (3, 3, 27)
    assert ws.api.get(f"/annotation-queues/{collected['queue_id']}/size") == {"size": 3}
    added = [each for each in ws.sdk.list_examples(dataset_name="tickets") if each.source_run_id]
    assert [(each.outputs or None, each.metadata["source"]) for each in added] == [(None, "production")] * 3
    assert not any("example.com" in each.inputs["question"] for each in added)
    assert ws.api.post(f"/incidents/{incident['id']}/collect")["added"] == 0
    assert status(ws)[2] == []

    with pytest.raises(ServerRefused, match="was served before"):
        team.compare(bad)
    assert team.compare(bad, again="It may have been the provider").verdict == "block"
    assert ws.http.post(f"/releases/{NAME}/promote", json={"commit": bad}).status_code == 409


@pytest.mark.slow
def test_only_production_traffic_and_sampled_scores_count_and_each_once(ws, tmp_path):
    team = released(ws, tmp_path)
    runs = serve(ws, team.new, 100)
    settle(ws)
    send(ws, *runs)
    score(ws, runs[:1], [0])
    serve(ws, team.new, 40, fails_one_in=1, tag="staging")
    serve(ws, team.new, 40, fails_one_in=1, ago=3000)
    serve(ws, team.new, 40, fails_one_in=1, source="app")
    serve(ws, team.new, 40, fails_one_in=1, key="thumbs")
    _, signals, incidents = status(ws)
    assert signals["correct"]["summary"] == "90% of 100 scored traces passed, against 90% of 500 before"
    assert (signals["errors"]["runs"], incidents, team.holds()) == (180, [], team.new)


@pytest.mark.slow
def test_it_says_when_the_baseline_is_too_small_and_catches_up_once_it_is_not(lite, tmp_path):
    team = released(lite, tmp_path, baseline=100, canary=10)
    serve(lite, team.new, 50, fails_one_in=1, tag="canary")
    assert status(lite)[1]["correct"]["state"] == "no_baseline"
    assert "too little baseline traffic to test: the old commit has 100 of the 500" in team.cli("status").stdout
    serve(lite, team.live, 400)
    assert status(lite)[0]["ending"] == "Withdrawn by the release watch."
    assert (team.holds(), team.holds("canary")) == (team.live, None)
    refusal = lite.http.post(f"/releases/{NAME}/promote", json={"commit": team.new})
    assert "release watch has since withdrawn its canary" in refusal.json()["detail"]
    assert team.compare(team.new, again="It was an outage").verdict == "pass"  # an honest team is not stuck
    assert team.promote(team.new)["commits"] == {NAME: team.new}


@pytest.mark.slow
def test_a_canary_and_production_each_answer_for_their_own_traffic(ws, tmp_path):
    team = released(ws, tmp_path)
    serve(ws, team.new, 500)
    third = team.winner("quality 3")
    for percent in (10, 20):
        ws.api.request("PUT", f"/releases/{NAME}/canary", {"commit": third, "percent": percent})
        serve(ws, third, 9, fails_one_in=1, tag="canary")
        if percent == 10:
            settle(ws)
    serve(ws, team.new, 50, fails_one_in=1, tag="canary")  # as an unchanged prompt of a canary's set would be
    assert (len(status(ws)[2]), team.holds(), team.holds("canary")) == (1, team.new, None)


@pytest.mark.slow
def test_a_bad_release_is_rolled_back_while_a_canary_runs(lite, tmp_path):
    team = released(lite, tmp_path)
    lite.api.request("PUT", f"/releases/{NAME}/canary", {"commit": team.winner("quality 3"), "percent": 10})
    serve(lite, team.new, 50, fails_one_in=1)
    assert (len(status(lite)[2]), team.holds(), team.holds("canary")) == (1, team.live, None)


@pytest.mark.slow
def test_an_applications_key_or_a_link_can_neither_force_a_rollback_nor_hide_a_fall(ws, tmp_path):
    team, app = released(ws, tmp_path), ws.as_role("application")
    runs = serve(app, team.new, 50, fails_one_in=1)
    for link in app.api.post("/feedback/tokens", [{"run_id": run["id"], "feedback_key": "correct"} for run in runs]):
        ws.http.get(link["url"], params={"score": 0}).raise_for_status()
    assert (status(ws)[1]["correct"]["runs"], team.holds()) == (0, team.new)

    runs = [live_run(team.new) for _ in range(20)]
    send(ws, *runs)
    score(app, runs * 3, [1] * 60)
    settle(ws)
    score(ws, runs, [0] * 20)
    (incident,) = status(ws)[2]
    assert team.holds() == team.live
    assert ws.api.post(f"/incidents/{incident['id']}/collect")["added"] == 20


@pytest.mark.slow
def test_an_applications_scores_count_only_where_the_policy_says_so(lite, tmp_path):
    watch = {"scores": ["correct", {"key": "thumbs", "source": "application"}], "rollback": True}
    team, app = Team(lite, tmp_path, watch=watch), lite.as_role("application")
    score(app, serve(app, team.live, 500), [place % 10 > 0 for place in range(500)], "thumbs")
    settle(lite)
    warned = team.cli("promote", NAME, new := team.winner(), "--to", "prod").stderr
    assert "cannot roll back on correct yet" in warned and 'set source = "application"' in warned
    serve(app, new, 20, fails_one_in=1, key="thumbs")
    assert (len(status(lite)[2]), team.holds()) == (1, team.live)


@pytest.mark.slow
def test_neither_a_composite_nor_a_rule_on_complaints_lets_an_application_steer_the_watch(lite, tmp_path):
    team, online = Team(lite, tmp_path, watch=WATCH), Online(lite)
    online.rule(online.evaluator(composite_evaluator={"key": "correct", "weights": {"part": 1}}))
    online.rule(online.code("def perform_eval(run):\n    return {'correct': 0}"), filter="feedback.thumbs:0")
    serve(lite, team.live, 500, key="part")
    online.settle()
    team.promote(new := team.winner())
    serve(lite, new, 10, key="part")
    for key in ("part", "thumbs"):
        serve(lite.as_role("application"), new, 30, fails_one_in=1, key=key)
    assert len(online.feedback("correct")) == 570
    _, signals, incidents = status(lite)
    assert (signals["correct"]["runs"], incidents, team.holds()) == (10, [], new)


@pytest.mark.slow
def test_a_stricter_evaluator_alerts_but_rolls_nothing_back_until_both_commits_have_its_scores(lite, tmp_path):
    team, online = Team(lite, tmp_path, watch=WATCH), Online(lite)
    code = "def perform_eval(run):\n    return {'correct': run['outputs']['answer'] >= %d}"
    online.rule(evaluator := online.code(code % 1))

    def answer(commit, answers):
        send(lite, *(live_run(commit, outputs={"answer": each}) for each in answers))
        online.settle()
        return status(lite) if commit != team.live else settle(lite)

    answer(team.live, [*range(10)] * 50)
    team.promote(new := team.winner())
    lite.api.request("PATCH", f"/platform/evaluators/{evaluator}", {"code_evaluator": {"code": code % 5}})
    _, _, (incident,) = answer(new, [*range(10)] * 10)
    assert "It was not rolled back: another evaluator" in incident["detail"] and team.holds() == new

    online.rule(evaluator, backfill_from=at(0))
    online.settle()
    _, signals, incidents = status(lite)
    assert signals["correct"]["summary"] == "50% of 100 scored traces passed, against 50% of 500 before"
    assert (incidents, team.holds()) == ([], new)
    answer(new, [0] * 60)
    assert team.holds() == team.live


@pytest.mark.slow
def test_traces_without_a_tag_count_only_if_productions_have_none(lite, tmp_path):
    team = Team(lite, tmp_path, watch=WATCH)
    serve(lite, team.live, 500, tag=None)
    settle(lite)
    team.promote(second := team.winner())
    serve(lite, second, 500)
    serve(lite, second, 10, tag=None)
    assert status(lite)[1]["correct"]["runs"] == 510
    team.promote(third := team.winner("quality 3"))
    serve(lite, third, 50, fails_one_in=1, tag=None)  # somebody tries the commit out by its hash
    assert (status(lite)[2], team.holds()) == ([], third)


def test_every_prompt_that_one_run_uses_is_watched(lite, tmp_path):
    team = released(lite, tmp_path)
    team.push("polite", "prod", name="reply")

    @langsmith.traceable(client=lite.sdk, project_name="app")
    def answer():
        for name in (NAME, "reply", "reply"):
            prompts.get(f"{name}:prod").format(question="why?")

    with tiebreak.Prompts(url=lite.url, api_key=lite.key) as prompts, langsmith.tracing_context(enabled=True):
        answer()
        lite.sdk.flush()
    assert wait_until(lambda: status(lite)[1]["errors"]["runs"]) == 1


@pytest.mark.slow
def test_it_never_goes_back_twice_nor_acts_on_another_commit(lite, tmp_path):
    team = released(lite, tmp_path)
    serve(lite, team.new, 500)
    third = team.winner("quality 3")
    team.promote(third)
    serve(lite, team.new, 50, fails_one_in=1)  # late scores of a commit that is no longer watched
    assert (status(lite)[2], team.holds()) == ([], third)
    for _ in range(2):
        serve(lite, third, 50, fails_one_in=1)
        serve(lite, team.new, 50, fails_one_in=1)
        assert (len(status(lite)[2]), team.holds()) == (1, team.new)


def test_without_leave_to_roll_back_it_alerts_until_somebody_does(lite, tmp_path):
    team = released(lite, tmp_path, watch=None)
    send(lite, *(live_run(team.new, error="boom") for _ in range(10)))
    _, _, (incident,) = status(lite)
    assert incident["title"].endswith("on errors") and "tiebreak rollback triage" in incident["detail"]
    assert (incident["resolved_at"], team.holds()) == (None, team.new)
    queued = lite.api.post(f"/incidents/{incident['id']}/collect", {"queue_only": True, "limit": 4})
    assert (queued["queued"], queued["added"]) == (4, 0)
    team.rollback()
    assert lite.api.get(f"/incidents/{incident['id']}")["resolution"].startswith(f"Rolled back to {team.live[:8]}")


@pytest.mark.slow
def test_a_set_goes_back_together_on_the_scores_of_a_server_run_evaluator(lite, tmp_path):
    team = Team(lite, tmp_path, prompts=[NAME, "reply"], watch=WATCH)
    first = team.push("polite", "prod", name="reply")
    team.write(
        "app",
        """
import tiebreak

def answer(inputs):
    texts = [tiebreak.Prompts().get(f"{name}:prod").format(**inputs)[0]["content"] for name in ("triage", "reply")]
    return {"answer": texts[0]}
""",
    )
    new = {NAME: team.push("quality 2"), "reply": team.push("curt", name="reply")}
    candidate = ",".join(f"{name}:{commit}" for name, commit in new.items())
    assert team.compare(candidate).verdict == "pass"
    online = Online(lite)
    assert online.project_id
    online.rule(online.code("def perform_eval(run):\n    return {'correct': run['outputs']['answer'] != 'wrong'}"))
    send(lite, *(live_run(first, prompt="reply") for _ in range(500)))
    online.settle()
    team.promote(candidate)
    send(lite, *(live_run(new["reply"], prompt="reply", outputs={"answer": "wrong"}) for _ in range(20)))
    wait_until(lambda: team.holds(name="reply") == first)
    assert team.holds() == team.live


def test_after_its_window_it_does_nothing(lite, tmp_path):
    team = released(lite, tmp_path, watch=WATCH | {"hours": 1e-9})
    assert status(lite)[0]["ending"] == "The window closed with too little traffic to test correct, errors."
    serve(lite, team.new, 50, fails_one_in=1)
    assert (status(lite)[2], team.holds()) == ([], team.new)


@pytest.mark.parametrize(
    ("model", "temperature", "differs"),
    [("gpt-4o-mini-2024-07-18", 0, False), ("gpt-4o", 0, True), ("gpt-4o-mini", 1, True)],
)
def test_a_live_model_is_compared_with_the_one_that_was_evaluated(lite, tmp_path, model, temperature, differs):
    team = Team(lite, tmp_path)
    team.write(
        "app",
        """
from langsmith import traceable

@traceable(run_type="llm", metadata={"ls_model_name": "gpt-4o-mini", "ls_temperature": 0})
def complete(text):
    return text

def answer(inputs, prompt):
    return {"answer": complete(prompt.format(question=inputs["question"])[0]["content"])}
""",
    )
    team.promote(commit := team.winner())

    def traffic(model, temperature):
        for root in (live_run(commit) for _ in range(20)):
            yield root
            yield new_run(
                "llm", root, run_type="llm", metadata=used(1, model=model), inputs={"temperature": temperature}
            )

    send(lite, *traffic(model, temperature))
    found = check_alerts(lite)
    assert [each["kind"] for each in found] == ["model_drift"] * differs
    if differs:
        assert (
            f"{model} (temperature {temperature}). The comparison used gpt-4o-mini (temperature 0)"
            in found[0]["detail"]
        )
        send(lite, *traffic("gpt-4o-mini", 0))
        assert check_alerts(lite) and not check_alerts(lite, clock.now() + timedelta(minutes=6))


def test_leaving_a_gated_commit_after_the_gate_was_taken_away_is_an_incident(lite, tmp_path):
    team = Team(lite, tmp_path)
    team.promote(passed := team.winner())
    lite.api.post(f"/policies/{NAME}/retire")
    team.push("quality 0", "prod")
    assert [each["title"] for each in check_alerts(lite)] == ["triage:prod moved outside the gate"]
    team.tag_with_sdk(passed)
    assert not check_alerts(lite)
