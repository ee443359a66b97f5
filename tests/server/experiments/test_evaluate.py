import asyncio
from uuid import uuid4

import langsmith
import pytest
from langsmith.evaluation import evaluate_existing

import tiebreak
from support.servers import Workspace


def square(inputs):
    """Right for 0 and 2 only."""
    return {"answer": inputs["n"] ** 2}


def double(inputs):
    return {"answer": inputs["n"] * 2}


def correct(outputs, reference_outputs):
    return outputs == reference_outputs


def accuracy(outputs, reference_outputs):
    return sum(map(correct, outputs, reference_outputs)) / len(outputs)


def run(ws, target=square, **options):
    results = ws.sdk.evaluate(target, data="sums", **{"evaluators": [correct]} | options)
    return ws.sdk.read_project(project_name=results.experiment_name)


def rows(ws, dataset, *experiments, **options):
    async def read():
        client = langsmith.AsyncClient(api_url=ws.url, api_key=ws.key)
        ids = [str(each.id) for each in experiments]
        async with client:
            return [
                row
                async for row in client.datasets.experiment_runs.query(str(dataset.id), experiment_ids=ids, **options)
            ]

    return asyncio.run(read())


def test_repetitions_and_summaries_are_read_back(ws, sums):
    sums(ws)
    experiment = run(ws, summary_evaluators=[accuracy], num_repetitions=3, max_concurrency=4)
    results = ws.sdk.get_experiment_results(project_id=experiment.id)

    assert experiment.end_time and experiment.metadata["num_repetitions"] == 3
    assert results["run_stats"]["run_count"] == 12
    assert {key: (stats["n"], stats["avg"]) for key, stats in results["feedback_stats"].items()} == {
        "correct": (12, 0.5),
        "accuracy": (1, 0.5),
    }
    assert [
        (
            example.inputs["n"],
            [(each.outputs["answer"], each.feedback_stats["correct"]["avg"]) for each in example.runs],
        )
        for example in results["examples_with_runs"]
    ] == [(0, [(0, 1)] * 3), (1, [(1, 0)] * 3), (2, [(4, 1)] * 3), (3, [(9, 0)] * 3)]


def test_aevaluate_stores_the_same(lite, sums):
    async def target(inputs):
        return square(inputs)

    sums(lite)
    results = asyncio.run(lite.sdk.aevaluate(target, data="sums", evaluators=[correct], summary_evaluators=[accuracy]))
    lite.sdk.flush()
    stats = lite.sdk.get_experiment_results(name=results.experiment_name)["feedback_stats"]
    assert (stats["correct"]["n"], stats["correct"]["avg"], stats["accuracy"]["avg"]) == (4, 0.5, 0.5)


def test_a_crashed_evaluator_is_an_error_not_a_zero(lite, sums):
    def inverse(inputs):
        return {"key": "inverse", "score": 1 / inputs["n"] > 0}

    sums(lite)
    stats = lite.sdk.get_experiment_results(project_id=run(lite, evaluators=[inverse]).id)["feedback_stats"]["inverse"]
    assert (stats["n"], stats["avg"], stats["errors"]) == (3, 1, 1)


def test_an_old_experiment_keeps_its_examples_and_can_be_scored_again(ws, sums):
    dataset = sums(ws, 3)
    experiment = run(ws, double, evaluators=[])
    first, second, _ = ws.sdk.list_examples(dataset_id=dataset.id)
    ws.sdk.update_example(first.id, outputs={"answer": "changed"})
    ws.sdk.delete_example(second.id)

    evaluate_existing(experiment.name, evaluators=[correct], client=ws.sdk)
    ws.sdk.flush()
    results = ws.sdk.get_experiment_results(project_id=experiment.id)
    assert [example.outputs["answer"] for example in results["examples_with_runs"]] == [0, 2, 4]
    assert (results["feedback_stats"]["correct"]["n"], results["feedback_stats"]["correct"]["avg"]) == (3, 1)


def test_experiments_on_different_versions_are_listed_together(ws, sums):
    dataset = sums(ws, 2)
    old = run(ws)
    ws.sdk.create_example({"n": 5}, dataset_id=dataset.id)
    new = run(ws, double)
    found = rows(ws, dataset, old, new, page_size=2, selects=["PROJECT_ID"])
    both = [str(old.id), str(new.id)]
    assert [(row.inputs["n"], [each.project_id for each in row.runs]) for row in found] == [
        (0, both),
        (1, both),
        (5, both[1:]),
    ]


def test_rows_are_filtered_sorted_and_paged(ws, sums):
    dataset = sums(ws, 6)
    experiment = run(ws, evaluators=[correct, lambda outputs: {"key": "size", "score": outputs["answer"]}])
    wrong = {str(experiment.id): ['and(eq(feedback_key, "correct"), eq(feedback_score, 0))']}
    has_one = {
        "outputs": [{"key": {"operator": "eq", "value": "answer"}, "value": {"operator": "contains", "value": "0"}}]
    }

    def numbers(**options):
        return [row.inputs["n"] for row in rows(ws, dataset, experiment, page_size=2, **options)]

    assert numbers(filters=wrong) == [1, 3, 4, 5]
    assert numbers(filters=wrong, sort={"by": "feedback.size"}) == [5, 4, 3, 1]
    assert numbers(sort={"by": "correct", "order": "ASC"}) == [1, 3, 4, 5, 0, 2]
    assert numbers(example_filter=has_one) == [0, 5]
    classic = ws.sdk.get_experiment_results(project_id=experiment.id, filters=wrong, limit=3, preview=True)
    assert [example.inputs["n"] for example in classic["examples_with_runs"]] == [1, 3, 4]


def test_an_experiment_of_another_dataset_or_workspace_is_refused(lite, sums):
    dataset = sums(lite, 1)
    body = {"session_ids": [str(run(lite).id)]}
    reply = lite.http.post(f"/datasets/{lite.sdk.create_dataset('other').id}/runs", json=body)
    assert reply.status_code == 422 and "not an experiment on" in reply.text
    assert Workspace(lite.server).http.post(f"/datasets/{dataset.id}/runs", json=body).status_code == 404
    assert lite.http.post(f"/datasets/{dataset.id}/runs", json={"session_ids": [str(uuid4())]}).status_code == 404


def prefer_right(inputs, outputs):
    return [int(each == double(inputs)) for each in outputs[:2]]


def judged(ws, *experiments, **options):
    results = ws.sdk.evaluate(tuple(each.id for each in experiments), evaluators=[prefer_right], **options)
    return ws.http.get(f"/datasets/comparative/{results.comparative_experiment.id}").json()


@pytest.mark.parametrize("randomize_order", [False, True])
def test_pairwise_preferences_are_counted_for_the_right_side(ws, sums, randomize_order):
    dataset = sums(ws)
    old, new = run(ws), run(ws, double)
    shown = judged(ws, old, new, randomize_order=randomize_order)

    wins = {str(old.id): 0, str(new.id): 2}
    assert shown["feedback_stats"] == {
        "prefer_right": {"n": 4, "wins": wins, "ties": 2, "mispaired": 0, "incomplete": 0}
    }
    assert shown["warning"] is None
    assert ws.http.get(f"/datasets/{dataset.id}/comparative").json() == [shown]
    results = ws.sdk.get_experiment_results(project_id=old.id, comparative_experiment_id=shown["id"])
    assert [row.runs[0].feedback_stats["prefer_right"]["avg"] for row in results["examples_with_runs"]] == [1, 0, 1, 0]
    assert "prefer_right" not in results["feedback_stats"]

    ws.http.delete(f"/datasets/comparative/{shown['id']}").raise_for_status()
    assert list(ws.sdk.list_feedback(feedback_key=["prefer_right"])) == []


def test_judgements_over_repeated_experiments_are_mispaired_and_not_counted(ws, sums):
    dataset = sums(ws)
    old, new = run(ws, num_repetitions=3), run(ws, double, num_repetitions=3)
    shown = judged(ws, old, new)

    stats = shown["feedback_stats"]["prefer_right"]
    assert (stats["n"], stats["mispaired"], stats["ties"], sum(stats["wins"].values())) == (0, 4, 0, 0)
    assert "tiebreak.compare" in shown["warning"]
    found = rows(ws, dataset, old, new, comparative_experiment_id=shown["id"], selects=["FEEDBACK_STATS"])
    assert {key for row in found for each in row.runs for key in each.feedback_stats} == {"correct"}
    assert [judgement["outcome"] for row in found for judgement in row.judgements] == ["mispaired"] * 4


def test_compare_pairs_the_repetitions_that_the_sdk_cannot(lite, sums, monkeypatch):
    for name, value in lite.env.items():
        monkeypatch.setenv(name, value)
    sums(lite)
    old, new = run(lite, num_repetitions=3), run(lite, double, num_repetitions=3)
    report = tiebreak.compare(baseline=old.id, candidate=new.id, dataset="sums", judge=prefer_right, review=False)
    assert (report.wins, report.losses, report.ties) == (2, 0, 2)


def test_an_experiment_fills_a_queue(lite, sums):
    sums(lite)
    queue = lite.sdk.create_annotation_queue(name="second look")
    asyncio.run(lite.sdk.annotation_queues.populate(queue_id=str(queue.id), session_ids=[str(run(lite).id)]))
    assert sorted(each.outputs["answer"] for each in lite.sdk.list_runs_from_annotation_queue(queue.id)) == [0, 1, 4, 9]
