"""`tiebreak.compare` with functions as sides."""

import asyncio
import json
import threading
import time
from collections import Counter

import pytest
from agentevals.trajectory.match import create_trajectory_match_evaluator
from langchain_core.runnables import RunnableLambda
from langsmith import configure, run_trees, traceable, tracing_context
from openevals.exact import exact_match

import tiebreak
from tiebreak import TiebreakError, checks
from tiebreak.runner.pipeline.tracing import sdk_default_client


def wrong(inputs):
    return {"answer": -1}


def right(inputs):
    return {"answer": 2 * inputs["n"]}


def correct(outputs, reference_outputs):
    return [output == reference_outputs for output in outputs]


def views(lite, report):
    return lite.api.get(f"/comparisons/{report.id}/examples", limit=200)["items"]


@pytest.mark.slow
def test_each_side_is_an_ordinary_experiment(lite, compare, numbers):
    report = compare(wrong, right, numbers(6), checks=[exact_match], judge=correct, repetitions=2)
    assert (report.verdict, report.wins, report.losses, report.ties) == ("pass", 6, 0, 0)
    assert report.url.startswith(lite.url)
    assert report.reasons == ["Better: 6 wins, 0 losses, 0 ties (p = 0.016)"]
    project = lite.sdk.read_project(project_id=report.experiments["candidate"].id, include_stats=True)
    assert (project.run_count, project.end_time is not None) == (12, True)
    assert {key: (stats["n"], stats["avg"]) for key, stats in project.feedback_stats.items()} == {
        "exact_match": (12, 1),
        "correct": (12, 1),
    }
    assert len(list(lite.sdk.evaluate(project.name, evaluators=[exact_match]))) == 12


def test_review_is_on_unless_turned_off(lite, numbers):
    assert (
        tiebreak.compare(wrong, right, numbers(6), judge=correct, url=lite.url, api_key=lite.key).verdict
        == "awaiting_review"
    )


def test_without_a_judge_the_checks_say_which_side_won(compare, numbers):
    assert compare(wrong, right, numbers(6), checks=[exact_match]).wins == 6


@pytest.mark.parametrize("as_list", [False, True])
def test_repetitions_are_runs_but_not_more_examples(lite, compare, numbers, as_list):
    dataset = list(lite.sdk.list_examples(dataset_name=numbers(4))) if as_list else numbers(4)
    report = compare(wrong, right, dataset, judge=correct, repetitions=3)
    assert (report.verdict, report.wins, report.spending["application"].calls) == ("inconclusive", 4, 24)
    assert "repetitions of every example are identical" in report.warnings[0]


def test_the_order_is_random_and_recorded(lite, compare, numbers):
    seen = {}

    def judge(inputs, outputs):
        seen[inputs["n"]] = "baseline" if outputs[0]["answer"] == -1 else "candidate"
        return [1, 1]

    report = compare(wrong, right, numbers(60), judge=judge, early_stop=False)
    assert {view["inputs"]["n"]: view["judgements"][0]["first"] for view in views(lite, report)} == seen
    assert len(set(seen.values())) == 2


def test_concurrency_is_bounded_for_each_endpoint_and_the_sides_interleave(compare, numbers):
    busy, most, order, lock = Counter(), Counter(), [], threading.Lock()

    def slow(endpoint, result):
        with lock:
            busy[endpoint] += 1
            most[endpoint] = max(most[endpoint], busy[endpoint])
            order.append(result)
        time.sleep(0.02)
        with lock:
            busy[endpoint] -= 1
        return result

    options = {"concurrency": 5, "judge_concurrency": 2, "early_stop": False}
    compare(
        lambda inputs: slow("app", "a"),
        lambda inputs: slow("app", "b"),
        numbers(30),
        judge=lambda outputs: slow("judge", [1, 1]),
        **options,
    )
    assert most == {"app": 5, "judge": 2}
    assert {"a", "b"} <= set(order[:5]) and [1, 1] in order[:40]


def test_async_streaming_and_runnable_sides_and_a_running_loop(lite, numbers):
    async def streamed(inputs):
        for piece in ("a", "b"):
            yield piece

    async def judge(outputs):
        return [output == {"output": "ab"} for output in outputs]

    async def both_ways():
        options = {"judge": judge, "review": False, "url": lite.url, "api_key": lite.key}
        sides = RunnableLambda(wrong), streamed, numbers(5)
        return [await tiebreak.acompare(*sides, **options), tiebreak.compare(*sides, **options)]

    assert [report.wins for report in asyncio.run(both_ways())] == [5, 5]


def test_a_function_that_changes_its_arguments_affects_no_other_call(compare, numbers):
    def greedy(inputs):
        return {"answer": 2 * inputs.pop("n")}

    def check(outputs):
        return outputs.pop("answer") is not None

    assert (
        compare(greedy, greedy, numbers(5), checks=[check], judge=correct, repetitions=2)
        .rules[1]
        .detail.startswith("fails 0 of 10")
    )


@pytest.mark.parametrize("failure", [ValueError("bad"), SystemExit(1), StopIteration()], ids=repr)
def test_an_application_error_is_a_result(lite, compare, numbers, failure):
    def brittle(inputs):
        if inputs["n"] == 2:
            raise failure
        return right(inputs)

    report = compare(wrong, brittle, numbers(12), judge=correct)
    assert (report.verdict, report.wins, report.losses, report.missing) == ("block", 11, 1, 0)
    (failed,) = lite.sdk.list_runs(project_id=report.experiments["candidate"].id, error=True)
    assert type(failure).__name__ in failed.error


@pytest.mark.slow
def test_a_target_that_times_out_on_every_try_is_a_result(compare, numbers):
    tries, release = Counter(), threading.Event()

    def stuck(inputs):
        tries[inputs["n"]] += 1
        if inputs["n"] == 0 or (inputs["n"], tries[1]) == (1, 1):
            release.wait(30)
        return right(inputs)

    report = compare(wrong, stuck, numbers(8), judge=correct, timeout=1)
    release.set()
    assert (report.verdict, report.losses, tries[0], tries[1]) == ("block", 1, 3, 2)


@pytest.mark.parametrize(
    ("result", "why"),
    [
        (None, "holds no score"),
        ("yes", "holds no score"),
        (float("nan"), "holds no score"),
        (0.7, "give it `at_least`"),
        ([], "holds no score"),
    ],
)
def test_a_check_without_a_clear_answer_leaves_a_hole(compare, numbers, result, why):
    report = compare(wrong, right, numbers(6), checks=[lambda outputs: result], judge=correct)
    assert (report.verdict, why in report.reasons[0]) == ("inconclusive", True)


@pytest.mark.parametrize("result", [None, [1], [1, None], "B", [float("nan"), 0]])
def test_a_judge_without_two_scores_leaves_a_hole(compare, numbers, result):
    report = compare(wrong, right, numbers(6), judge=lambda outputs: result)
    assert (report.verdict, report.judged, report.judge.failed) == ("inconclusive", 0, 6)


def test_the_sdks_other_signatures_scores_and_metrics(compare, numbers):
    def by_run(a_run, an_example):
        return {
            "results": [
                {"key": "kind", "score": isinstance(a_run.outputs["answer"], int)},
                {"key": "n", "score": "n" in an_example.inputs},
            ]
        }

    def ranked(runs, example):
        return {"key": "ranked", "scores": {run.id: run.outputs == example.outputs for run in runs}}

    def stars(outputs, reference_outputs):
        return 5 if outputs == reference_outputs else 1

    def accuracy(outputs, reference_outputs):
        return sum(ours == theirs for ours, theirs in zip(outputs, reference_outputs, strict=True)) / len(outputs)

    scoring = {"scores": [{"function": stars, "range": [1, 5]}], "metrics": [{"function": accuracy, "tolerance": 0}]}
    report = compare(wrong, right, numbers(8), checks=[by_run], judge=ranked, **scoring)
    figures = {rule.name: rule.figures.get("candidate") for rule in report.rules}
    assert (report.verdict, figures["by_run"], figures["stars"], figures["accuracy"]) == ("pass", 0, 1, 1)


def test_an_agents_steps_are_traced_under_its_run_and_checked(lite, compare, numbers, monkeypatch, closed_url):
    dataset = numbers(6)
    monkeypatch.delenv("LANGSMITH_ENDPOINT")
    monkeypatch.setenv("LANGSMITH_RUNS_ENDPOINTS", json.dumps({closed_url: "another key"}))
    monkeypatch.setenv("LANGSMITH_TRACING_SAMPLING_RATE", "0")
    monkeypatch.setenv("LANGSMITH_WORKSPACE_ID", "00000000-0000-0000-0000-000000000001")

    @traceable(run_type="llm", metadata={"ls_model_name": "gpt-4o-mini", "ls_provider": "openai"})
    def think(n):
        return {"output": "Hm", "usage_metadata": {"input_tokens": 1000, "output_tokens": 0, "total_tokens": 1000}}

    @traceable(run_type="tool")
    def delete_everything():
        return "gone"

    def reckless(inputs):
        think(inputs["n"])
        if inputs["n"] == 3:
            delete_everything()
        return right(inputs)

    def careful(inputs):
        return traceable(run_type="tool")(wrong)(inputs)

    report = compare(careful, reckless, dataset, checks=[checks.forbidden_tools(["delete_everything"])], judge=correct)
    assert [rule.status for rule in report.rules if rule.kind == "check"] == ["block"]
    assert (report.verdict, report.worst[0].inputs) == ("block", {"n": 3})
    assert (report.spending["application"].tokens, report.spending["application"].cost) == (6000, pytest.approx(0.0009))
    (root,) = [run for run in report.worst[0].runs if run.side == "candidate"]
    stored = lite.sdk.read_run(root.id, load_child_runs=True)
    assert ([child.name for child in stored.child_runs], stored.total_tokens) == (["think", "delete_everything"], 1000)


def test_the_sdk_still_keeps_its_default_client_where_we_read_it(lite):
    moved = "langsmith no longer keeps its default client in run_trees._CLIENT. Mend `sdk_default_client`."
    assert hasattr(run_trees, "_CLIENT"), moved
    before = sdk_default_client()
    try:
        for client in (lite.sdk, None):
            configure(client=client)
            assert sdk_default_client() is client, moved
    finally:
        configure(client=before)


def test_a_tracing_context_of_the_users_own_still_reaches_only_our_server(lite, compare, numbers):
    def judge(outputs):
        with tracing_context(project_name="mine", parent=False):
            return traceable(lambda: [0, 1], name="inner")()

    before = sdk_default_client()
    compare(wrong, right, numbers(2), judge=judge)
    assert [run.name for run in lite.sdk.list_runs(project_name="mine")] == ["inner", "inner"]
    assert sdk_default_client() is before


def test_agentevals_works_unchanged(compare):
    def calling(tool):
        call = {"id": "1", "type": "function", "function": {"name": tool, "arguments": "{}"}}
        return {"messages": [{"role": "assistant", "content": "", "tool_calls": [call]}]}

    examples = [{"inputs": {"n": n}, "outputs": calling("search")} for n in range(5)]
    check = create_trajectory_match_evaluator(trajectory_match_mode="strict")
    assert (
        compare(lambda inputs: calling("guess"), lambda inputs: calling("search"), examples, checks=[check]).verdict
        == "pass"
    )


def test_a_conversation_is_judged_on_its_transcript(lite, compare):
    def user(inputs, messages):
        return None if "solved" in messages[-1]["content"] else f"it is still {inputs['problem']}"

    def quick(inputs):
        return "solved" if len(inputs["messages"]) > 1 else "have you tried restarting?"

    history = [{"role": "user", "content": "help"}]
    examples = [{"inputs": {"messages": history, "problem": f"broken {n}"}} for n in range(5)]
    options = {
        "simulated_user": user,
        "turns": 3,
        "judge": lambda outputs: [-len(each["messages"]) for each in outputs],
    }
    report = compare(lambda inputs: "hmm", quick, examples, **options)
    lengths = {run["side"]: len(run["outputs"]["messages"]) for run in views(lite, report)[0]["runs"]}
    assert (report.verdict, lengths) == ("pass", {"baseline": 6, "candidate": 4})


def test_awkward_values_reach_the_judge_whole(lite, compare):
    value = {"text": "nul\x00 half \ud83d", "big": 70000000000000000001}
    report = compare(
        lambda inputs: value | {"big": value["big"] + 1},
        lambda inputs: value,
        [{"inputs": {}}],
        judge=lambda outputs: [each == value for each in outputs],
    )
    assert (report.wins, value in [run["outputs"] for run in views(lite, report)[0]["runs"]]) == (1, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dataset": "numbrs"}, "Did you mean 'numbers'"),
        ({"repetitons": 2}, "Did you mean 'repetitions'"),
        ({"checks": [lambda output: True]}, "Did you mean 'outputs'"),
        ({"concurrency": 0}, "`concurrency` must be"),
        ({"critical_slices": ["nowhere"]}, "no example is in it"),
        ({"judge": {"model": "anthropic:claude"}}, "ANTHROPIC_API_KEY"),
        ({"candidate": lambda inputs, prompt: 1}, "takes `prompt`, but its side has 0 prompts"),
        ({"candidate": "no-such-prompt:prod"}, "no-such-prompt"),
    ],
)
def test_a_mistake_is_named_before_any_call(compare, numbers, options, message):
    calls = []
    with pytest.raises(TiebreakError, match=message):
        compare(
            **{"baseline": calls.append, "candidate": calls.append, "dataset": numbers(2), "judge": correct} | options
        )
    assert calls == []
