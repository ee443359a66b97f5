"""Which runs a rule picks, and that it picks each once."""

from datetime import UTC, datetime, timedelta

import pytest

from support.fake_provider import Reply
from support.online import answered
from support.runs import START, at, new_run, send
from support.servers import wait_until
from support.team import Team
from tiebreak.server.evaluators.rules.tasks import rule_health
from tiebreak.server.evaluators.tables import rule_tasks
from tiebreak.server.privacy.tables import extended_runs

ONE = "def perform_eval(run):\n    return {'%s': 1}"


def test_a_run_is_judged_once_and_only_when_it_has_finished(both, provider):
    provider.respond = lambda request: {"reason": "It is on the point.", "relevant": True}
    both.ws.connect(provider)
    both.rule(both.judge())
    run = new_run(inputs={"question": "why?"}, seconds=None)
    ending = {"id": run["id"], "end_time": at(2), "outputs": {"answer": "<because>"}}

    send(both.ws, run)
    assert both.scores("relevant") == {}
    for _ in range(2):
        send(both.ws, patch=[ending])
        send(both.ws, run | ending)
        assert both.scores("relevant") == {run["id"]: 1}

    (request,) = provider.requests
    assert "<because>" in request.section("output")
    (feedback,) = both.feedback("relevant")
    assert feedback["comment"] == "It is on the point."
    assert (feedback["feedback_source"]["type"], feedback["feedback_source"]["role"]) == ("auto_eval", "editor")


def test_filters_and_the_environment_choose_the_runs(both):
    both.rule(both.code(), filter="name:reply", trace_filter="metadata.plan:gold", environment="prod")
    roots = [
        answered(metadata={"plan": plan, "environment": environment})
        for plan, environment in [("gold", "prod"), ("gold", "dev"), ("free", "prod")]
    ]
    steps = [answered(name=name, parent=root) for root in roots for name in ("reply", "search")]
    send(both.ws, *steps, answered(name="reply", session_name="elsewhere"))
    assert both.scores("length") == {}

    send(both.ws, *roots)  # after their steps, as with OpenTelemetry
    assert both.scores("length") == {steps[0]["id"]: 3}


def test_feedback_that_comes_later_is_matched_too(both):
    both.rule(both.code(), filter="feedback.thumbs:0")
    late, early, liked = answered(), answered(), answered()
    both.api.post("/feedback", {"run_id": early["id"], "key": "thumbs", "score": 0})
    send(both.ws, late, early, liked)
    assert both.scores("length") == {early["id"]: 3}

    for run, score in [(late, 0), (liked, 1), (early, 0)]:
        both.api.post("/feedback", {"run_id": run["id"], "key": "thumbs", "score": score})
    assert both.scores("length") == {early["id"]: 3, late["id"]: 3}


def test_rules_that_set_each_other_off_come_to_an_end(online):
    first = online.rule(online.code(ONE % "a"), filter='in(feedback_key, ["start", "b"])')
    second = online.rule(online.code(ONE % "b"), filter='eq(feedback_key, "a")')
    send(online.ws, run := answered())
    online.api.post("/feedback", {"run_id": run["id"], "key": "start", "score": 1})

    assert online.scores("a") == online.scores("b") == {run["id"]: 1}
    assert online.read(first)["trace_count"] == online.read(second)["trace_count"] == 1


def test_a_judges_own_traces_are_never_judged(online, judge):
    evaluator = online.judge()
    online.rule(evaluator, is_tracing_disabled=False)
    own = online.api.post("/sessions", {"name": "evaluators"})["id"]
    online.rule(evaluator, session_id=own, is_tracing_disabled=False)
    send(online.ws, answered())

    (feedback,) = online.feedback("relevant")
    trace = online.api.get(f"/runs/{feedback['feedback_source']['metadata']['__run']['run_id']}")
    assert (trace["session_id"], trace["total_tokens"], judge.calls) == (own, 120, 1)


def test_a_composite_waits_for_all_its_parts(both):
    both.rule(both.code())
    both.rule(both.evaluator(composite_evaluator={"key": "overall", "weights": {"length": 1, "thumbs": 3}}))
    send(both.ws, run := answered("12345"))
    assert both.scores("overall") == {}

    both.api.post("/feedback", {"run_id": run["id"], "key": "thumbs", "score": 1})
    assert both.scores("overall") == {run["id"]: 2}


def test_a_sample_has_the_right_size_and_a_backfill_draws_the_same(online):
    live = online.rule(online.code(), sampling_rate=0.25)
    send(online.ws, *(answered(id=f"00000000-0000-4000-8000-{number:012}") for number in range(400)))
    sampled = online.scores("length")
    assert 80 <= len(sampled) <= 120

    online.rule(online.code(ONE % "again"), sampling_rate=0.25, backfill_from=at(-1))
    assert online.scores("again").keys() == sampled.keys()
    assert online.read(live)["trace_count"] == len(sampled)


@pytest.mark.slow
def test_sampling_rises_for_a_newly_promoted_commit_and_settles(online, tmp_path):
    team = Team(online.ws, tmp_path)
    commit = team.push("quality 2")
    team.compare(commit)
    online.api.post("/releases/triage/promote", {"commit": commit})
    online.rule(online.code(), sampling_rate=0, promotion_sampling_rate=1, promotion_hours=2, filter="is_root:true")
    now = (datetime.now(UTC) - START).total_seconds()
    fresh, settled = answered(start=now + 60), answered(start=now + 3 * 3600, metadata={"prompt_commit": commit})
    step = answered(parent=fresh, start=now + 60, metadata={"prompt_commit": commit})
    send(online.ws, fresh, step, settled, answered(start=now + 60, metadata={"prompt_commit": team.live}))

    assert online.scores("length") == {fresh["id"]: 3}


def test_a_backfill_takes_old_runs_from_its_start_and_repeats_none(both):
    too_old, old, unfinished = answered(start=-100), answered(), answered(seconds=None)
    send(both.ws, too_old, old, unfinished)
    rule = both.rule(both.code(), backfill_from=at(-10))
    assert both.scores("length") == {old["id"]: 3}
    assert (both.read(rule)["backfill_status"], both.read(rule)["backfill_progress"]) == ("completed", 1)

    both.api.post(f"/runs/rules/{rule}/backfill", {"backfill_from": at(-1000)})
    assert both.scores("length") == {old["id"]: 3, too_old["id"]: 3}
    assert both.read(rule)["trace_count"] == 2


def test_a_transient_rule_backfills_and_goes(online):
    send(online.ws, run := answered())
    online.rule(online.code(), backfill_from=at(-10), transient=True)
    assert online.scores("length") == {run["id"]: 3}
    assert online.api.get("/runs/rules") == []


def test_two_rules_with_one_evaluator_give_one_score(online, judge):
    evaluator = online.judge()
    online.rule(evaluator)
    online.rule(evaluator, filter="feedback.thumbs:0")
    send(online.ws, run := answered())
    online.settle()
    online.api.post("/feedback", {"run_id": run["id"], "key": "thumbs", "score": 0})
    assert (online.scores("relevant"), judge.calls) == ({run["id"]: 1}, 1)


@pytest.mark.slow
def test_a_thread_is_scored_when_idle_and_again_if_it_goes_on(both):
    code = "def perform_eval(messages):\n    return {'said': len(messages), 'comment': messages[-1]['content']}"
    both.rule(both.code(code, code_evaluator_input="all_messages"), group_by="thread_id", thread_idle_seconds=1)
    turns = [answered(f"a{number}", start=number, metadata={"thread_id": "t\u00001"}) for number in range(3)]
    send(both.ws, turns[0], answered())
    send(both.ws, turns[1])
    sent_at = datetime.now(UTC)

    (first,) = both.feedback("said")
    assert (first["feedback_thread_id"], first["score"], first["comment"]) == ("t\u00001", 4, "a1")
    assert datetime.fromisoformat(first["created_at"]) - sent_at > timedelta(seconds=0.5)
    send(both.ws, turns[2])
    assert [each["score"] for each in both.feedback("said")] == [6]


def test_a_thread_filter_tests_the_whole_thread(online, judge):
    judge.respond = lambda request: {"reason": "They were helped.", "resolved": True}
    settings = {"group_by": "thread_id", "thread_idle_seconds": 0, "thread_filter": "gte(turn_count, 2)"}
    online.rule(online.judge(template="resolved"), **settings)
    send(online.ws, *(answered(f"a{n}", start=n, metadata={"thread_id": name}) for n, name in enumerate("xxy")))

    assert [each["feedback_thread_id"] for each in online.feedback("resolved")] == ["x"]
    assert all(said in judge.requests[0].section("conversation") for said in ("why?", "a0", "a1"))


def test_a_datasets_evaluator_scores_each_new_experiment_against_the_reference(both):
    sdk = both.ws.sdk
    dataset = sdk.create_dataset("sums")
    sdk.create_examples(
        dataset_id=dataset.id, examples=[{"inputs": {"n": n}, "reference_outputs": {"sum": 2 * n}} for n in (2, 3)]
    )
    code = "def perform_eval(run, example):\n    return {'right': run['outputs'] == example['outputs']}"
    both.rule(both.code(code), dataset_id=str(dataset.id))

    sdk.evaluate(lambda inputs: {"sum": inputs["n"] ** 2}, data="sums")
    sdk.flush()
    assert sorted(both.scores("right").values()) == [0, 1]


def test_server_scores_do_not_change_a_comparisons_verdict(online, tmp_path):
    team = Team(online.ws, tmp_path)
    online.rule(online.code(ONE % "polite"), dataset_id=str(team.dataset.id))
    rude = team.push("quality 2 rude")
    assert team.compare(rude).verdict == "block"

    assert sum(each["feedback_source"]["type"] == "auto_eval" for each in online.feedback("polite")) >= 2
    assert online.ws.http.post("/releases/triage/promote", json={"commit": rude}).status_code == 409
    assert team.compare(rude).verdict == "block"


def test_a_disabled_rule_does_nothing(online):
    rule = online.rule(online.code(), is_enabled=False)
    send(online.ws, answered())
    assert online.scores("length") == {}
    online.change(rule, is_enabled=True)
    send(online.ws, run := answered())
    assert online.scores("length") == {run["id"]: 3}


@pytest.mark.parametrize("extends", [True, False])
def test_a_scored_trace_is_kept_longer_unless_the_rule_opts_out(online, extends):
    online.rule(online.code(), **({} if extends else {"extend_evaluator_trace_retention": False}))
    send(online.ws, run := answered())
    assert online.scores("length")
    with online.ws.db.read() as conn:
        kept = conn.execute(extended_runs.select().filter_by(workspace_id=online.ws.id)).all()
    assert [str(each[0]) for each in kept] == [run["id"]] * extends


def test_deleting_traces_or_the_project_leaves_nothing_behind(both):
    rule = both.rule(both.code())
    send(both.ws, gone := answered(), stays := answered())
    both.settle()
    both.api.post("/runs/delete", {"session_id": both.project_id, "trace_ids": [gone["id"]]})
    assert [each["run_id"] for each in both.log(rule)] == [stays["id"]]
    with both.ws.db.read() as conn:
        assert sum(str(task.rule_id) == rule for task in conn.execute(rule_tasks.select())) == 1

    both.api.request("DELETE", f"/sessions/{both.project_id}")
    assert both.api.get("/runs/rules") == []


def test_health_shows_success_errors_and_the_backlog(online, judge):
    online.rule(online.judge())
    send(online.ws, answered())
    online.settle()

    def health():
        with online.ws.db.read() as conn:
            return rule_health(conn, online.ws.id)[0]

    assert health().last_success_at and (health().backlog, health().is_failing) == (0, False)
    judge.respond = lambda request: Reply("down", status=503)
    send(online.ws, answered())
    wait_until(lambda: health().is_failing)
    assert health().backlog == 1 and health().waiting_since and "503" in health().last_error
