"""Runs in the SDKs' shape, for tests that need exact control over what is sent and when."""

import json
from datetime import UTC, datetime, timedelta
from uuid import uuid4

START = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=1)


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat()


def new_run(name="step", parent=None, start=0, seconds=1, metadata=None, **fields):
    run_id = str(uuid4())
    segment = f"{START + timedelta(seconds=start):%Y%m%dT%H%M%S%f}Z{run_id}"
    return {
        "id": run_id,
        "name": name,
        "run_type": "chain",
        "session_name": parent["session_name"] if parent else "app",
        "trace_id": parent["trace_id"] if parent else run_id,
        "parent_run_id": parent and parent["id"],
        "dotted_order": f"{parent['dotted_order']}.{segment}" if parent else segment,
        "start_time": at(start),
        "end_time": None if seconds is None else at(start + seconds),
        "extra": {"metadata": metadata or {}},
    } | fields


def used(input_tokens, output_tokens=0, model="gpt-4o-mini", **more):
    usage = {"input_tokens": input_tokens, "output_tokens": output_tokens} | more
    return {"ls_model_name": model, "usage_metadata": usage}


def send(ws, *posts, patch=()):
    """Return what was rejected."""
    reply = ws.http.post("/runs/batch", content=json.dumps({"post": posts, "patch": patch}))
    assert reply.status_code == 202, reply.text
    return reply.json()["rejected"]


def query(ws, **selectors):
    reply = ws.http.post("/runs/query", content=json.dumps({"order": "asc", "limit": 1000} | selectors))
    assert reply.status_code == 200, reply.text
    return reply.json()["runs"]


def names(ws, **selectors):
    return [run["name"] for run in query(ws, **selectors)]


def project_id(ws, name="app"):
    return str(ws.sdk.read_project(project_name=name).id)
