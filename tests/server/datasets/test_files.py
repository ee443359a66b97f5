import csv
import io
import json
from uuid import UUID, uuid5

import pytest
from langsmith.utils import LangSmithConflictError, LangSmithError


def send(ws, content, filename="data.csv", name="qa", **form):
    return ws.http.post("/datasets/import", data={"name": name} | form, files={"file": (filename, content)})


def contents(ws, name="qa"):
    return [(each.inputs, each.outputs, each.metadata) for each in ws.sdk.list_examples(dataset_name=name)]


def counts(reply):
    return [reply.raise_for_status().json()[key] for key in ("added", "modified", "unchanged")]


def test_text_that_looks_like_a_number_stays_text_by_sdk_and_by_csv_through_edits_and_exports(ws):
    values = {"pin": "480912", "zip": "00731", "flag": "true"}
    dataset = ws.sdk.upload_csv(("codes.csv", io.BytesIO(b"pin,zip,flag\n480912,00731,true\n")), list(values), [])
    added = ws.sdk.create_example(values, dataset_id=dataset.id)
    ws.sdk.update_example(added.id, metadata={"edited": "1"})
    assert (dataset.name, dataset.example_count) == ("codes.csv", 1)
    assert [inputs for inputs, _, _ in contents(ws, "codes.csv")] == [values, values]
    for format in ("csv", "jsonl"):
        exported = ws.http.get(f"/datasets/{dataset.id}/{format}").content
        assert counts(send(ws, exported, f"a.{format}", name=format)) == [2, 0, 0]
        assert contents(ws, format) == contents(ws, "codes.csv")
        assert counts(send(ws, exported, f"a.{format}", name=format)) == [0, 0, 2]
        assert counts(send(ws, exported, f"a.{format}", name="codes.csv")) == [0, 0, 2]


def test_a_row_with_too_many_cells_imports_nothing(ws):
    good = b'q,want\nhi,{"n":1}\n'
    with pytest.raises(LangSmithError, match=r"422.*Line 3 has too many cells.*double quotes"):
        ws.sdk.upload_csv(("a.csv", io.BytesIO(good + b'yo,{"n":1,"m":2}\n')), ["q"], ["want"], name="qa")
    assert not ws.sdk.has_dataset(dataset_name="qa")
    ws.sdk.upload_csv(("a.csv", io.BytesIO(good)), ["q"], ["want"], name="qa", description="From a file")
    assert contents(ws) == [({"q": "hi"}, {"want": '{"n":1}'}, {"dataset_split": ["base"]})]
    with pytest.raises(LangSmithConflictError):
        ws.sdk.upload_csv(("a.csv", io.BytesIO(good)), ["q"], ["want"], name="qa")


def test_a_row_that_breaks_the_schema_or_repeats_an_id_is_named_and_nothing_is_kept(ws):
    ws.sdk.create_dataset("qa", inputs_schema={"properties": {"n": {"type": "integer"}}})
    reply = send(ws, 'n\n1\n"""two"""\n', input_keys="n", json_keys="n")
    assert reply.status_code == 422
    assert reply.json()["detail"].startswith("Line 3: inputs.n does not match")
    assert contents(ws) == []
    reply = send(ws, "id,n\na,1\nb,2\na,3\n", name="new", input_keys="n", id_key="id")
    assert reply.json()["detail"] == "Line 4: its ID repeats that of line 2."
    assert not ws.sdk.has_dataset(dataset_name="new")


def test_importing_an_id_again_updates_it_and_keeps_what_the_file_does_not_cover(ws):
    columns = {"input_keys": "q", "output_keys": "a", "id_key": "key", "metadata_keys": "lang"}
    assert counts(send(ws, "key,q,a,lang,set\nT1,x,1,en,critical\nT2,y,2,fr,\n", **columns, split_key="set")) == [
        2,
        0,
        0,
    ]
    first = next(ws.sdk.list_examples(dataset_name="qa"))
    ws.sdk.update_example(first.id, metadata=first.metadata | {"note": "kept"})
    assert counts(send(ws, "key,q,a,lang\nT3,z,3,\nT2,y,2,fr\nT1,x,9,\n", **columns)) == [1, 1, 1]
    assert contents(ws) == [
        ({"q": "x"}, {"a": "9"}, {"key": "T1", "note": "kept", "dataset_split": ["critical"]}),
        ({"q": "y"}, {"a": "2"}, {"key": "T2", "lang": "fr", "dataset_split": ["base"]}),
        ({"q": "z"}, {"a": "3"}, {"key": "T3", "dataset_split": ["base"]}),
    ]


def test_rows_get_the_ids_that_released_stores_hold(lite):
    rows = "".join(f"T{number},x\n" for number in range(20))
    dataset_id = UUID(send(lite, f"key,q\n{rows}", input_keys="q", id_key="key").json()["dataset_id"])
    ids = [example.id for example in lite.sdk.list_examples(dataset_id=dataset_id)]
    assert ids == [uuid5(dataset_id, f"id/'T{number}'") for number in range(20)]


def test_importing_a_file_without_ids_again_adds_only_its_new_rows(lite):
    assert counts(send(lite, "q\na\na\nb\n", input_keys="q")) == [3, 0, 0]
    lite.sdk.update_example(next(lite.sdk.list_examples(dataset_name="qa")).id, inputs={"q": "edited"})
    assert counts(send(lite, "q\nc\na\na\nb\n", input_keys="q")) == [1, 0, 3]
    assert [inputs["q"] for inputs, _, _ in contents(lite)] == ["edited", "a", "b", "c"]


def test_a_corrected_row_without_an_id_updates_the_example_that_has_its_inputs(ws):
    columns = {"input_keys": "q", "output_keys": "a", "split_key": "set"}
    send(ws, "q,a,set\nx,wrong,train\ny,1,train\ny,2,train\nz,3,train\n", **columns)
    corrected = "q,a,set\ny,9,train\nx,right,train\ny,1,train\nz,3,held-out\ny,7,train\n"
    assert counts(send(ws, corrected, **columns)) == [1, 3, 1]
    assert counts(send(ws, corrected, **columns)) == [0, 0, 5]
    assert [(inputs["q"], outputs["a"], *metadata["dataset_split"]) for inputs, outputs, metadata in contents(ws)] == [
        ("x", "right", "train"),
        ("y", "1", "train"),
        ("y", "9", "train"),
        ("z", "3", "held-out"),
        ("y", "7", "train"),
    ]

    ws.sdk.update_example(next(ws.sdk.list_examples(dataset_name="qa")).id, outputs={"a": "reviewed"})
    assert counts(send(ws, corrected, **columns)) == [0, 0, 5]
    assert counts(send(ws, "q,a,set\nz,3,train\n", **columns)) == [0, 1, 0]  # the correction is taken back


@pytest.mark.slow
def test_an_import_counts_copies_of_its_own_rows_and_of_other_examples(ws, tmp_path):
    assert send(ws, "q,a\nWhere is it?,1\nwhere  is IT?,2\nWhen?,3\n", input_keys="q").json()["copies"] == 1
    (file := tmp_path / "more.csv").write_text("q\nWHEN?\nHow?\n")
    said = ws.cli("dataset", "import", "qa", file, "--input", "q").stdout
    assert said.startswith("Imported into qa: 2 added, 0 updated, 0 unchanged. Found 1 copy of")
    assert send(ws, "q\nHow?\n", input_keys="q").json()["copies"] == 0  # it is that example, not a copy of it


@pytest.mark.slow
def test_the_command_says_what_a_second_file_with_the_same_ids_would_replace(lite, tmp_path):
    send(lite, "ID,q\n001,first\n002,second\n", input_keys="q", id_key="ID")
    (file := tmp_path / "b.csv").write_bytes('Cases,1 Dec\nID,q,n\n001,café,"[1]"\n002,second,[]\n'.encode("cp1252"))
    tried = lite.cli("dataset", "import", "qa", file, "--input", "q", "--id", "ID", "--metadata", "n", "--dry-run")
    assert tried.stdout == "Would import into qa: 0 added, 2 updated, 0 unchanged.\n"
    for remark in ("Row 2 is the header", "as cp1252", "--json n", 'of 1 example change. Line 3: {"q": "first"}'):
        assert remark in " ".join(tried.stderr.split())
    assert [(inputs["q"], metadata["ID"]) for inputs, _, metadata in contents(lite)] == [
        *[("first", "001"), ("second", "002")]
    ]


def test_a_blank_cell_exports_as_a_blank_cell_and_survives_a_spreadsheet(lite):
    first = send(lite, "q,context\nWhere?,\nWhen?,Today\n", input_keys=["q", "context"]).json()
    exported = lite.http.get(f"/datasets/{first['dataset_id']}/csv").content
    rows = list(csv.reader(io.StringIO(exported.decode("utf-8-sig"))))
    assert [row[1:3] for row in rows] == [["inputs.q", "inputs.context"], ["Where?", ""], ["When?", "Today"]]
    send(lite, exported, name="copy")
    assert contents(lite, "copy") == contents(lite)
    assert counts(send(lite, "\n".join(map(";".join, rows)))) == [0, 0, 2]


@pytest.mark.parametrize("strings_are_json", [False, True])
def test_an_export_from_langfuse_needs_no_options(lite, strings_are_json):
    items = [
        {"id": "c1", "input": {"q": "Where?"}, "expectedOutput": {"a": 7}, "metadata": {"lang": "en"}},
        {"id": "c2", "input": {"q": "When?"}, "expectedOutput": None, "metadata": None},
    ]
    write = json.dumps if strings_are_json else lambda value: value if isinstance(value, str) else json.dumps(value)
    rows = [items[0], *([write(value or "") for value in item.values()] for item in items)]
    csv.writer(table := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(rows)
    for filename, content in (("items.csv", table.getvalue()), ("items.json", json.dumps(items))):
        assert counts(send(lite, content, filename, name=filename)) == [2, 0, 0]
        assert contents(lite, filename) == [
            ({"q": "Where?"}, {"a": 7}, {"id": "c1", "lang": "en", "dataset_split": ["base"]}),
            ({"q": "When?"}, None, {"id": "c2", "dataset_split": ["base"]}),
        ]


def test_chats_export_for_fine_tuning(lite):
    dataset = lite.sdk.create_dataset("chats")
    said = [{"type": "system", "data": {"content": "Be brief."}}, {"type": "human", "data": {"content": "Hi"}}]
    lite.sdk.create_chat_example(said, {"type": "ai", "data": {"content": "Hello"}}, dataset_id=dataset.id)
    [line] = lite.sdk.read_dataset_openai_finetuning(dataset_name="chats")
    assert [(each["role"], each["content"]) for each in line["messages"]] == [
        *[("system", "Be brief."), ("user", "Hi"), ("assistant", "Hello")]
    ]
    other = lite.sdk.create_example({"n": 1}, dataset_id=dataset.id)
    with pytest.raises(LangSmithError, match=f"{other.id} is not a chat"):
        lite.sdk.read_dataset_openai_finetuning(dataset.id)


@pytest.mark.slow
def test_the_commands_import_tag_list_and_export(lite, tmp_path):
    name, file = "billing/eu 50%", tmp_path / "My file.csv"
    file.write_text("Ticket;Team;Set\n=1+1;billing;critical\nHi;other;\n")
    imported = lite.cli("dataset", "import", name, file, "--input", "ticket", "--output", "team", "--split", "set")
    assert imported.stdout == f"Created {name}: 2 added, 0 updated, 0 unchanged.\n", imported.stderr
    assert f"{name}:v1 is the version of" in lite.cli("dataset", "tag", name, "v1").stdout
    lite.sdk.create_example({"ticket": "later"}, dataset_name=name)
    assert lite.cli("dataset", "list").stdout.splitlines()[1].split()[2::3] == ["3", "v1"]
    assert [line.split()[-1] for line in lite.cli("dataset", "versions", name).stdout.splitlines()[1:]] == [
        "latest",
        "v1",
    ]

    exported = lite.cli("dataset", "export", f"{name}:v1").stdout
    assert [json.loads(line)["inputs"] for line in exported.splitlines()] == [{"ticket": "=1+1"}, {"ticket": "Hi"}]
    assert lite.cli("dataset", "import", "copy", "-", input=exported).returncode == 0
    assert contents(lite, "copy") == contents(lite, name)[:2]
    lite.cli("dataset", "export", name, "--split", "critical", "--to", tmp_path / "out.csv")
    [row] = (tmp_path / "out.csv").read_text().splitlines()[1:]
    assert row.endswith(",'=1+1,billing,critical")


@pytest.mark.slow
def test_a_mistaken_command_gets_one_message(lite, tmp_path):
    (file := tmp_path / "a.csv").write_text("question\nhi\n")
    for arguments, message in (
        (("import", "qa", tmp_path / "absent.csv"), "No such file"),
        (("import", "qa", file, "--input", "questoin"), "Did you mean 'question'"),
        (("export", "qa", "--to", tmp_path / "a.xlsx"), "as .csv or .jsonl"),
        (("export", "qa"), "no dataset named 'qa'"),
    ):
        result = lite.cli("dataset", *arguments)
        assert (result.returncode, result.stdout) == (2, "")
        assert message in result.stderr and "Traceback" not in result.stderr
