import asyncio

import pytest

from support.runs import at, new_run, project_id, send, used


@pytest.fixture
def chats(ws):
    """Thread a/1 has three turns, of which the second failed; b has one; one trace has no thread."""
    turns = [
        new_run("a0", start=0, metadata={"thread_id": "a/1"}, inputs={"q": "hello"}),
        new_run("a1", start=10, seconds=3, metadata={"session_id": "a/1"}, error="boom"),
        new_run("b0", start=20, tags=["vip"]),
        new_run("a2", start=130, metadata={"conversation_id": "a/1"}, outputs={"a": "bye"}),
        new_run("alone", start=140),
    ]
    cached = used(10, 2, input_token_details={"cache_read": 4})
    calls = [new_run("model", turns[0], metadata=cached), new_run("tool", turns[2], 20, metadata={"thread_id": "b"})]
    send(ws, *turns, *calls)
    ws.project = project_id(ws)
    ws.http.post("/feedback", json={"run_id": turns[0]["id"], "key": "tone", "score": 1})
    ws.http.post("/feedback", json={"session_id": ws.project, "feedback_thread_id": "b", "key": "solved", "score": 0})
    return ws


def test_the_v2_resource_lists_filters_and_sums_up_threads(chats):
    async def check(threads, project):
        async def found(**query):
            return [each.thread_id async for each in threads.query(project_id=project, page_size=1, **query)]

        a, b = [each async for each in threads.query(project_id=project)]
        assert (a.count, a.first_inputs, a.last_outputs, a.last_error) == (3, "hello", "bye", "boom")
        assert (a.num_errored_turns, a.total_tokens, a.total_token_details) == (1, 12, {"cache_read": 4})
        assert (a.feedback_stats["tone"].avg, b.feedback_stats["solved"].contains_thread_feedback) == (1, True)
        assert await found() == ["a/1", "b"]
        assert await found(max_start_time=at(30)) == ["b", "a/1"]
        assert await found(filter="tags:vip") == await found(tree_filter="name:tool") == ["b"]
        assert await found(thread_filter="turn_count:>2") == await found(trace_filter="status:error") == ["a/1"]
        assert [each.thread_id async for each in threads.streaming.query_items(project_id=project)] == ["a/1", "b"]

        selects = ["NAME", "TURN_NUMBER", "LATENCY"]
        turns = threads.list_traces("a/1", project_id=project, selects=selects, filter="status:success", page_size=1)
        assert [(t.name, t.turn_number, t.latency) async for t in turns] == [("a0", 1, 1), ("a2", 3, 1)]

        stats = await threads.stats("a/1", session_id=project, selects=["TURNS", "LATENCY_P50", "PROMPT_TOKEN_DETAILS"])
        assert (stats.turns, stats.latency_p50_seconds, stats.prompt_token_details.raw) == (3, 1, {"cache_read": 4})

        select = ["THREAD_COUNT", "TRACE_COUNT", "ERROR_RATE", "THREAD_FEEDBACK_STATS"]
        whole = await threads.aggregate_stats(project_id=project, select=select)
        assert (whole.thread_count, whole.trace_count, whole.error_rate) == (2, 4, 0.25)
        assert whole.thread_feedback_stats["solved"].n == 1
        dated = await threads.aggregate_stats(project_id=project, select=select, stride={"unit": "MINUTE", "value": 1})
        assert [(each.thread_count, each.trace_count) for each in dated.buckets] == [(1, 1), (1, 3)]

    asyncio.run(check(chats.sdk.threads, chats.project))


def test_a_turn_that_arrives_between_pages_does_not_hide_its_thread(chats):
    query = {"project_id": chats.project, "page_size": 1}
    first = chats.http.post("/v2/threads/query", json=query).json()
    send(chats, new_run("b1", start=500, metadata={"thread_id": "b"}))
    second = chats.http.post("/v2/threads/query", json=query | {"cursor": first["next_cursor"]}).json()
    assert [page["items"][0]["thread_id"] for page in (first, second)] == ["a/1", "b"]
    assert second["next_cursor"] is None
