from datetime import UTC, datetime
from uuid import uuid4

import pytest
from langsmith.utils import LangSmithConflictError, LangSmithNotFoundError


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
