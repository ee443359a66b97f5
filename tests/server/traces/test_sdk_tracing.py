import asyncio
from typing import get_args
from uuid import uuid4

import httpx2
import pytest
from langsmith import AsyncClient, traceable, tracing_context
from langsmith.types import RunSelectField

from support.runs import at, names, new_run, send, used


def test_traced_functions_come_back_as_a_tree(ws):
    @traceable(run_type="llm", metadata={"ls_model_name": "gpt-4o-mini"}, tags=["model"])
    def model(question):
        return {"text": "Paris", "usage_metadata": {"input_tokens": 10, "output_tokens": 2}}

    @traceable
    def answer(question):
        return model(question)["text"] + model("again")["text"]

    with tracing_context(enabled=True, client=ws.sdk, project_name="app"):
        answer("Capital of France?")
    ws.sdk.flush()

    [root] = ws.sdk.list_runs(project_name="app", is_root=True)
    assert (root.inputs, root.outputs) == ({"question": "Capital of France?"}, {"output": "ParisParis"})
    assert (root.status, root.total_tokens) == ("success", 24)
    children = ws.sdk.read_run(root.id, load_child_runs=True).child_runs
    assert [(run.inputs["question"], run.tags, run.parent_run_ids) for run in children] == [
        ("Capital of France?", ["model"], [root.id]),
        ("again", ["model"], [root.id]),
    ]
    assert root.total_cost == 2 * children[0].total_cost > 0


def test_batches_carry_attachments_that_cannot_run_as_a_page(ws):
    page = b"<script>alert(1)</script>"
    first, second = new_run("multipart", attachments={"page": ("text/html", page)}), new_run("batch", start=1)
    ws.sdk.multipart_ingest(create=[first])
    ws.sdk.batch_ingest_runs(create=[second])
    assert names(ws) == ["multipart", "batch"]
    run = ws.sdk.read_run(first["id"])
    assert run.attachments["page"]["reader"].read() == page
    link = run.attachments["page"]["presigned_url"]
    headers = httpx2.get(link).headers
    assert headers["content-disposition"] == "attachment" and "sandbox" in headers["content-security-policy"]
    assert httpx2.get(link + "0").status_code == 403
    assert run.app_path in ws.sdk.get_run_url(run=run)


@pytest.fixture
def chat(ws):
    """A project of two threads, the first with two turns."""
    turns = [
        new_run(f"turn {n}", start=n, seconds=n + 1, inputs={"q": f"q{n}"}, outputs={"a": f"a{n}"}, metadata=metadata)
        for n, metadata in enumerate([{"thread_id": "a/1"}, {"session_id": "a/1"}, {"conversation_id": "b"}])
    ]
    turns[2]["error"] = "Boom"
    streamed = {"run_type": "llm", "events": [{"name": "new_token", "time": at(0.5)}]}
    cached = used(10, 2, input_token_details={"cache_read": 4})
    send(ws, *turns, *(new_run("call", turn, start=n, metadata=cached, **streamed) for n, turn in enumerate(turns)))
    project_id = ws.sdk.read_project(project_name="app").id
    ws.sdk.create_feedback(turns[0]["id"], "ok", score=1, trace_id=turns[0]["id"], session_id=project_id)
    ws.sdk.flush()
    return str(project_id)


def test_statistics_and_classic_threads(ws, chat):
    project = ws.sdk.read_project(project_id=chat, include_stats=True)
    assert (project.run_count, project.total_tokens, project.latency_p50.total_seconds()) == (3, 36, 2)
    assert (project.error_rate, project.feedback_stats["ok"]["avg"]) == (1 / 3, 1)
    stats = ws.sdk.get_run_stats(project_names=["app"])
    assert (stats["run_count"], stats["total_tokens"], stats["prompt_token_details"]) == (6, 36, {"cache_read": 12})
    assert ws.sdk.get_run_stats(project_ids=[chat], filter="eq(name, 'none')")["run_count"] == 0
    assert [(each["thread_id"], each["count"]) for each in ws.sdk.list_threads(project_id=chat)] == [
        ("b", 1),
        ("a/1", 2),
    ]
    assert [run.name for run in ws.sdk.read_thread(thread_id="a/1", project_id=chat)] == ["turn 0", "turn 1"]


def test_v2_runs_traces_and_threads(ws, chat):
    async def use(sdk):
        assert len([run async for run in sdk.runs.query(project_ids=[chat], page_size=4)]) == 6
        wanted = list(get_args(RunSelectField))
        rated = sdk.runs.query(project_ids=[chat], filter="feedback.ok:1", selects=wanted, include_subtree_usage=True)
        [run] = [run async for run in rated]
        assert (run.status, run.inputs_preview, run.prompt_token_details.raw) == ("SUCCESS", "q0", {"cache_read": 4})
        assert (await sdk.runs.retrieve(run.id, project_id=chat, selects=["NAME"])).name == "turn 0"
        assert (await sdk.runs.get_url(run.id, project_id=chat, trace_id=run.id)).url == ws.url + run.app_path

        failed = sdk.traces.query(project_id=chat, trace_filter="status:error", selects=wanted)
        [trace] = [each async for each in failed]
        assert (trace.root_run.name, trace.trace_aggregates.total_tokens) == ("turn 2", 12)
        assert trace.trace_aggregates.first_token_time.isoformat() == at(0.5)
        inside = sdk.traces.list_runs(run.id, project_id=chat, filter="run_type:LLM", max_start_time=at(0))
        assert len([each async for each in inside]) == 1

        _, thread = [each async for each in sdk.threads.query(project_id=chat, page_size=1)]
        assert (thread.count, thread.first_inputs, thread.last_outputs, thread.total_tokens) == (2, "q0", "a1", 24)
        for narrowing in ({"thread_filter": "count:>1"}, {"filter": "feedback.ok:1"}, {"tree_filter": "q1"}):
            assert [each.count async for each in sdk.threads.query(project_id=chat, **narrowing)] == [2]
        turns = sdk.threads.list_traces("a/1", project_id=chat, selects=["TURN_NUMBER", "LATENCY"], page_size=1)
        assert [(turn.turn_number, turn.latency) async for turn in turns] == [(1, 1), (2, 2)]
        stats = await sdk.threads.stats("a/1", session_id=chat, selects=["TURNS", "LATENCY_P50"])
        assert (stats.turns, stats.latency_p50_seconds) == (2, 1.5)
        counts = {"project_id": chat, "select": ["THREAD_COUNT", "TRACE_COUNT"]}
        overall = await sdk.threads.aggregate_stats(**counts)
        assert (overall.thread_count, overall.trace_count) == (2, 3)
        series = await sdk.threads.aggregate_stats(**counts, stride={"unit": "SECOND", "value": 1})
        assert [bucket.trace_count for bucket in series.buckets] == [2, 1]

    asyncio.run(use(ws.sdk))


def test_the_async_client(lite):
    async def use():
        async with AsyncClient(api_url=lite.url, api_key=lite.key) as sdk:
            project, run_id = await sdk.create_project("async"), uuid4()
            await sdk.create_run("ask", {"q": 1}, "chain", id=run_id, project_name="async")
            await sdk.update_run(run_id, outputs={"a": 2})
            assert (await sdk.read_run(run_id)).outputs == {"a": 2}
            assert [run.id async for run in sdk.list_runs(project_name="async")] == [run_id]
            assert (await lite.sdk.aread_project(project_name="async")).id == project.id
            await sdk.delete_project(project_name="async")

    asyncio.run(use())
    assert not lite.sdk.has_project("async")
