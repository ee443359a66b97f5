"""Judges that fail, or are put in the wrong place: what they cost is counted, and the user is told."""

import pytest
from langsmith import traceable

from support.fake_provider import FakeProvider, Reply
from support.online import Online
from support.team import NAME, Team
from tiebreak import TiebreakError, checks
from tiebreak.gate.policy import read_policy
from tiebreak.judges.starters import StarterJudge
from tiebreak.server.policies import store

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def old(inputs):
    return "old"


def new(inputs):
    return "new"


def tie(outputs):
    return [0, 0]


def at_ten_cents(provider):
    return {"model": "openai:m", "base_url": f"{provider.url}/v1", "prices": {"input": 100, "output": 0}}


def always(text):
    return FakeProvider(lambda request: Reply(text, input_tokens=1000, output_tokens=0))


@pytest.mark.parametrize(
    ("key", "settings", "reply"),
    [
        ("judge", {}, "Both are fine."),
        ("scores", {"criteria": "Polite."}, "It is fine."),
        ("scores", {"criteria": "Polite.", "range": [1, 5]}, '{"reason": "r", "score": 0.5}'),
        ("scores", {"use": "concise"}, "It is fine."),
        ("simulated_user", {}, ""),
        ("simulated_user", {}, "Hello."),
    ],
)
def test_every_paid_call_counts_towards_the_budget_and_the_report(compare, numbers, key, settings, reply):
    with always(reply) as provider:
        options = {"judge": tie, "turns": 1, key: at_ten_cents(provider) | settings}
        report = compare(old, new, numbers(8), budget=0.35, concurrency=1, judge_concurrency=1, **options)
    spent = report.spending["judge"]
    assert (provider.calls, spent.tokens, spent.cost) == (4, 4000, pytest.approx(0.4))
    assert not report.spending["application"].cost


@pytest.mark.slow
def test_unreadable_replies_still_count_when_a_comparison_resumes(lite, tmp_path):
    with always("Both are fine.") as provider:
        team = Team(lite, tmp_path, judge=at_ten_cents(provider), judge_concurrency=1)
        team.push("quality 2")
        for budget in ("0.35", "0.55"):
            team.cli("compare", "--budget", budget)
    [report] = lite.api.get("/comparisons")
    assert (report["spending"]["judge"]["calls"], provider.calls) == (6, 6)


@pytest.mark.parametrize(
    ("failure", "tries"),
    [
        (Reply("wait", status=429, headers={"retry-after-ms": "1"}), 8),
        (Reply("down", status=503, headers={"retry-after-ms": "1"}), 3),
        ("It is fine.", 3),
    ],
)
def test_in_the_sdks_evaluate_a_starter_tries_again_and_then_leaves_an_error(lite, numbers, failure, tries):
    dataset = numbers(1)
    with FakeProvider(lambda request: {"reason": "Short.", "concise": True}) as provider:

        def result_after(failures):
            provider.script(*[failure] * failures)
            [row] = lite.sdk.evaluate(new, data=dataset, evaluators=[StarterJudge("concise", provider.spec())])
            return row["evaluation_results"]["results"][0]

        assert result_after(1).score is True
        failed = result_after(tries)
    assert (failed.key, failed.score, failed.extra, provider.calls) == ("concise", None, {"error": True}, 2 + tries)
    assert "answered" in failed.comment or "has no JSON object" in failed.comment


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"judge": StarterJudge("grounded", "openai:m", base_url="http://127.0.0.1:1")}, "goes in `scores`"),
        ({"judge": {"use": "grounded", "model": "openai:m"}}, "goes in `scores`"),
        ({"judge": checks.contains("x")}, "goes in `scores` or `checks`"),
        ({"judge": lambda run, example: 1}, "goes in `scores`"),
        ({"scores": [lambda runs, example: [1, 0]]}, "goes in `judge`"),
    ],
)
def test_a_judge_in_the_wrong_place_is_refused_before_any_call(compare, numbers, options, message):
    with pytest.raises(TiebreakError, match=message):
        compare(old, new, numbers(1), **options)


def test_a_starter_needs_a_model():
    with pytest.raises(TiebreakError, match="needs a model"):
        StarterJudge("grounded", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"scores": {"use": "groundd", "model": "openai:m"}}, "Did you mean .?grounded"),
        ({"scores": {"use": "contains", "model": "openai:m"}}, "under `checks`"),
        ({"checks": {"use": "grounded", "model": "openai:m"}}, "under `scores`"),
        ({"checks": {"use": "contians", "text": "x"}}, "Did you mean .?contains"),
        ({"checks": {"use": "contains", "txt": "x"}}, "Did you mean .?text"),
    ],
)
def test_a_wrong_ready_made_name_is_not_stored_but_one_that_was_still_loads(lite, monkeypatch, table, message):
    policy = read_policy({"dataset": "tickets"} | table, NAME)
    with pytest.raises(TiebreakError, match=message):
        lite.api.request("PUT", f"/policies/{NAME}", policy)
    assert lite.api.get("/policies") == []
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(store, "check_ready_made", lambda policy: None)
        lite.api.request("PUT", f"/policies/{NAME}", policy)
    lite.api.post(f"/policies/{NAME}/retire")
    assert len(lite.api.get(f"/policies/{NAME}/versions")) == 2


@pytest.mark.slow
def test_grounded_alone_sees_what_retrievers_returned_wherever_it_runs(lite, compare, numbers):
    @traceable(run_type="retriever")
    def fetch(query):
        return [{"page_content": "Opening hours. " * 100}, {"page_content": "Refunds take nine days."}]

    def answer(inputs):
        return {"answer": f"{len(fetch('refunds'))} documents"}

    def shown():
        found = {"factual claim" in each.text: each.section("trajectory") for each in provider.requests}
        provider.requests.clear()
        return "Refunds take nine days." in found[True], found.get(False)

    with FakeProvider(lambda request: {"reason": "r", "grounded": True, "right_tools": True}) as provider:
        dataset, judge, online = numbers(1), StarterJudge("grounded", provider.spec()), Online(lite)
        compare(answer, lambda inputs: answer(inputs), dataset, scores=[judge])
        assert shown() == (True, None)
        experiment = lite.sdk.evaluate(answer, data=dataset, evaluators=[judge])
        assert len(list(experiment)) == 1 and shown() == (True, None)
        lite.sdk.flush()
        lite.connect(provider)
        where = {"dataset_id": str(lite.sdk.read_dataset(dataset_name=dataset).id)}
        for name in ("grounded", "right_tools"):
            online.rule(online.judge(template=name), backfill_from="2000-01-01T00:00:00Z", **where)
        online.settle()
        assert shown() == (True, "No tools were called.")
