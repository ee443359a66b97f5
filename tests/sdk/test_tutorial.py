"""The loop that LangSmith's users know, written for the SDK alone: dataset, experiment, bad traces, review."""

import asyncio
from datetime import UTC, datetime

import langsmith
import pytest
from langsmith.utils import LangSmithError

QUESTION = {"type": "object", "properties": {"question": {"type": "string"}}, "required": ["question"]}
ANSWER = {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}
CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Australia": "Canberra"}


def app(inputs):
    return {"answer": (CAPITALS | {"Australia": "Sydney"}).get(inputs["question"], "I do not know.")}


def correct(outputs, reference_outputs):
    return outputs == reference_outputs


def accuracy(outputs, reference_outputs):
    return sum(map(correct, outputs, reference_outputs)) / len(outputs)


def test_from_a_dataset_to_a_review_queue(ws):
    client = ws.sdk
    dataset = client.create_dataset("capitals", inputs_schema=QUESTION, outputs_schema=ANSWER)
    examples = [
        {"inputs": {"question": country}, "outputs": {"answer": city}, "split": split}
        for (country, city), split in zip(CAPITALS.items(), ("train", "test", "test"), strict=True)
    ]
    client.create_examples(dataset_id=dataset.id, examples=examples)
    with pytest.raises(LangSmithError, match="question"):
        client.create_examples(dataset_id=dataset.id, examples=[{"inputs": {"country": "Peru"}}])
    client.update_dataset_tag(dataset_id=dataset.id, as_of=datetime.now(UTC), tag="prod")
    client.create_example({"question": "Chile"}, outputs={"answer": "Santiago"}, dataset_id=dataset.id)

    experiment = client.evaluate(
        app,
        data=client.list_examples(dataset_name="capitals", as_of="prod"),
        evaluators=[correct],
        summary_evaluators=[accuracy],
        num_repetitions=3,
    )
    project = client.read_project(project_name=experiment.experiment_name, include_stats=True)
    assert (project.run_count, sorted(project.metadata["dataset_splits"])) == (9, ["test", "train"])
    assert project.feedback_stats["correct"]["avg"] == pytest.approx(2 / 3)
    assert project.session_feedback_stats["accuracy"]["avg"] == pytest.approx(2 / 3, abs=1e-4)

    production = client.create_project("production")
    with langsmith.tracing_context(enabled=True, client=client, project_name="production"):
        for question, score in {"France": 1, "Peru": 0, "Kenya": 0}.items():
            with langsmith.trace("answer", inputs={"question": question}) as run:
                run.end(outputs=app(run.inputs))
            client.create_feedback(run.id, "user_score", score=score, trace_id=run.id, session_id=production.id)
    client.flush()

    async def disliked():
        unhappy = 'and(eq(feedback_key, "user_score"), eq(feedback_score, 0))'
        query = client.runs.query(project_ids=[str(production.id)], filter=unhappy, selects=["ID", "INPUTS", "OUTPUTS"])
        return [run async for run in query]

    runs = asyncio.run(disliked())
    failures = [
        {"inputs": run.inputs, "outputs": run.outputs, "source_run_id": run.id, "split": "failures"} for run in runs
    ]
    client.create_examples(dataset_id=dataset.id, examples=failures)
    added = client.list_examples(dataset_id=dataset.id, splits=["failures"])
    assert {str(example.source_run_id): example.inputs for example in added} == {run.id: run.inputs for run in runs}
    assert len(list(client.list_examples(dataset_id=dataset.id, as_of="prod"))) == 3

    client.create_feedback_config("helpful", feedback_config={"type": "continuous", "min": 0, "max": 1})
    rubric = [{"feedback_key": "helpful", "description": "Does it name the capital?", "is_required": True}]
    queue = client.create_annotation_queue(name="disliked", rubric_instructions="Check an atlas.", rubric_items=rubric)
    client.add_runs_to_annotation_queue(queue.id, run_ids=[run.id for run in runs])
    assert {run.inputs["question"] for run in client.list_runs_from_annotation_queue(queue.id)} == {"Peru", "Kenya"}
    assert client.read_annotation_queue(queue.id).rubric_items[0]["description"] == "Does it name the capital?"
