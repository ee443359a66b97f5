"""What the walk of every route does not cover: who is let in, the gate, and prompts' owners."""

from uuid import uuid4

import pytest

from support.people import Person
from support.team import NAME, Team
from tiebreak.client.api import ServerRefused


def restrict(ws, kind, name, *people):
    ws.api.request("PUT", "/restrictions", {"kind": kind, "name": name, "people": people})


@pytest.mark.slow
def test_a_project_shows_to_named_people_at_once_and_applications_still_write_to_it(ws):
    named, other, application, run = Person(ws), Person(ws), ws.as_role("application"), str(uuid4())
    ws.sdk.create_project("payroll")
    restrict(ws, "project", "payroll", named.id)
    application.api.post("/runs", {"id": run, "name": "pay", "run_type": "chain", "session_name": "payroll"})
    application.api.post("/feedback", {"run_id": run, "key": "tone", "score": 1})

    def seen_by(person):
        counts = [len(person.http.get(path).json()) for path in ("/sessions", "/feedback")]
        return [*counts, person.http.get(f"/runs/{run}").status_code]

    assert (seen_by(named), seen_by(other)) == ([1, 1, 200], [0, 0, 404])
    assert other.http.post("/feedback", json={"run_id": run, "key": "tone", "score": 0}).status_code == 403
    assert "restricted" in other.http.post("/sessions", json={"name": "payroll"}).text
    restrict(ws, "project", "payroll", other.id)
    assert (seen_by(named), seen_by(other)) == ([0, 0, 404], [1, 1, 200])


def test_a_queue_shows_only_to_named_people(ws):
    queue, editor = ws.api.post("/annotation-queues", {"name": "appeals"})["id"], ws.as_role("editor")
    restrict(ws, "queue", "appeals")
    assert (editor.api.get("/annotation-queues"), editor.http.get(f"/annotation-queues/{queue}").status_code) == (
        [],
        404,
    )


def test_a_restricted_dataset_needs_the_pipeline_named_and_never_stops_a_rollback(lite, tmp_path):
    team = Team(lite, tmp_path)
    winner, ci = team.winner(), lite.api.post("/keys", {"name": "pipeline", "role": "ci"})
    restrict(lite, "dataset", "tickets")
    restrict(lite, "prompt", NAME)

    def promote():
        return lite.http.post(f"/releases/{NAME}/promote", json={"commit": winner}, headers={"x-api-key": ci["key"]})

    assert "is restricted" in promote().text
    restrict(lite, "dataset", "tickets", ci["user_id"])
    assert (promote().status_code, team.holds()) == (200, winner)
    team.rollback(by=lite.as_role("editor"))
    assert team.holds() == team.live


@pytest.mark.slow
def test_only_a_prompts_owners_change_it(lite, tmp_path):
    team, named, other = Team(lite, tmp_path), Person(lite, name="Keeper"), Person(lite)
    restrict(lite, "prompt", NAME, named.id)
    manifest = lite.api.get(f"/commits/-/{NAME}/latest")["manifest"]
    for method, path, body in [
        ("POST", f"/commits/-/{NAME}", {"manifest": manifest}),
        ("POST", f"/repos/-/{NAME}/tags", {"tag_name": "draft", "commit_hash": team.live}),
        ("DELETE", f"/repos/-/{NAME}/tags/draft", None),
        ("PATCH", f"/repos/-/{NAME}", {"description": "new"}),
    ]:
        assert "Ask Keeper" in other.http.request(method, path, json=body).text
        assert named.http.request(method, path, json=body).is_success
    assert other.http.delete(f"/repos/-/{NAME}").status_code == 403
    assert "Owned by Keeper" in other.http.get(f"/o/{lite.id}/prompts/{NAME}").text


def test_a_policy_that_holds_a_key_is_refused_without_repeating_it(lite, tmp_path):
    secret = "sk-" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL"
    with pytest.raises(ServerRefused, match="looks like an API key") as refusal:
        Team(lite, tmp_path).apply(judge={"model": "openai:gpt-4o", "criteria": [f"Use {secret}"]})
    assert secret not in str(refusal.value)


def test_an_application_key_learns_nothing_by_creating_a_project_that_exists(lite):
    lite.api.post("/sessions", {"name": "payroll", "description": "secret", "extra": {"metadata": {"k": "secret"}}})
    reply = lite.as_role("application").http.post("/sessions?upsert=true", json={"name": "payroll"})
    assert (reply.json()["name"], "secret" in reply.text) == ("payroll", False)


def test_projects_that_quote_anything_take_writes_from_others_and_give_nothing_back(lite):
    editor, (theirs, own) = lite.as_role("editor"), (uuid4(), uuid4())
    run = {"name": "judge", "run_type": "llm", "session_name": "evaluators", "inputs": {"prompt": "secret"}}
    lite.api.post("/runs", run | {"id": theirs})
    shared, dataset = lite.api.get(f"/runs/{theirs}")["session_id"], lite.sdk.create_dataset("open")
    live = lite.api.post("/sessions", {"name": "payroll"})["id"]
    restrict(lite, "project", "payroll")

    editor.api.post("/runs", run | {"id": own})
    copy = {"dataset_id": str(dataset.id), "source_run_id": str(theirs), "use_source_run_io": True}
    assert editor.http.post("/examples", json=copy).is_client_error
    assert editor.http.get(f"/o/{lite.id}/playground?run={theirs}").status_code == 404
    assert editor.http.patch(f"/sessions/{shared}", json={"name": "mine"}).status_code == 404
    assert len(lite.api.post("/runs/query", {"session": [shared]})["runs"]) == 2
    # Under that name, a project would be neither masked nor expired.
    assert lite.http.patch(f"/sessions/{live}", json={"name": "reruns"}).status_code == 409
