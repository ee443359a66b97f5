from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from langsmith.utils import LangSmithError, LangSmithNotFoundError

from tiebreak.server import clock
from tiebreak.server.datasets.examples.reading import examples_at, revisions_at
from tiebreak.server.datasets.versions import resolve_dataset
from tiebreak.server.errors import Conflict, NotFound


def fill(ws, name="qa", count=3):
    dataset = ws.sdk.create_dataset(name)
    rows = [{"id": uuid4(), "inputs": {"n": n}, "reference_outputs": {"answer": n}} for n in range(count)]
    ws.sdk.create_examples(dataset_id=dataset.id, examples=rows)
    return dataset.id, [row["id"] for row in rows]


def answers(ws, **query):
    return [example.outputs["answer"] for example in ws.sdk.list_examples(dataset_name="qa", **query)]


def pin(ws, ref):
    with ws.db.read() as conn:
        return resolve_dataset(conn, ws.id, ref)


def test_a_tagged_version_outlives_edits_and_deletions(ws):
    dataset_id, ids = fill(ws)
    ws.sdk.update_dataset_tag(dataset_id=dataset_id, as_of=clock.now(), tag="v1")
    ws.sdk.update_example(ids[0], outputs={"answer": "changed"})
    ws.sdk.delete_example(ids[1])
    added = ws.sdk.create_example({"n": 3}, reference_outputs={"answer": 3}, dataset_id=dataset_id)

    assert answers(ws, as_of="v1") == [0, 1, 2]
    assert answers(ws) == answers(ws, as_of="latest") == ["changed", 2, 3]
    diff = ws.sdk.diff_dataset_versions(dataset_name="qa", from_version="v1", to_version="latest")
    assert (diff.examples_modified, diff.examples_removed, diff.examples_added) == ([ids[0]], [ids[1]], [added.id])
    versions = list(ws.sdk.list_dataset_versions(dataset_name="qa"))
    assert [version.tags for version in versions] == [["latest"], [], [], ["v1"]]
    assert list(ws.sdk.list_dataset_versions(dataset_name="qa", search="V1")) == versions[-1:]
    assert ws.sdk.read_dataset_version(dataset_name="qa", tag="v1") == versions[-1]
    assert ws.sdk.read_example(ids[1], as_of=versions[-1].as_of).outputs == {"answer": 1}
    assert [each.id for each in ws.sdk.list_examples(example_ids=ids, as_of="v1")] == ids


def test_an_examples_modified_time_is_its_version_and_as_of_includes_it(ws):
    _, ids = fill(ws)
    ws.sdk.update_example(ids[0], outputs={"answer": "changed"})
    modified_at = ws.sdk.read_example(ids[0]).modified_at
    assert ws.sdk.read_dataset_version(dataset_name="qa", as_of=clock.now()).as_of == modified_at
    assert answers(ws, as_of=modified_at) == ["changed", 1, 2]
    assert answers(ws, as_of=modified_at - timedelta(microseconds=1)) == [0, 1, 2]
    assert modified_at.microsecond % 1000 == 0, "a JavaScript Date could not name this version"


def test_a_tag_dated_before_the_first_version_pins_the_first_and_a_future_one_stays_put(ws):
    _, ids = fill(ws)
    ws.sdk.delete_example(ids[0])
    long_ago = datetime(2024, 1, 1, tzinfo=UTC)
    ws.sdk.update_dataset_tag(dataset_name="qa", as_of=long_ago, tag="early")
    ws.sdk.update_dataset_tag(dataset_name="qa", as_of=datetime.max.replace(tzinfo=UTC), tag="late")
    ws.sdk.delete_example(ids[1])
    assert answers(ws, as_of="early") == [0, 1, 2]
    assert answers(ws, as_of="late") == [1, 2]
    assert answers(ws, as_of=long_ago) == []


def test_versions_increase_when_the_clock_goes_back(lite, monkeypatch):
    _, ids = fill(lite)
    yesterday = clock.now() - timedelta(days=1)
    monkeypatch.setattr(clock, "now", lambda: yesterday)
    lite.sdk.update_example(ids[0], outputs={"answer": "a"})
    lite.sdk.update_example(ids[0], outputs={"answer": "b"})
    versions = list(lite.sdk.list_dataset_versions(dataset_name="qa"))
    assert [answers(lite, as_of=version.as_of)[0] for version in versions] == ["b", "a", 0]


def test_unknown_and_reserved_tags_are_refused(ws):
    fill(ws)
    ws.sdk.update_dataset_tag(dataset_name="qa", as_of=clock.now(), tag="prod")
    with pytest.raises(LangSmithNotFoundError, match=r"no tag.*prdo.*Did you mean.*prod"):
        answers(ws, as_of="prdo")
    for tag in ("latest", clock.now().isoformat()):
        with pytest.raises(LangSmithError, match="already names a version"):
            ws.sdk.update_dataset_tag(dataset_name="qa", as_of=clock.now(), tag=tag)


def test_references_resolve_whatever_the_name_holds(ws):
    dataset_id, ids = fill(ws, "billing/eu: 50%")
    ws.sdk.update_dataset_tag(dataset_id=dataset_id, as_of=clock.now(), tag="git:branch:main")
    first = pin(ws, "billing/eu: 50%")
    ws.sdk.delete_example(ids[0])

    assert pin(ws, "billing/eu: 50%:git:branch:main") == pin(ws, f"{dataset_id}:git:branch:main") == first
    assert pin(ws, f"billing/eu: 50%:{first.as_of.isoformat()}") == first
    assert pin(ws, str(dataset_id)).as_of > first.as_of
    with pytest.raises(NotFound, match="Did you mean 'billing/eu: 50%'"):
        pin(ws, "biling/eu: 50%")
    with pytest.raises(NotFound, match="no tag 'v9'"):
        pin(ws, "billing/eu: 50%:v9")


def test_a_new_dataset_cannot_take_over_a_reference_to_a_tag(ws):
    fill(ws)
    ws.sdk.update_dataset_tag(dataset_name="qa", as_of=clock.now(), tag="v1")
    fill(ws, "qa:v1")
    with pytest.raises(Conflict, match="could mean"):
        pin(ws, "qa:v1")


def test_revisions_tell_an_edit_from_a_change_of_splits(ws):
    dataset_id, ids = fill(ws, count=4)
    first = pin(ws, "qa")
    ws.sdk.update_example(ids[0], metadata={"note": "x"})
    ws.sdk.update_example(ids[1], attachments={"scan": ("image/png", b"\x89")})
    ws.sdk.update_dataset_splits(dataset_id=dataset_id, split_name="critical", example_ids=[ids[2]])
    latest = pin(ws, "qa")
    with ws.db.read() as conn:
        old, new = revisions_at(conn, dataset_id, first.as_of), revisions_at(conn, dataset_id, latest.as_of)
        some = examples_at(conn, dataset_id, latest.as_of, [ids[2], uuid4(), ids[0]])
    assert [a.digest == b.digest for a, b in zip(old, new, strict=True)] == [False, False, True, True]
    assert [each.splits for each in new] == [("base",), ("base",), ("base", "critical"), ("base",)]
    assert [(each.inputs, each.metadata) for each in some] == [({"n": 0}, {"note": "x"}), ({"n": 2}, {})]
