"""The `Client` methods that no feature's own tests reach, and the promises that `/info` makes."""

import asyncio
import gzip
import json
from datetime import UTC, datetime
from uuid import uuid4

import langsmith
import pandas as pd
import pytest
import zstandard
from langsmith.evaluation import run_evaluator


def finished_run(question="hi", **fields):
    run_id, now = uuid4(), datetime.now(UTC)
    place = {"id": run_id, "trace_id": run_id, "dotted_order": f"{now:%Y%m%dT%H%M%S%fZ}{run_id}", "session_name": "app"}
    content = {"name": "answer", "run_type": "chain", "inputs": {"q": question}, "outputs": {"a": question.upper()}}
    return place | content | {"start_time": now, "end_time": now} | fields


def test_runs_sent_in_each_way_are_counted_and_linked(lite):
    client = langsmith.Client(api_url=lite.url, api_key=lite.key, web_url=lite.url)
    first = finished_run()
    client.batch_ingest_runs(create=[first])
    client.multipart_ingest(create=[finished_run()])
    for finish in (client.flush_compressed_traces, client.cleanup):
        client.create_run(**finished_run(), project_name="app")
        finish()
    assert client.get_run_stats(project_names=["app"])["run_count"] == 4

    run = client.read_run(first["id"])
    assert client.get_run_url(run=run) == f"{lite.url}{run.app_path}?poll=true"
    assert asyncio.run(client.aread_project(project_name="app")).id == run.session_id
    assert client.request_with_retries("GET", "/whoami").json()["role"] == "owner"
    client.close()


def test_threads_and_traces_are_read_through_both_clients(lite):
    said = [("chat", "hi"), ("other", "hm"), ("chat", "bye")]
    lite.sdk.multipart_ingest(create=[finished_run(q, extra={"metadata": {"thread_id": thread}}) for thread, q in said])
    project = str(lite.sdk.read_project(project_name="app").id)
    assert {each["thread_id"]: each["count"] for each in lite.sdk.list_threads(project_id=project)} == {
        "chat": 2,
        "other": 1,
    }
    assert [run.inputs["q"] for run in lite.sdk.read_thread(thread_id="chat", project_id=project)] == ["hi", "bye"]

    async def generated(client):
        assert [each.name async for each in client.sessions.list_v2()] == ["app"]
        assert {each.thread_id: each.count async for each in client.threads.query(project_id=project)}["chat"] == 2
        traces = client.traces.query(project_id=project, selects=["INPUTS"])
        assert sorted([each.root_run.inputs["q"] async for each in traces]) == ["bye", "hi", "hm"]

    asyncio.run(generated(lite.sdk))


def test_a_stored_run_is_evaluated(lite):
    lite.sdk.multipart_ingest(create=[run := finished_run()])
    loud = run_evaluator(lambda run, example: {"key": "loud", "score": run.outputs["a"].isupper()})
    lite.sdk.evaluate_run(run["id"], loud)
    asyncio.run(lite.sdk.aevaluate_run(run["id"], loud))
    lite.sdk.flush()
    assert [each.score for each in lite.sdk.list_feedback(run_ids=[run["id"]])] == [1, 1]


def test_data_frames_go_in_and_come_out(lite):
    frame = pd.DataFrame({"zip": ["00731", "10001"], "city": ["Ponce", "New York"]})
    lite.sdk.upload_dataframe(frame, "zips", input_keys=["zip"], output_keys=["city"])

    def right(outputs, reference_outputs):
        return outputs == reference_outputs

    name = lite.sdk.evaluate(lambda inputs: {"city": "Ponce"}, data="zips", evaluators=[right]).experiment_name
    results = lite.sdk.get_test_results(project_name=name).sort_values("input.zip")
    assert results[["input.zip", "reference.city", "feedback.right"]].values.tolist() == [
        ["00731", "Ponce", 1],
        ["10001", "New York", 0],
    ]


def test_a_comparative_experiment_is_created_once(lite):
    dataset = lite.sdk.create_dataset("sums")
    sides = [lite.sdk.create_project(name, reference_dataset_id=dataset.id).id for name in "ab"]
    made = lite.sdk.create_comparative_experiment("a or b", sides, metadata={"judge": "v2"})
    assert (made.metadata, [each["name"] for each in made.experiments_info]) == ({"judge": "v2"}, ["a", "b"])
    assert lite.sdk.create_comparative_experiment("a or b", sides, id=made.id) == made
    lite.sdk.delete_dataset(dataset_id=dataset.id)
    assert lite.http.get(f"/datasets/comparative/{made.id}").status_code == 404


def sends_compressed(ws, encoding, compress):
    run = finished_run()
    body = compress(json.dumps({"post": [run]}, default=str).encode())
    ws.http.post("/runs/batch", content=body, headers={"content-encoding": encoding}).raise_for_status()
    return ws.sdk.read_run(run["id"]).outputs == run["outputs"]


def sends_examples(ws, path):
    dataset, key = ws.sdk.create_dataset("sums"), str(uuid4())
    parts = {key: json.dumps({"dataset_id": str(dataset.id)}), f"{key}.inputs": '{"n": 1}'}
    files = {name: (None, text, "application/json") for name, text in parts.items()}
    ws.http.post(path.format(dataset.id), files=files).raise_for_status()
    return ws.sdk.read_example(key).inputs == {"n": 1}


PROMISES = {
    "zstd_compression_enabled": lambda ws: sends_compressed(ws, "zstd", zstandard.compress),
    "gzip_body_enabled": lambda ws: sends_compressed(ws, "gzip", gzip.compress),
    "dataset_examples_multipart_enabled": lambda ws: sends_examples(ws, "/v1/platform/datasets/{}/examples"),
    "examples_multipart_enabled": lambda ws: sends_examples(ws, "/v1/platform/examples/multipart"),
}


@pytest.mark.parametrize("flag", PROMISES)
def test_each_flag_in_info_is_true_of_the_server(lite, flag):
    assert lite.sdk.info.instance_flags == dict.fromkeys(PROMISES, True)
    assert PROMISES[flag](lite)
