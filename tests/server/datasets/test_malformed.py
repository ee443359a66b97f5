"""Each field of each route, replaced in turn by each kind of wrong value, must get an answer below 500."""

import json
from uuid import uuid4

import pytest

NESTED = json.loads('{"a":' * 400 + "1" + "}" * 400)
WRONG = [None, True, -1, 10**30, "", "a\x00\ud83d", "x" * 5000, "0001-01-01T00:00:00+23:00", [], [None], [[]], NESTED]
WRONG += [{"dataset_split": 1}, {"$ref": 1, "$schema": [], "lc": 1}, {"messages": [{"role": "user", "content": [1]}]}]
WRONG_TEXT = [
    "",
    "\x00",
    "-1",
    "9" * 30,
    "{",
    "[]",
    "0001-01-01T00:00+23:00",
    "9999-12-31T23:59:59",
    "W10=",
    "é" * 3000,
]


@pytest.fixture
def made(ws):
    step = {"path": ["inputs", "messages"], "transformation_type": "convert_to_openai_message"}
    dataset = ws.sdk.create_dataset("qa", inputs_schema={"type": "object"}, transformations=[step])
    return str(dataset.id), str(ws.sdk.create_example({"q": 1}, dataset_id=dataset.id).id)


@pytest.mark.slow
def test_bodies(ws, made):
    dataset, example = made
    settings = ["name", "description", "data_type", "inputs_schema_definition", "transformations", "metadata", "extra"]
    fields = ["inputs", "outputs", "metadata", "split", "created_at", "source_run_id", "attachments_operations"]
    operation = {"key": "dataset_split", "operation": "set", "value": "a"}
    for method, path, body, names in (
        ("POST", "/datasets", lambda change: {"name": str(uuid4())} | change, [*settings, "id"]),
        ("POST", "/examples", {"dataset_id": dataset}.__or__, [*fields, "dataset_id", "use_source_run_io"]),
        ("PATCH", f"/examples/{example}", dict, [*fields, "use_source_run_attachments"]),
        ("PUT", f"/datasets/{dataset}/tags", {"tag": "t", "as_of": "latest"}.__or__, ["tag", "as_of"]),
        ("PUT", f"/datasets/{dataset}/splits", {"split_name": "s", "examples": [example]}.__or__, ["split_name"]),
        (
            "PATCH",
            f"/platform/datasets/{dataset}/examples/metadata",
            lambda change: {"example_ids": [example], "operations": [operation | change]},
            ["key", "operation", "value", "values"],
        ),
        ("PATCH", f"/datasets/{dataset}", dict, settings),
    ):
        for name in names:
            for value in WRONG:
                reply = ws.http.request(method, path, content=json.dumps(body({name: value})))
                assert reply.status_code < 500, (path, name, value)
    for path in ("/datasets?sort_by=name", f"/examples?dataset={dataset}&filter=x", f"/datasets/{dataset}/csv"):
        assert ws.http.get(path).status_code == 200


@pytest.mark.slow
def test_queries(ws, made):
    dataset, example = made
    base = f"/datasets/{dataset}"
    for path, fixed, names in (
        ("/examples", {"dataset": dataset}, ["as_of", "splits", "metadata", "filter", "offset", "limit", "id"]),
        (f"/examples/{example}", {}, ["as_of"]),
        ("/v2/datasets", {}, ["name", "name_contains", "metadata", "cursor", "page_size"]),
        ("/datasets/resolve", {}, ["ref"]),
        (f"{base}/versions", {}, ["search", "offset"]),
        (f"{base}/version", {}, ["as_of", "tag"]),
        (f"{base}/versions/diff", {"to_version": "latest"}, ["from_version"]),
        (f"{base}/csv", {}, ["as_of", "filter"]),
    ):
        for name in names:
            for value in WRONG_TEXT:
                assert ws.http.get(path, params=fixed | {name: value}).status_code < 500, (path, name, value)


def test_forms(lite):
    path, new = f"/platform/datasets/{lite.sdk.create_dataset('qa').id}/examples", uuid4()
    for name in ("", ".inputs", ".outputs", ".attachments_operations", ".other", "x"):
        for data in (b"", b"\xff", b"[]", b"7", b"[" * 5000):
            assert lite.http.post(path, files={f"{new}{name}": (None, data)}).status_code == 422, (name, data)
    assert lite.http.post(path, json={}).status_code == 400
    for name in ("name", "id", "input_keys", "json_keys", "split_key", "id_key", "encoding", "delimiter", "sheet"):
        for value in [*WRONG_TEXT, "hex", "idna", "q"]:
            form = {"input_keys": "q", name: value}
            assert lite.http.post("/datasets/import", data=form, files={"file": b"q\n1\n"}).status_code < 500, form


@pytest.mark.parametrize("depth", [490, 600, 940, 960, 980, 1500])
def test_deep_json_is_refused_or_can_be_read_back(lite, depth):
    dataset, deep = lite.sdk.create_dataset("qa").id, '{"a":' * depth + '"\\ud83d"' + "}" * depth
    replies = [
        lite.http.post("/datasets", content=f'{{"name": "deep", "metadata": {deep}}}'),
        lite.http.post("/examples", content=f'{{"dataset_id": "{dataset}", "inputs": {deep}, "metadata": {deep}}}'),
        lite.http.post("/datasets/import", data={"name": "qa", "input_keys": "a"}, files={"file": ("a.json", deep)}),
    ]
    assert {reply.status_code for reply in replies} == {200 if depth < 500 else 422}
    for path in ("/datasets", f"/examples?dataset={dataset}&filter=a", f"/datasets/{dataset}/csv"):
        assert lite.http.get(path).status_code == 200
    assert lite.http.get("/datasets", params={"metadata": deep}).status_code < 500
