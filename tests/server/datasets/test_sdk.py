import asyncio
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import langsmith
import pytest
from langsmith.schemas import DataType, ExampleCreate, ExampleUpdate, ExampleUpsertWithAttachments
from langsmith.utils import LangSmithConflictError, LangSmithError, LangSmithNotFoundError

from support.servers import Workspace

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Function .* is in beta")


def listed(ws, **query):
    return list(ws.sdk.list_examples(dataset_name="qa", **query))


def version_count(ws):
    return len(list(ws.sdk.list_dataset_versions(dataset_name="qa")))


def test_datasets_are_created_found_renamed_and_deleted(ws):
    first = ws.sdk.create_dataset("billing/eu 50%", description="Refunds", metadata={"team": {"name": "pay"}})
    chat = ws.sdk.create_dataset("Chats", data_type=DataType.chat)
    with pytest.raises(LangSmithConflictError):
        ws.sdk.create_dataset("Chats")

    def found(**query):
        return [each.id for each in ws.sdk.list_datasets(**query)]

    assert (
        ws.sdk.read_dataset(dataset_name="billing/eu 50%").metadata["runtime"]["sdk_version"] == langsmith.__version__
    )
    assert found() == [chat.id, first.id]
    assert found(dataset_name_contains="50%") == found(metadata={"team": {"name": "pay"}}) == [first.id]
    assert found(dataset_name_contains="chat") == found(data_type="chat") == found(dataset_ids=[chat.id]) == [chat.id]
    renamed = ws.api.request("PATCH", f"/datasets/{first.id}", {"name": "eu", "description": None})
    assert (renamed["name"], ws.sdk.read_dataset(dataset_id=first.id).description) == ("eu", "Refunds")
    assert ws.http.patch(f"/datasets/{first.id}", json={"name": "Chats"}).status_code == 409

    example = ws.sdk.create_example({"q": 1}, dataset_name="eu")
    ws.sdk.delete_dataset(dataset_name="eu")
    assert not ws.sdk.has_dataset(dataset_id=first.id)
    with pytest.raises(LangSmithNotFoundError):
        ws.sdk.read_example(example.id)
    assert [each["action"] for each in ws.api.get("/audit")][:2] == ["dataset.delete", "dataset.rename"]


def test_values_come_back_as_they_went_in(ws):
    dataset = ws.sdk.create_dataset("qa")
    inputs = {"z": "left\x00right", "serial": 70000000000000000001, "zip": "00731", "a": [1.0, True, None]}
    assert list(ws.sdk.create_example(inputs, dataset_id=dataset.id).inputs.items()) == list(inputs.items())
    raw = b'{"k\\udc00":"cut \\ud83d","serial":70000000000000000002}'
    body = b'{"dataset_id":"%s","inputs":%s,"metadata":%s}' % (str(dataset.id).encode(), raw, raw)
    assert raw in ws.http.post("/examples", content=body).content
    for path in (f"/examples?dataset={dataset.id}", f"/datasets/{dataset.id}/jsonl"):
        assert raw in ws.http.get(path).content
    exported = ws.http.get(f"/datasets/{dataset.id}/csv").text
    assert "70000000000000000001" in exported and "70000000000000000002" in exported
    assert len(listed(ws, filter='search("right")')) == 1


def test_an_update_keeps_what_it_does_not_name(ws):
    ws.sdk.create_dataset("qa")
    example = ws.sdk.create_example(
        {"q": 1}, dataset_name="qa", reference_outputs={"a": 1}, metadata={"m": 1}, split="x"
    )
    ws.sdk.update_example(example.id, outputs={"a": 2})
    ws.sdk.update_examples(dataset_name="qa", updates=[{"id": example.id, "metadata": {"n": 2}}])
    [now] = listed(ws)
    assert (now.inputs, now.outputs, now.metadata) == ({"q": 1}, {"a": 2}, {"n": 2, "dataset_split": ["x"]})
    assert now.created_at == example.created_at

    ws.sdk.update_example(example.id, inputs=now.inputs, outputs=now.outputs, metadata=now.metadata)
    assert version_count(ws) == 3, "an update that changes nothing made a version"
    ws.sdk.update_example(example.id, metadata=now.metadata, split=["y", "z"])
    assert ws.sdk.list_dataset_splits(dataset_name="qa") == ["y", "z"]
    assert ws.sdk.list_dataset_splits(dataset_name="qa", as_of=example.modified_at) == ["x"]


def test_a_repeated_upload_is_harmless_and_a_clash_stores_nothing(ws):
    ws.sdk.create_dataset("qa")
    other = ws.sdk.create_dataset("other")
    rows = [{"id": uuid4(), "inputs": {"n": n}} for n in range(2)]
    first = ws.sdk.create_examples(dataset_name="qa", examples=rows)
    assert ws.sdk.create_examples(dataset_name="qa", examples=rows) == first
    with pytest.raises(LangSmithConflictError, match="already exists"):
        ws.sdk.create_examples(dataset_name="qa", examples=[{"inputs": {}}, rows[0] | {"inputs": {"n": 9}}])
    with pytest.raises(LangSmithConflictError, match="another dataset"):
        ws.sdk.update_example(rows[0]["id"], inputs={}, dataset_id=other.id)
    with pytest.raises(LangSmithError, match="sent twice"):
        ws.sdk.create_examples(dataset_name="qa", examples=[rows[0], rows[0]])
    with pytest.raises(LangSmithNotFoundError):
        ws.sdk.delete_examples([rows[0]["id"], uuid4()])
    assert (len(listed(ws)), version_count(ws)) == (2, 1)


def test_the_older_ways_to_write_examples(lite):
    dataset, ids = lite.sdk.create_dataset("qa"), [uuid4(), uuid4()]
    lite.sdk.create_llm_example("Say hi", "hi", dataset_name="qa")
    lite.sdk.upload_examples_multipart(dataset_id=dataset.id, uploads=[ExampleCreate(id=ids[0], inputs={"n": 0})])
    lite.sdk.update_examples_multipart(dataset_id=dataset.id, updates=[ExampleUpdate(id=ids[0], outputs={"a": 0})])
    upserts = [ExampleUpsertWithAttachments(id=each, dataset_id=dataset.id, inputs={"n": 1}) for each in ids]
    assert lite.sdk.upsert_examples_multipart(upserts=upserts)["count"] == 2
    assert [(each.inputs, each.outputs) for each in listed(lite)] == [
        *[({"input": "Say hi"}, {"output": "hi"}), ({"n": 1}, {"a": 0}), ({"n": 1}, None)]
    ]


def test_the_json_routes_serve_a_client_that_knows_no_multipart(lite):
    sdk = langsmith.Client(api_url=lite.url, api_key=lite.key, info={"instance_flags": {}}, auto_batch_tracing=False)
    dataset = sdk.create_dataset("qa")
    one = sdk.create_example({"n": 0}, dataset_id=dataset.id, split="a")
    sdk.create_examples(dataset_id=dataset.id, inputs=[{"n": 1}], reference_outputs=[{"a": 1}])
    sdk.update_example(one.id, outputs={"a": 0})
    sdk.update_examples(example_ids=[one.id], metadata=[{"m": 1}])
    lite.api.request("PUT", f"/datasets/{dataset.id}/splits", {"split_name": "b", "examples": [one.id]})
    assert [(each.outputs, each.metadata) for each in listed(lite)] == [
        ({"a": 0}, {"m": 1, "dataset_split": ["a", "b"]}),
        ({"a": 1}, {"dataset_split": ["base"]}),
    ]


def test_the_async_client_and_the_generated_resources(ws):
    async def scenario():
        async with langsmith.AsyncClient(api_url=ws.url, api_key=ws.key) as sdk:
            dataset, *others = [await sdk.create_dataset(name) for name in ("qa", "b", "c")]
            made = [await sdk.create_example({"n": n}, {"a": n}, dataset_name="qa", metadata={"m": n}) for n in (0, 1)]
            ids, dataset_id = [str(each.id) for each in made], str(dataset.id)
            changes = [
                {"key": "dataset_split", "operation": "ARRAY_ADD", "values": ["hard"]},
                {"key": "dataset_split", "operation": "ARRAY_REMOVE", "values": ["base"]},
                {"key": "owner", "operation": "SET", "value": {"team": 1}},
            ]
            examples = sdk.datasets.examples
            reply = await examples.update_metadata(dataset_id, example_ids=[ids[0], str(uuid4())], operations=changes)
            assert [each.status for each in reply.statuses] == ["UPDATED", "NOT_FOUND"]
            assert (await sdk.read_example(ids[0])).metadata == {
                "m": 0,
                "owner": {"team": 1},
                "dataset_split": ["hard"],
            }
            for _ in range(2):
                await examples.delete(ids[1], dataset_id=dataset_id)
            assert [each.inputs async for each in sdk.list_examples(dataset_name="qa")] == [{"n": 0}]

            by_name = sdk.datasets.list_v2(page_size=2, sort_by="name", sort_order="asc")
            assert [(each.name, each.example_count) async for each in by_name] == [("b", 0), ("c", 0), ("qa", 1)]
            await sdk.delete_dataset(others[0].id)
            assert [each.name async for each in sdk.list_datasets()] == ["c", "qa"]

    asyncio.run(scenario())


def test_paging_returns_each_example_once_in_order(ws):
    ws.sdk.create_dataset("qa")
    rows = [{"id": uuid4(), "inputs": {"n": n}, "split": "odd" if n % 2 else None} for n in range(820)]
    ws.sdk.create_examples(dataset_name="qa", examples=rows)
    assert [each.inputs["n"] for each in listed(ws)] == list(range(820))
    ws.sdk.delete_examples([rows[1]["id"]])
    assert [each.inputs["n"] for each in listed(ws, offset=700, limit=3)] == [701, 702, 703]
    assert [each.inputs["n"] for each in listed(ws, splits=["odd"])] == list(range(3, 820, 2))
    [only_outputs] = listed(ws, limit=1, select=["outputs"], exclude_default_fields=True)
    assert (only_outputs.id, only_outputs.inputs) == (rows[0]["id"], None)


def test_writers_at_once_each_get_a_version_of_their_own(ws):
    dataset = ws.sdk.create_dataset("qa")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: ws.api.post("/examples", {"dataset_id": dataset.id, "inputs": {"n": n}}), range(24)))
    versions = list(ws.sdk.list_dataset_versions(dataset_id=dataset.id))
    assert [len(listed(ws, as_of=version.as_of)) for version in versions] == list(range(24, 0, -1))
    assert ws.sdk.read_dataset(dataset_id=dataset.id).example_count == 24


def test_another_workspace_sees_nothing_and_a_viewer_changes_nothing(ws):
    dataset = ws.sdk.create_dataset("qa")
    example = ws.sdk.create_example({"q": 1}, dataset_id=dataset.id)
    stranger, viewer, base = Workspace(ws.server), ws.as_role("viewer"), f"/datasets/{dataset.id}"
    for path in (base, f"{base}/versions", f"{base}/csv", f"/examples/{example.id}", f"/examples?dataset={dataset.id}"):
        assert (stranger.http.get(path).status_code, viewer.http.get(path).status_code) == (404, 200)
    assert stranger.api.get("/examples", id=str(example.id)) == stranger.api.get("/datasets") == []
    for method, path, body in (
        ("DELETE", base, None),
        ("PUT", f"{base}/tags", {"tag": "x", "as_of": "latest"}),
        ("POST", "/examples", {"dataset_id": str(dataset.id), "inputs": {}}),
        ("PATCH", f"/examples/{example.id}", {"inputs": {}}),
        ("POST", "/platform/datasets/examples/delete", {"example_ids": [str(example.id)], "hard_delete": True}),
    ):
        assert [who.http.request(method, path, json=body).status_code for who in (stranger, viewer)] == [404, 403]


def test_the_sdk_learns_the_workspace_before_any_project_exists(lite):
    # Otherwise it would ask again for each example that it lists.
    assert f"/o/{lite.id}/datasets/" in lite.sdk.create_dataset("qa").url
    assert list(lite.sdk.list_projects(limit=1)) == []


def test_deleting_no_examples_is_no_error(ws):
    assert ws.http.delete("/examples").json() == {"count": 0, "example_ids": []}
