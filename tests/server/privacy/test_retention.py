from datetime import timedelta

import pytest
import sqlalchemy as sa

from support.runs import names, new_run, project_id, send
from support.servers import wait_until
from tiebreak.server import clock
from tiebreak.server.delivery.tables import deliveries
from tiebreak.server.errors import Forbidden
from tiebreak.server.evaluators.rules.actions import RULE_MATCHED
from tiebreak.server.jobs.tables import jobs
from tiebreak.server.models.calling import chat_model
from tiebreak.server.privacy import retention

DAY = 86_400


def sweeps(ws):
    with ws.db.read() as conn:
        return conn.scalars(sa.select(jobs.c.due_at).filter_by(workspace_id=ws.id, kind=retention.SWEEP_JOB)).all()


def aged(name, days, **fields):
    return new_run(name, start=-days * DAY, **fields)


def test_old_traces_expire_by_tier_and_evidence_never_does(ws, monkeypatch):
    monkeypatch.setattr(retention, "GRACE", timedelta())
    monkeypatch.setattr(retention, "RUNS_AT_ONCE", 2)
    dataset = ws.sdk.create_dataset("d")
    ws.sdk.create_project("experiment", reference_dataset_id=dataset.id)
    runs = {name: aged(name, 20) for name in ("plain", "rated", "quietly rated", "queued", "still going")}
    children = [aged("step", 20, parent=runs["rated"]), aged("late step", 1, parent=runs["still going"])]
    others = [aged("fresh", 13), too_old := aged("rated long ago", 500)]
    elsewhere = [aged(name, 900, session_name=name) for name in ("experiment", "archive")]
    send(ws, *runs.values(), *children, *others, *elsewhere)
    for run, extend in ((children[0], True), (too_old, True), (runs["quietly rated"], False)):
        ws.sdk.create_feedback(run["id"], "thumb", score=1, extend_trace_retention=extend, session_id=project_id(ws))
    queue = ws.sdk.create_annotation_queue(name="q")
    ws.http.post(f"/annotation-queues/{queue.id}/runs?extend_trace_retention=true", json=[runs["queued"]["id"]])
    ws.api.request("PATCH", f"/privacy/projects/{project_id(ws, 'archive')}", {"base_days": 0})
    assert sweeps(ws) == []

    ws.api.request("PATCH", "/privacy", {"base_days": 14, "extended_days": 400})
    wait_until(lambda: sweeps(ws)[0] > clock.now() + timedelta(minutes=30))
    left = names(ws, session=[project_id(ws, name) for name in ("app", "experiment", "archive")])
    assert set(left) == {"rated", "step", "queued", "still going", "late step", "fresh", "experiment", "archive"}
    assert [each["details"]["traces"] for each in ws.api.get("/audit") if each["action"] == "traces.expire"] == [3]


def test_the_runs_that_a_rule_sent_to_a_webhook_expire_from_its_log(lite, monkeypatch):
    monkeypatch.setattr(retention, "GRACE", timedelta())
    entry = {"workspace_id": lite.id, "address": "", "subject": "", "text": "", "payload": {}, "attempts": []}
    entry |= {"round": 0, "state": "delivered", "created_at": clock.now() - timedelta(3)}
    with lite.db.write() as tx:
        tx.conn.execute(deliveries.insert(), [entry | {"event": each} for each in (RULE_MATCHED.name, "verdict")])
    lite.api.request("PATCH", "/privacy", {"base_days": 2})
    wait_until(lambda: [each["event"] for each in lite.api.get("/deliveries")] == ["verdict"])


@pytest.mark.slow
def test_a_period_can_be_taken_back_before_anything_expires(lite):
    send(lite, aged("old", 20))
    assert "1 day " in lite.cli("privacy", "retention", "--days", 1, "--project", "app").stdout
    (due,) = sweeps(lite)
    assert due > clock.now() + timedelta(minutes=5)
    lite.cli("privacy", "retention", "--inherit", "--project", "app").check_returncode()
    assert (sweeps(lite), names(lite, session=[project_id(lite)])) == ([], ["old"])


@pytest.mark.slow
def test_a_provider_is_allowed_by_where_its_connection_leads(lite, provider):
    lite.allow(provider.url)
    connection = {
        "name": "local",
        "provider": "openai",
        "base_url": f"{provider.url}/v1",
        "key": "k",
        "is_default": True,
    }
    lite.api.request("PUT", "/model-connections", connection)
    lite.cli("privacy", "providers", "openai", "anthropic").check_returncode()
    with pytest.raises(Forbidden, match=r"leads to 127\.0\.0\.1"):
        chat_model(lite.server, lite.id, "openai:m")
    for allowed in (["127.0.0.1"], None):
        lite.api.request("PATCH", "/privacy", {"allowed_providers": allowed})
        assert lite.api.post("/model-connections/local/test", {"model": "m"})
