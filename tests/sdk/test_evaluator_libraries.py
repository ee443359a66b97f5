import json

import openai
from agentevals.trajectory.match import create_trajectory_match_evaluator
from openevals.exact import exact_match
from openevals.llm import create_llm_as_judge

from support.fake_provider import FakeProvider


def scores(ws, target, examples, *evaluators):
    ws.sdk.create_examples(dataset_id=ws.sdk.create_dataset("cases").id, examples=examples)
    name = ws.sdk.evaluate(target, data="cases", evaluators=evaluators).experiment_name
    rows = ws.sdk.get_experiment_results(name=name)["examples_with_runs"]
    return [{key: stats["avg"] for key, stats in row.runs[0].feedback_stats.items()} for row in rows]


def test_openevals_scores_and_reasons_are_stored(lite):
    examples = [{"inputs": {"say": word}, "outputs": {"said": "please"}} for word in ("please", "now")]
    with FakeProvider(lambda request: {"reasoning": "Read it.", "score": "please" in request.text}) as provider:
        model = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="unused")
        polite = create_llm_as_judge(prompt="Is {outputs} polite?", judge=model, model="fake", feedback_key="polite")

        def exact(outputs, reference_outputs):
            return exact_match(outputs=outputs, reference_outputs=reference_outputs)

        def judged(outputs):
            return polite(outputs=outputs)

        found = scores(lite, lambda inputs: {"said": inputs["say"]}, examples, exact, judged)

    assert found == [{"exact_match": 1, "polite": 1}, {"exact_match": 0, "polite": 0}]
    reasons = list(lite.sdk.list_feedback(feedback_key=["polite"]))
    assert [each.comment for each in reasons] == ["Read it."] * 2
    judge_run = lite.sdk.read_run(reasons[0].feedback_source.metadata["__run"]["run_id"])
    assert judge_run.session_id == lite.sdk.read_project(project_name="evaluators").id


def test_agentevals_compares_trajectories(lite):
    def calling(city):
        call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": json.dumps({"city": city})}}
        return {"messages": [{"role": "assistant", "content": "", "tool_calls": [call]}]}

    examples = [{"inputs": {"city": city}, "outputs": calling(city)} for city in ("Oslo", "Lima")]
    strict = create_trajectory_match_evaluator(trajectory_match_mode="strict")

    def same_calls(outputs, reference_outputs):
        return strict(outputs=outputs, reference_outputs=reference_outputs)

    found = scores(lite, lambda inputs: calling("Oslo"), examples, same_calls)
    assert found == [{"trajectory_strict_match": 1}, {"trajectory_strict_match": 0}]
