from uuid import uuid4

import httpx2
import pytest
from langsmith.utils import LangSmithError, LangSmithNotFoundError

from tiebreak.server import clock

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

BYTES = bytes(range(256)) + b"\r\n--"


def files(example):
    return {name: (file["mime_type"], file["reader"].read()) for name, file in example.attachments.items()}


def traced(ws, **fields):
    run_id, now = uuid4(), clock.now()
    order = f"{now:%Y%m%dT%H%M%S%fZ}{run_id}"
    ws.sdk.create_run("answer", run_type="llm", id=run_id, trace_id=run_id, dotted_order=order, end_time=now, **fields)
    ws.sdk.flush()
    return run_id


def test_attachments_are_versioned_kept_renamed_and_dropped(ws):
    ws.sdk.create_dataset("qa")
    sent = {"scan.v1": ("image/png", BYTES), "note": ("text/plain", b"hi"), "old": ("text/plain", b"x")}
    first = ws.sdk.create_example({"q": 1}, dataset_name="qa", attachments=sent)
    ws.sdk.update_example(first.id, inputs={"q": 2})
    assert files(first) == files(ws.sdk.read_example(first.id)) == sent

    operations = {"retain": ["note"], "rename": {"scan.v1": "scan"}}
    for _ in range(2):  # as when the SDK retries
        ws.sdk.update_example(first.id, attachments={"note": ("text/plain", b"new")}, attachments_operations=operations)
    [listed] = ws.sdk.list_examples(dataset_name="qa", include_attachments=True)
    assert files(listed) == {"scan": ("image/png", BYTES), "note": ("text/plain", b"new")}
    assert files(ws.sdk.read_example(first.id, as_of=first.modified_at)) == sent
    assert not next(ws.sdk.list_examples(dataset_name="qa")).attachments
    with pytest.raises(LangSmithError, match="no attachment named"):
        ws.sdk.update_example(first.id, attachments_operations={"retain": ["old"]})


def test_a_link_needs_its_signature_and_a_page_is_never_rendered(lite):
    lite.sdk.create_dataset("qa")
    example = lite.sdk.create_example({}, dataset_name="qa", attachments={"page": ("text/html", b"<script></script>")})
    url = example.attachments["page"]["presigned_url"]
    assert "sandbox" in httpx2.get(url).headers["content-security-policy"]
    assert httpx2.get(url.replace("/1/", "/2/")).status_code == 403


def test_a_hard_delete_blanks_every_version_and_keeps_the_id(ws):
    dataset = ws.sdk.create_dataset("qa")
    private = {"metadata": {"user": "ann"}, "attachments": {"id": ("image/png", BYTES)}}
    example = ws.sdk.create_example({"name": "Ann"}, dataset_id=dataset.id, reference_outputs={"a": 1}, **private)

    def as_it_was(**query):
        return list(ws.sdk.list_examples(dataset_id=dataset.id, as_of=example.modified_at, **query))

    assert len(as_it_was(metadata={"user": "ann"})) == 1
    ws.sdk.delete_examples([example.id], hard_delete=True)
    with pytest.raises(LangSmithNotFoundError):
        ws.sdk.read_example(example.id)
    [blank] = as_it_was(include_attachments=True)
    assert (blank.id, blank.inputs, blank.outputs, blank.attachments) == (example.id, {}, None, {})
    assert as_it_was(metadata={"user": "ann"}) == []
    assert httpx2.get(example.attachments["id"]["presigned_url"]).status_code == 404


def test_an_example_copies_what_it_asks_of_its_run(ws):
    ws.sdk.create_dataset("qa")
    attached = {"scan": ("image/png", BYTES), "other": ("text/plain", b"x")}
    run_id = traced(ws, inputs={"q": "left\x00right"}, outputs={"a": "wrong"}, attachments=attached)
    source = {"dataset_name": "qa", "source_run_id": run_id, "use_source_run_io": True}

    copied = ws.sdk.create_example(**source, use_source_run_attachments=["scan"])
    assert (copied.inputs, copied.outputs, copied.source_run_id) == ({"q": "left\x00right"}, {"a": "wrong"}, run_id)
    assert files(copied) == {"scan": attached["scan"]}
    assert ws.sdk.create_example(**source, reference_outputs={"a": "right"}).outputs == {"a": "right"}
    assert ws.sdk.create_example_from_run(ws.sdk.read_run(run_id), dataset_name="qa").inputs == copied.inputs
    with pytest.raises(LangSmithError, match="there is no run"):
        ws.sdk.create_example(**source | {"source_run_id": uuid4()})


def test_tools_come_from_the_runs_invocation_parameters(lite):
    step = {"path": ["inputs", "tools"], "transformation_type": "extract_tools_from_run"}
    lite.sdk.create_dataset("qa", transformations=[step])
    run_id = traced(lite, inputs={"q": 1}, extra={"invocation_params": {"tools": [{"name": "look"}]}})
    example = lite.sdk.create_example(dataset_name="qa", source_run_id=run_id, use_source_run_io=True)
    assert example.inputs == {"q": 1, "tools": [{"type": "function", "function": {"name": "look"}}]}


def test_a_dataset_counts_its_experiments(ws):
    dataset, _ = ws.sdk.create_dataset("qa"), ws.sdk.create_dataset("unused")
    experiment = ws.sdk.create_project("fix/tone", reference_dataset_id=dataset.id)
    read = ws.sdk.read_dataset(dataset_id=dataset.id)
    assert (read.session_count, read.last_session_start_time) == (1, experiment.start_time)
    for order in ("asc", "desc"):
        listed = ws.api.get("/v2/datasets", sort_by="last_session_start_time", sort_order=order)["items"]
        assert [each["name"] for each in listed] == ["qa", "unused"]
