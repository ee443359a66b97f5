from functools import partial
from uuid import uuid4

import pytest
from langsmith.utils import LangSmithConflictError
from msgspec.structs import replace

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


def test_a_later_feature_can_mask_examples_from_runs_when_added_and_when_edited(ws, monkeypatch):
    def mask(conn, workspace_id, drafts):
        return [
            replace(each, inputs=dict.fromkeys(each.inputs, "[masked]")) if each.source_run_id else each
            for each in drafts
        ]

    monkeypatch.setitem(ws.db.providers, events.MASK_EXAMPLES, mask)
    ws.sdk.create_dataset("qa")
    traced = ws.sdk.create_example({"email": "a@example.com"}, dataset_name="qa", source_run_id=uuid4())
    typed = ws.sdk.create_example({"email": "b@example.com"}, dataset_name="qa")
    ws.sdk.update_example(traced.id, inputs={"phone": "555"})
    assert (traced.inputs, typed.inputs) == ({"email": "[masked]"}, {"email": "b@example.com"})
    assert ws.sdk.read_example(traced.id).inputs == {"phone": "[masked]"}


def test_no_example_is_stored_if_masking_is_missing_or_skips_one(ws, monkeypatch):
    dataset = ws.sdk.create_dataset("qa")
    example = {"dataset_id": str(dataset.id), "inputs": {"email": "a@example.com"}, "source_run_id": str(uuid4())}
    post = partial(ws.http.post, "/examples", json=example, headers={"Connection": "close"})  # as a failure does
    monkeypatch.setitem(ws.db.providers, events.MASK_EXAMPLES, lambda conn, workspace_id, drafts: [])
    assert post().status_code == 500
    monkeypatch.delitem(ws.db.providers, events.MASK_EXAMPLES)
    assert post().status_code == 500
    assert list(ws.sdk.list_examples(dataset_id=dataset.id)) == []
