"""Awkward but real traffic, sent by the SDKs themselves or in their multipart format."""

import asyncio
import gzip
import json
import os
import subprocess
from pathlib import Path
from uuid import uuid4

import pytest
import zstandard
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tracers.langchain import LangChainTracer
from langsmith import traceable, tracing_context
from langsmith.evaluation import run_evaluator

from support import npm
from support.runs import names, new_run, query, send, used

BOUNDARY = "parts"


def multipart(*parts):
    head = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="%s"\r\nContent-Type: application/json\r\n\r\n%s\r\n'
    texts = [head % (name, value if isinstance(value, str) else json.dumps(value)) for name, value in parts]
    return "".join([*texts, f"--{BOUNDARY}--\r\n"]).encode()


def post(ws, body, encoding="identity"):
    headers = {"content-type": f"multipart/form-data; boundary={BOUNDARY}", "content-encoding": encoding}
    return ws.http.post("/runs/multipart", content=body, headers=headers)


def test_nul_and_big_integers_survive_tracing_search_and_becoming_an_example(ws):
    notes = [{"note": "plain"}, {"note": "left\0right", "serial": 70000000000000000001}, {"note": "last"}]
    with tracing_context(enabled=True, client=ws.sdk, project_name="app"):
        for note in notes:
            traceable(name="keep")(lambda **fields: None)(**note)
    ws.sdk.flush()
    assert [run["inputs"] for run in query(ws)] == notes
    [found] = ws.sdk.list_runs(project_name="app", query="right")
    example = ws.sdk.create_example_from_run(found, dataset_id=ws.sdk.create_dataset("kept").id)
    assert ws.sdk.read_example(example.id).inputs == notes[1]
    assert names(ws, filter="input.serial:70000000000000000002") == []


def test_scores_that_are_not_numbers_become_errors_and_leave_the_mean_alone(ws):
    sent = [new_run() for _ in range(4)]
    scores = zip(sent, [1, 0, float("nan"), float("inf")], strict=True)
    feedback = [(f"feedback.{uuid4()}", {"run_id": run["id"], "key": "ok", "score": score}) for run, score in scores]
    assert post(ws, multipart(*feedback, *((f"post.{run['id']}", run) for run in sent))).json() == {"rejected": []}
    reply = ws.http.get("/sessions", params={"name": "app", "include_stats": True})
    stats = json.loads(reply.text, parse_constant=pytest.fail)[0]["feedback_stats"]["ok"]
    assert (stats["avg"], stats["n"], stats["errors"]) == (0.5, 2, 2)


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstandard.compress)])
def test_a_bad_part_costs_only_its_own_item(lite, encoding, compress):
    good, broken = new_run("good"), new_run("broken")
    body = multipart(
        (f"post.{broken['id']}", broken),
        (f"post.{broken['id']}.inputs", "{oops"),
        (f"feedback.{uuid4()}", {"run_id": good["id"]}),
        ("attachment.nobody.file", "x"),
        ("surprise", "{}"),
        (f"post.{good['id']}", good),
    )
    assert post(lite, compress(body[:-20]), encoding).status_code == 400
    assert names(lite) == []
    assert len(post(lite, compress(body), encoding).json()["rejected"]) == 4
    assert names(lite) == ["good"]
    reasons = " ".join(each["reason"] for each in lite.http.get("/rejected-items").json())
    assert ".inputs is not valid JSON" in reasons and "feedback.key" in reasons


def test_a_file_planted_by_an_application_key_never_joins_an_experiment(ws):
    ws.sdk.create_project("trial", reference_dataset_id=uuid4())
    run, app = new_run(session_name="trial"), ws.as_role("application")
    planted = multipart((f"attachment.{run['id']}.forged", "x"))
    post(app, planted)
    send(ws, run)
    assert len(post(app, planted).json()["rejected"]) == 1
    assert ws.sdk.read_run(run["id"]).attachments == {}


def test_cached_tokens_are_priced_as_cached_in_every_shape_that_reports_them(lite):
    lite.http.put("/prices", json={"model": "m", "input": 4, "output": 0, "cached": 1}).raise_for_status()
    replies = [
        {"usage_metadata": used(2000, input_token_details={"cache_read": 1500})["usage_metadata"]},
        {"usage": {"prompt_tokens": 2000, "prompt_tokens_details": {"cached_tokens": 1500}}},
        {"usage": {"input_tokens": 500, "cache_read_input_tokens": 1500}},
    ]
    with tracing_context(enabled=True, client=lite.sdk, project_name="app"):
        for reply in replies:
            traceable(run_type="llm", metadata={"ls_model_name": "m"})(lambda reply: reply)(reply)
    lite.sdk.flush()
    assert [(run["prompt_tokens"], run["total_cost"]) for run in query(lite)] == [(2000, 0.0035)] * 3


def test_a_trace_that_used_a_pulled_prompt_is_found_by_its_commit(lite):
    lite.sdk.push_prompt("triage", object=ChatPromptTemplate.from_messages([("user", "{ticket}")]))
    chain = (lite.sdk.pull_prompt("triage") | (lambda prompt: "done")).with_config(run_name="app")
    chain.invoke({"ticket": "x"}, {"callbacks": [LangChainTracer(client=lite.sdk, project_name="app")]})
    lite.sdk.flush()
    used_it = f"metadata.prompt_name:triage metadata.prompt_commit:{lite.sdk.pull_prompt_commit('triage').commit_hash}"
    assert names(lite, is_root=True, tree_filter=used_it) == ["app"]


def test_a_stored_run_can_be_evaluated(lite):
    send(lite, run := new_run(outputs={"a": "yes"}))
    agrees = run_evaluator(lambda run, example=None: {"key": "agrees", "score": run.outputs["a"] == "yes"})
    lite.sdk.evaluate_run(run["id"], agrees)
    asyncio.run(lite.sdk.aevaluate_run(run["id"], agrees))
    lite.sdk.flush()
    assert lite.sdk.read_run(run["id"]).feedback_stats["agrees"]["n"] == 2


@pytest.mark.slow
def test_the_javascript_sdk_traces_and_reads_back(lite):
    npm.install(folder := Path(__file__).with_name("node"))
    done = subprocess.run(["node", "app.js"], cwd=folder, env=os.environ | lite.env, capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr.decode()
    seen = json.loads(done.stdout)
    root = lite.sdk.read_run(seen.pop("id"))
    assert seen == {"children": ["model"], "threads": ["chat"], "tokens": 12}
    assert (root.inputs, root.outputs) == ({"question": "why"}, {"outputs": "cut \ud83d"})
    assert (root.status, root.attachments["note"]["reader"].read()) == ("success", b"hi")
