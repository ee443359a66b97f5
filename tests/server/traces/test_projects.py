import asyncio
from datetime import UTC, datetime
from uuid import uuid4

import pytest
from langsmith.utils import LangSmithConflictError, LangSmithNotFoundError

from tiebreak.server.errors import Conflict
from tiebreak.server.traces.events import ProjectDeleting, ProjectRenaming


def test_a_project_is_created_read_changed_and_deleted(ws):
    made = ws.sdk.create_project("fix/tone 50%", description="first", metadata={"team": "a"})
    assert ws.sdk.read_project(project_name="fix/tone 50%").id == made.id
    assert made.tenant_id == ws.id and ws.sdk.has_project("fix/tone 50%")
    with pytest.raises(LangSmithConflictError):
        ws.sdk.create_project("fix/tone 50%")
    assert ws.sdk.create_project("fix/tone 50%", upsert=True).id == made.id

    ended = datetime(2026, 5, 1, tzinfo=UTC)
    ws.sdk.update_project(made.id, end_time=ended)
    kept = ws.sdk.read_project(project_id=made.id)
    assert (kept.name, kept.description, kept.metadata, kept.end_time) == (made.name, "first", {"team": "a"}, ended)

    run_id = uuid4()
    ws.sdk.create_run("a", {"q": 1}, "chain", id=run_id, project_name=made.name, extra={"metadata": {"k": 1}})
    ws.sdk.update_run(run_id, outputs={"a": 2})
    assert ws.sdk.read_run(run_id).outputs == {"a": 2}
    assert ws.sdk.read_project(project_id=made.id, include_stats=True).run_count == 1
    ws.sdk.delete_project(project_name=made.name)
    assert not ws.sdk.has_project(made.name)
    with pytest.raises(LangSmithNotFoundError):
        ws.sdk.read_run(run_id)


def test_projects_are_listed_by_what_they_hold(ws):
    dataset_id, version = uuid4(), "2026-01-02T03:04:05+00:00"
    ws.sdk.create_project("Plain 50%")
    ws.sdk.create_project("trial", reference_dataset_id=dataset_id, metadata={"n": 1, "dataset_version": version})

    def listed(**conditions):
        return [project.name for project in ws.sdk.list_projects(**conditions)]

    assert listed() == ["trial", "Plain 50%"]
    assert listed(name_contains="N 50%") == listed(reference_free=True) == ["Plain 50%"]
    assert listed(reference_dataset_id=dataset_id) == listed(metadata={"n": 1}) == ["trial"]
    assert listed(dataset_version=version, include_stats=True) == ["trial"]


def test_v2_projects_and_a_vetoed_deletion(lite, monkeypatch):
    def veto(tx, event):
        if event.project.name == "b":
            raise Conflict("It is evidence.")

    monkeypatch.setitem(lite.db.listeners, ProjectDeleting, [veto])

    async def use(sessions):
        made = [await sessions.create_v2(type="PROJECT", name=name, description="text") for name in "bac"]
        listed = sessions.list_v2(sort_by="NAME", sort_order="asc", page_size=1, filter="neq(name, 'c')")
        assert [each.name async for each in listed] == ["a", "b"]
        assert (await sessions.update_v2(made[0].id, description=None)).description is None
        assert (await sessions.retrieve_v2(made[0].id, include_stats=True)).run_count == 0
        reply = await sessions.delete_many(session_ids=[each.id for each in made])
        assert [each.status for each in reply.statuses] == ["FAILED", "DELETED", "DELETED"]

    asyncio.run(use(lite.sdk.sessions))


def test_a_later_feature_can_veto_a_rename(lite, monkeypatch):
    def veto(tx, event):
        raise Conflict(f"{event.project.name} is evidence.")

    monkeypatch.setitem(lite.db.listeners, ProjectRenaming, [veto])
    made = lite.sdk.create_project("kept")
    assert lite.sdk.update_project(made.id, name="kept", description="new").description == "new"
    with pytest.raises(LangSmithConflictError, match="kept is evidence"):
        lite.sdk.update_project(made.id, name="other")


def test_an_experiments_address_resolves_to_it(lite):
    made = str(lite.sdk.create_project("trial", reference_dataset_id=uuid4()).id)
    assert asyncio.run(lite.sdk.sessions.resolve(kind="EXPERIMENT", id=made)).session_id == made
