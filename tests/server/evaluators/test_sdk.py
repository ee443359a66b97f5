"""The SDK's evaluator and rule resources, and what they refuse."""

import asyncio
from datetime import date
from uuid import uuid4

import langsmith
import pytest

from support.online import LENGTH, answered
from support.runs import send

JUDGE = {"template": "relevant", "model": "openai:fake"}


@pytest.mark.slow
def test_evaluators_and_rules_through_the_generated_client(both):
    sdk = both.ws.sdk
    rules = sdk._get_langsmith_api().evaluators

    async def walk():
        made = (await sdk.evaluators.create(name="length", type="code", code_evaluator={"code": LENGTH})).evaluator
        limit = {"limit_usd": 2.5, "window": "weekly"}
        rule = await rules.create_rule(
            display_name="all", sampling_rate=1, session_id=both.project_id, evaluator_id=made.id, spend_limit=limit
        )
        inline = await rules.create_rule(
            display_name="inline", sampling_rate=0, session_id=both.project_id, code_evaluators=[{"code": LENGTH}]
        )
        for each in (rule, inline):
            type(each).model_validate(each.to_dict())
        await sdk.evaluators.update(made.id, code_evaluator={"code": LENGTH + "\n# again"})
        await sdk.evaluators.update(made.id, name="size", metadata={"team": "a"})
        send(both.ws, answered())
        assert both.feedback("length")[0]["feedback_source"]["metadata"]["evaluator_version"] == 2

        read = await sdk.evaluators.retrieve(made.id)
        assert (read.name, read.feedback_keys, read.run_rules[0].session_name) == ("size", ["length"], "app")
        assert [each.name async for each in sdk.evaluators.list(limit=1)] == ["inline", "size"]
        for asked in ({"feedback_key": "length"}, {"metadata": '{"team": "a"}'}, {"name_contains": "SIZ"}):
            assert [each.id async for each in sdk.evaluators.list(**asked)] == [made.id]
        listed = [each async for each in rules.list_v2(page_size=1, project_id=both.project_id, type="PROJECT")]
        assert [type(each).model_validate(each.to_dict()).display_name for each in listed] == ["inline", "all"]
        assert listed[1].spend_limit.limit_usd == "2.5"
        spend = await sdk.evaluators.spend(
            period_start=date.fromisoformat(read.created_at[:10]).isoformat(), group_by="run_rule"
        )
        assert [(group.run_rule_name, group.total_trace_count) for group in spend.groups] == [("all", 1)]

        with pytest.raises(langsmith.ConflictError, match="delete_run_rules"):
            await sdk.evaluators.delete(made.id)
        gone = await sdk.evaluators.bulk_delete(evaluator_ids=[made.id, str(uuid4())], delete_run_rules=True)
        assert (gone.succeeded, len(gone.failed)) == ([made.id], 1)

    asyncio.run(walk())
    assert [each["display_name"] for each in both.api.get("/runs/rules")] == ["inline"]
    assert len(both.scores("length")) == 1


def test_inline_judges_and_decision_models(online, judge):
    judge.respond = lambda request: {"reason": "Yes.", "polite": True, "urgent": False}
    rules = online.ws.sdk._get_langsmith_api().evaluators
    model = {"lc": 1, "type": "constructor", "id": ["langchain", "chat_models", "openai", "ChatOpenAI"]}
    structured = {
        "prompt": [["human", "{{answer}}"]],
        "schema": {"type": "object", "properties": {"polite": {"type": "boolean"}}},
        "variable_mapping": {"answer": "output.answer"},
        "model": model | {"kwargs": {"model": "inline", "temperature": 0}},
    }

    async def create():
        place = {"session_id": online.project_id, "sampling_rate": 1}
        await rules.create_rule(display_name="a", evaluators=[{"structured": structured}], **place)
        questions = {"urgent": {"type": "noul", "instructions": "Is it urgent?"}}
        asking = {"prompt": [["human", "{{input}}"]], "provider": "openai_decisions", "model": "deciding"}
        await rules.create_decision_model(display_name="b", questions=questions, **asking, **place)

    asyncio.run(create())
    send(online.ws, run := answered())
    assert (online.scores("polite"), online.scores("urgent")) == ({run["id"]: 1}, {run["id"]: 0})
    assert {each.body["model"] for each in judge.requests} == {"inline", "deciding"}


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({}, "exactly one of llm_evaluator"),
        ({"type": "llm", "code_evaluator": {"code": LENGTH}}, "takes no code_evaluator"),
        ({"code_evaluator": {"code": "def perform_eval(:"}}, "Line 1"),
        ({"code_evaluator": {"code": "x = 1"}}, "must define perform_eval"),
        ({"code_evaluator": {"code": "(" * 50_000}}, "too many nested"),
        ({"code_evaluator": {"code": "import numpy\n" + LENGTH}}, "numpy"),
        ({"code_evaluator": {"code": LENGTH, "language": "javascript"}}, "language"),
        ({"code_evaluator": {"code": LENGTH, "dependencies": "numpy"}}, "installs no packages"),
        ({"llm_evaluator": JUDGE | {"template": "relevent"}}, "relevant"),
        ({"llm_evaluator": JUDGE | {"template": ["relevant"]}}, "no such template"),
        ({"llm_evaluator": JUDGE | {"model": None}}, "Name the model"),
        ({"llm_evaluator": JUDGE | {"model": "anthropic:x"}}, "No model connection"),
        ({"llm_evaluator": JUDGE | {"parameters": {"max_tokens": "many"}}}, "whole numbers"),
        ({"llm_evaluator": JUDGE | {"variable_mapping": {"output": "outptu.a"}}}, "leads nowhere"),
        ({"llm_evaluator": {"prompt": [["user", "{{output}}"]]}}, "needs an output schema"),
        (
            {"llm_evaluator": {"prompt": [["user", "{{output}}"]], "schema": {"properties": {"a": []}}}},
            "must have the type",
        ),
        ({"llm_evaluator": {"prompt": [["user", "{{#output}}"]]}}, "mustache"),
        ({"llm_evaluator": {"prompt_repo_handle": "absent"}}, "absent"),
        ({"decision_evaluator": {"questions": {"a": {"type": "choice", "instructions": "?"}}}}, "two options"),
        ({"composite_evaluator": {"key": "a", "weights": {"a": 1}}}, "part of itself"),
        ({"code_evaluator": {"code": LENGTH}, "spend_limit": {"limit_usd": -1}}, "limit_usd"),
    ],
)
def test_a_bad_evaluator_is_refused_with_its_cause(online, judge, fields, said):
    reply = online.ws.http.post("/platform/evaluators", json={"name": "bad"} | fields)
    assert reply.status_code == 422 and said in reply.text, reply.text


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"extend_only": False}, "does nothing"),
        ({"sampling_rate": 2}, "sampling_rate"),
        ({"sampling": 1}, "sampling"),
        ({"filter": "eq(nmae, 1)"}, "nmae"),
        ({"tree_filter": "eq("}, "tree_filter"),
        ({"group_by": "thread_id", "thread_filter": "eq(name, 1)"}, "thread_filter"),
        ({"dataset_id": str(uuid4())}, "exactly one of session_id and dataset_id"),
        ({"session_id": str(uuid4())}, "no project"),
        ({"evaluator_id": str(uuid4())}, "no evaluator"),
        ({"add_to_dataset_id": str(uuid4())}, "Dataset not found"),
        ({"evaluators": [{"structured": {"model": {"id": 1}}}]}, "model"),
        ({"webhooks": [{"url": "nonsense"}]}, "URL"),
        ({"code_evaluators": [{"code": LENGTH}], "filter": "eq("}, "filter"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(online, fields, said):
    body = {"display_name": "bad", "session_id": online.project_id, "extend_only": True} | fields
    reply = online.ws.http.post("/runs/rules", json=body)
    assert 400 <= reply.status_code < 500 and said in reply.text, reply.text
    assert online.api.get("/platform/evaluators")["total"] == 0


def test_roles_and_other_workspaces(online):
    rule = online.rule(evaluator := online.code())
    viewer, editor = online.ws.as_role("viewer").http, online.ws.as_role("editor").http
    stranger = type(online.ws)(online.ws.server).http
    for path in (f"/runs/rules/{rule}", f"/platform/evaluators/{evaluator}"):
        assert [viewer.get(path).status_code, viewer.delete(path).status_code] == [200, 403]
        assert [stranger.get(path).status_code, stranger.delete(path).status_code] == [404, 404]
    assert editor.put("/platform/evaluators/spend-limit", json={}).status_code == 403
    assert "/runs/rules" in online.api.get("/openapi.json")["paths"]
