from uuid import uuid4

import pytest
from langsmith.utils import LangSmithConflictError

from tiebreak.server.datasets import events
from tiebreak.server.errors import Conflict


@pytest.fixture
def listen(ws, monkeypatch):
    return lambda event, listener: monkeypatch.setitem(ws.db.listeners, event, [listener])


def test_a_later_feature_can_veto_each_destructive_change(ws, listen):
    def veto(tx, event):
        raise Conflict(f"{event.name} is evidence.")

    dataset = ws.sdk.create_dataset("qa")
    example = ws.sdk.create_example({"q": 1}, dataset_id=dataset.id)
    base = f"/datasets/{dataset.id}"
    ws.api.request("PUT", f"{base}/tags", {"tag": "v1", "as_of": "latest"})
    ws.sdk.create_example({"q": 2}, dataset_id=dataset.id)
    before = ws.api.get(base), ws.api.get(f"{base}/versions"), ws.api.get("/examples", id=str(example.id))
    for event in (events.DatasetDeleting, events.DatasetRenaming, events.DatasetTagMoving, events.ExamplesPurging):
        listen(event, veto)

    with pytest.raises(LangSmithConflictError, match="qa is evidence"):
        ws.sdk.delete_dataset(dataset_id=dataset.id)
    for reply in (
        ws.http.patch(base, json={"name": "other"}),
        ws.http.put(f"{base}/tags", json={"tag": "v1", "as_of": "latest"}),
        ws.http.delete(f"{base}/tags", params={"tag": "v1"}),
        ws.http.post(
            "/platform/datasets/examples/delete", json={"example_ids": [str(example.id)], "hard_delete": True}
        ),
    ):
        assert reply.status_code == 409
    assert (ws.api.get(base), ws.api.get(f"{base}/versions"), ws.api.get("/examples", id=str(example.id))) == before


def test_a_later_feature_can_mask_examples_from_runs_when_added_and_when_edited(ws, listen):
    def mask(tx, event):
        for draft in event.drafts:
            if draft.source_run_id and draft.inputs:
                draft.inputs = dict.fromkeys(draft.inputs, "[masked]")

    listen(events.ExamplesWriting, mask)
    ws.sdk.create_dataset("qa")
    traced = ws.sdk.create_example({"email": "a@example.com"}, dataset_name="qa", source_run_id=uuid4())
    typed = ws.sdk.create_example({"email": "b@example.com"}, dataset_name="qa")
    ws.sdk.update_example(traced.id, inputs={"phone": "555"})
    assert (traced.inputs, typed.inputs) == ({"email": "[masked]"}, {"email": "b@example.com"})
    assert ws.sdk.read_example(traced.id).inputs == {"phone": "[masked]"}
