"""`tiebreak import langsmith` between two of our servers."""

import pytest
from langchain_core.prompts import ChatPromptTemplate

from support.servers import Workspace, empty_database, server_in_thread
from tiebreak.server import clock
from tiebreak.server.errors import Conflict
from tiebreak.server.prompts.events import TagMoving

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def other_server(tmp_path_factory):
    with empty_database("sqlite", tmp_path_factory.mktemp("source")) as url, server_in_thread(url) as server:
        yield server


@pytest.fixture
def source(other_server):
    workspace = Workspace(other_server)
    yield workspace
    workspace.close()


def copy(source, target, *options):
    return target.cli("import", "langsmith", source.url, *options, env={"TIEBREAK_SOURCE_KEY": source.key})


def examples(ws, **query):
    return [
        (
            each.id,
            each.inputs,
            each.outputs,
            each.metadata,
            {k: v["reader"].read() for k, v in each.attachments.items()},
        )
        for each in ws.sdk.list_examples(dataset_name="qa", include_attachments=True, **query)
    ]


def push(ws, text, *tags):
    ws.sdk.push_prompt("greeter", object=ChatPromptTemplate([("system", text)]), commit_tags=list(tags) or None)


def text_at(ws, ref):
    return ws.sdk.pull_prompt(f"greeter:{ref}").messages[0].prompt.template


def test_datasets_arrive_whole_and_a_rerun_brings_only_what_changed(source, lite):
    dataset = source.sdk.create_dataset("qa", description="Questions", inputs_schema={"required": ["n"]})
    rows = [{"inputs": {"n": n}, "reference_outputs": {"a": n}, "split": "hard" if n % 2 else None} for n in range(130)]
    rows[0]["attachments"] = {"scan": ("image/png", b"\x89PNG")}
    ids = source.sdk.create_examples(dataset_name="qa", examples=rows)["example_ids"]
    source.sdk.update_dataset_tag(dataset_name="qa", as_of=clock.now(), tag="v1")
    source.sdk.delete_example(ids[1])

    result = copy(source, lite)
    assert (result.returncode, result.stdout) == (0, "dataset qa: 130 examples, 1 tag, 1 deletion\n"), result.stderr
    assert examples(lite) == examples(source)
    assert examples(lite, as_of="v1") == examples(source, as_of="v1")
    assert examples(lite)[0][-1] == {"scan": b"\x89PNG"}
    here = lite.sdk.read_dataset(dataset_id=dataset.id)
    assert (here.description, here.inputs_schema) == ("Questions", {"required": ["n"]})

    lite.sdk.update_example(ids[2], outputs={"a": "edited here"})
    lite.sdk.delete_example(ids[3])
    source.sdk.update_example(ids[4], outputs={"a": "edited there"})
    assert copy(source, lite).stdout == "dataset qa: 1 example\n"
    assert [each[2]["a"] for each in examples(lite)[:3]] == [0, "edited here", "edited there"]
    assert copy(source, lite).stdout == "dataset qa: up to date\n"


def test_prompts_arrive_with_their_history_and_a_rerun_undoes_no_move(source, lite):
    for step in (("one", "prod"), ("two",), ("one", "trial")):
        push(source, *step)
    assert copy(source, lite).stdout == "prompt greeter: 3 commits, 2 tags\n"
    histories = [[each.commit_hash for each in ws.sdk.list_prompt_commits("greeter")] for ws in (source, lite)]
    assert histories[0] == histories[1]

    lite.api.post("/repos/-/greeter/tags", {"tag_name": "prod", "commit_hash": histories[1][1]})
    push(source, "three", "trial")
    result = copy(source, lite)
    assert result.returncode == 1 and "'prod' was last changed here" in result.stdout
    assert (text_at(lite, "prod"), text_at(lite, "trial")) == ("two", "three")


def test_a_guarded_tag_is_not_moved_and_a_namesake_is_not_touched(source, lite, monkeypatch):
    def guard(tx, event):
        raise Conflict("It moves only on evidence.")

    push(source, "one", "prod")
    copy(source, lite)
    push(source, "two", "prod")
    for ws in (source, lite):
        ws.sdk.create_example({"from": ws.url}, dataset_id=ws.sdk.create_dataset("qa").id)
    monkeypatch.setitem(lite.db.listeners, TagMoving, [guard])
    result = copy(source, lite)
    assert result.returncode == 1
    assert "It moves only on evidence" in result.stdout and "Another dataset here has this name" in result.stdout
    assert (text_at(lite, "prod"), text_at(lite, "latest")) == ("one", "two")
    assert [each[1] for each in examples(lite)] == [{"from": lite.url}]


def test_a_wrong_source_gets_one_message(source, lite, closed_url):
    older_names = {"LANGSMITH_ENDPOINT": "", "LANGCHAIN_ENDPOINT": lite.url}
    for result, message in (
        (lite.cli("import", "langsmith", source.url, env=older_names), "Set TIEBREAK_SOURCE_KEY"),
        (lite.cli("import", "langsmith", source.url), "Set TIEBREAK_SOURCE_KEY"),  # LANGSMITH_API_KEY is lite's own
        (lite.cli("import", "langsmith", source.url, "--key", "wrong"), "The source answered 401"),
        (lite.cli("import", "langsmith", closed_url, "--key", "any"), "cannot be reached"),
        (copy(source, lite, "--dataset", "absent"), "no dataset named 'absent'"),
    ):
        assert result.returncode == 2 and message in result.stderr and "Traceback" not in result.stderr
