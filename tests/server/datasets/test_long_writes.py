"""Writes are planned before the write lock is taken, so other writes may come in between."""

import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from langsmith.utils import LangSmithError

from support.servers import wait_until
from support.team import Team
from tiebreak.server.datasets import events
from tiebreak.server.datasets.examples import planning


@pytest.fixture
def meanwhile(ws, monkeypatch):
    """Run a call once, after the next write has been planned and before it is stored."""

    def arrange(call):
        def interposed(work):
            monkeypatch.undo()
            call()
            return ws.db.write_giving_way(work)

        monkeypatch.setattr(ws.db, "write_giving_way", interposed)

    return arrange


def send(ws, lines, **form):
    form = {"name": "qa", "input_keys": "q", "id_key": "id"} | form
    return ws.http.post("/datasets/import", data=form, files={"file": ("a.csv", "\n".join(["id,q", *lines]))})


def questions(ws):
    return [each.inputs["q"] for each in ws.sdk.list_examples(dataset_name="qa")]


def test_an_edit_that_comes_in_between_is_not_lost(ws, meanwhile):
    example = ws.sdk.create_example(
        {"q": "old"}, reference_outputs={"a": "old"}, dataset_id=ws.sdk.create_dataset("qa").id
    )
    meanwhile(lambda: ws.sdk.update_example(example.id, inputs={"q": "new"}))
    ws.sdk.update_example(example.id, outputs={"a": "new"})
    meanwhile(lambda: ws.sdk.update_example(example.id, metadata={"by": "ann"}))
    ws.sdk.update_dataset_splits(dataset_name="qa", split_name="test", example_ids=[example.id])
    found = ws.sdk.read_example(example.id)
    assert (found.inputs, found.outputs) == ({"q": "new"}, {"a": "new"})
    assert found.metadata == {"by": "ann", "dataset_split": ["base", "test"]}


def test_an_erasure_or_a_schema_that_comes_in_between_holds(ws, meanwhile):
    dataset = ws.sdk.create_dataset("qa")
    example = ws.sdk.create_example({"q": "private"}, dataset_id=dataset.id)
    meanwhile(lambda: ws.sdk.delete_examples([example.id], hard_delete=True))
    with pytest.raises(LangSmithError, match="not found"):
        ws.sdk.update_example(example.id, outputs={"a": 1})
    schema = {"inputs_schema_definition": {"required": ["ticket"]}}
    meanwhile(lambda: ws.api.request("PATCH", f"/datasets/{dataset.id}", schema))
    assert "ticket" in send(ws, ["1,a"]).json()["detail"]
    assert questions(ws) == []


def test_an_import_joins_a_namesake_and_restores_a_row_that_changed_in_between(ws, meanwhile):
    meanwhile(lambda: send(ws, ["1,first"]))
    assert send(ws, ["2,second"]).json()["created"] is False
    meanwhile(lambda: send(ws, ["1,edited"]))
    assert send(ws, ["1,first", "3,third"]).json()["modified"] == 1
    assert questions(ws) == ["first", "second", "third"]


def test_a_write_to_other_examples_does_not_cost_the_plan(ws, meanwhile):
    send(ws, ["1,first"])
    planned, conform = [], planning.conform_examples
    meanwhile(lambda: send(ws, ["2,second"]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planning, "conform_examples", lambda *given: (planned.append(len(given[2])), conform(*given)))
        send(ws, ["3,third", "4,fourth"])
    assert (planned, questions(ws)) == ([2, 1], ["first", "second", "third", "fourth"])


@pytest.mark.slow
def test_a_rollback_goes_ahead_of_an_import_that_holds_the_lock(lite, tmp_path, monkeypatch):
    team = Team(lite, tmp_path)
    team.promote(team.winner())
    began, served = threading.Event(), []

    def linger(tx, event):
        served.append(team.holds())
        began.set()
        if len(served) == 1:
            wait_until(lambda: lite.db._write_lock.urgent_waiting)

    monkeypatch.setitem(lite.db.listeners, events.ExamplesWriting, [linger])
    with ThreadPoolExecutor() as pool:
        importing = pool.submit(send, lite, [f"{uuid4()},{n}" for n in range(5000)])
        assert began.wait(20)
        team.rollback()
    assert served[0] != team.live
    assert served[1:] == [team.live]
    assert importing.result().json()["added"] == lite.sdk.read_dataset(dataset_name="qa").example_count == 5000
    assert len(list(lite.sdk.list_dataset_versions(dataset_name="qa"))) == 1
