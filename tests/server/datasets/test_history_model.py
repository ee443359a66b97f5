"""Random edits, against a model that copies the whole dataset for each version."""

from itertools import pairwise
from uuid import uuid4

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

SLOTS = 4

slots = st.lists(st.integers(0, SLOTS - 1), min_size=1, unique=True)
steps = st.one_of(
    st.tuples(st.sampled_from(["create", "update"]), slots, st.integers(0, 1)),
    st.tuples(st.sampled_from(["join", "leave"]), slots, st.sampled_from(["base", "hard"])),
    st.tuples(st.sampled_from(["delete", "purge"]), slots, st.none()),
    st.tuples(st.just("tag"), st.sampled_from(["a", "b"]), st.integers(0, 20)),
)


class Model:
    def __init__(self):
        self.versions, self.seen, self.tags = [], [], {}

    def apply(self, action, ids, argument):
        """Return whether the step is allowed. An example is (inputs, splits)."""
        old = self.versions[-1] if self.versions else {}
        new = dict(old)
        for key in ids:
            if action == "create" and new.setdefault(key, ({"n": argument}, {"base"})) != ({"n": argument}, {"base"}):
                return False
            if (action == "update" and key not in old) or (action in ("delete", "purge") and key not in self.seen):
                return False
            if action == "update":
                new[key] = ({"n": argument}, old[key][1])
            elif action in ("join", "leave") and key in old:
                splits = old[key][1] | {argument} if action == "join" else old[key][1] - {argument}
                new[key] = (old[key][0], splits or {"base"})
            elif action in ("delete", "purge"):
                new.pop(key, None)
        self.seen += [key for key in ids if key in new and key not in self.seen]
        if new != old:
            self.versions.append(new)
        if action == "purge":
            self.versions = [{k: ({}, v[1]) if k in ids else v for k, v in each.items()} for each in self.versions]
        return True


def send(ws, dataset, action, ids, argument):
    if action in ("create", "update"):
        rows = [{"id": key, "dataset_id": dataset, "inputs": {"n": argument}} for key in ids]
        return ws.http.request("POST" if action == "create" else "PATCH", "/examples/bulk", json=rows)
    if action in ("join", "leave"):
        change = {"split_name": argument, "examples": ids, "remove": action == "leave"}
        return ws.http.put(f"/datasets/{dataset}/splits", json=change)
    return ws.http.post(
        "/platform/datasets/examples/delete", json={"example_ids": ids, "hard_delete": action == "purge"}
    )


@pytest.mark.slow
@settings(max_examples=20)
@given(st.lists(steps, min_size=6, max_size=14))
def test_history_agrees_with_the_model(ws, script):
    dataset, model = ws.api.post("/datasets", {"name": str(uuid4())})["id"], Model()
    base, ids = f"/datasets/{dataset}", [str(uuid4()) for _ in range(SLOTS)]

    def times():
        return [each["as_of"] for each in reversed(ws.api.get(f"{base}/versions"))]

    def read(as_of, **query):
        found = ws.api.get("/examples", dataset=dataset, as_of=as_of, **query)
        return [(each["id"], (each["inputs"], set(each["metadata"]["dataset_split"]))) for each in found]

    def expected(version):
        return [(key, version[key]) for key in model.seen if key in version]

    for action, target, argument in [("create", [2, 0, 1], 0), *script]:
        if action == "tag":
            model.tags[target] = argument % len(model.versions)
            ws.api.request("PUT", f"{base}/tags", {"tag": target, "as_of": times()[model.tags[target]]})
        else:
            chosen = [ids[slot] for slot in target]
            assert send(ws, dataset, action, chosen, argument).is_success == model.apply(action, chosen, argument)

    history = list(zip(times(), model.versions, strict=True))
    assert ws.api.get(base)["example_count"] == len(model.versions[-1])
    for as_of, version in [*history, *((tag, model.versions[index]) for tag, index in model.tags.items())]:
        assert read(as_of) == expected(version)
        assert read(as_of, splits="hard") == [each for each in expected(version) if "hard" in each[1][1]]
    for (start, old), (end, new) in [*pairwise(history), (history[0], history[-1]), (history[-1], history[0])]:
        diff = ws.api.get(f"{base}/versions/diff", from_version=start, to_version=end)
        assert {name: set(keys) for name, keys in diff.items()} == {
            "examples_added": new.keys() - old.keys(),
            "examples_removed": old.keys() - new.keys(),
            "examples_modified": {key for key in old.keys() & new.keys() if old[key] != new[key]},
        }
