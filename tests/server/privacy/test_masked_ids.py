"""An ID that masking replaced is still found, by filters and by erasure."""

import pytest

from support.runs import names, new_run, project_id, send

PATTERNS = {"customer": "CUS-[0-9]{6}", "number": "n[0-9]+"}
IDS = ["CUS-004217", "jane@example.com", "org:CUS-004217/web", "n12+n345", 4111111111111111]


def change(ws, **changes):
    ws.api.request("PATCH", "/privacy", changes)


def traced(ws, name, user):
    send(ws, new_run(name, metadata={"user_id": user, "thread_id": user, "who": {"id": user}}))


def erased(ws, **asked):
    return ws.api.post("/privacy/erasures", asked | {"dry_run": True})["traces"]


@pytest.mark.parametrize(
    "since", [{}, {"patterns": dict.fromkeys(PATTERNS), "kinds": []}, {"patterns": {"anything": ".+"}}], ids=str
)
def test_filters_and_erasure_find_an_id_however_the_masks_have_changed(ws, since):
    change(ws, mask_traces=True, patterns=PATTERNS)
    for user in (*IDS, "CUS-999999"):
        traced(ws, f"first {IDS.index(user)}" if user in IDS else "other", user)
    change(ws, mask_traces=False, **since)
    session = [project_id(ws)]
    for place, user in enumerate(IDS):
        traced(ws, "unmasked", user)
        theirs = {f"first {place}", "unmasked"}
        for wanted in (
            f'eq(metadata.user_id, "{user}")',
            f'and(eq(metadata_key, "user_id"), in(metadata_value, ["{user}", "nobody"]))',
            f"""has(metadata, '{{"who": {{"id": "{user}"}}}}')""",
            f'eq(metadata_value, "{user}")',
            f'eq(thread_id, "{user}")',
        ):
            assert set(names(ws, session=session, filter=wanted)) == theirs, wanted
        for unwanted in (f'neq(metadata.user_id, "{user}")', f'neq(thread_id, "{user}")'):
            left = names(ws, session=session, filter=unwanted)
            assert "other" in left and f"first {place}" not in left
        assert (erased(ws, user=str(user)), erased(ws, thread=str(user))) == (2, 2)


def test_spaces_around_an_id_do_not_hide_it_from_erasure(ws):
    change(ws, mask_traces=True, patterns=PATTERNS)
    for user in ("CUS-004217", "CUS-004217 ", "u-1", "\tu-1\n", "u-11"):
        traced(ws, "turn", user)
    assert [erased(ws, user=each) for each in ("CUS-004217", " CUS-004217 ", "u-1", "u-1 ")] == [2] * 4
    assert ws.http.post("/privacy/erasures", json={"user": " "}).status_code == 422


def test_an_example_is_found_after_its_trace_and_its_pattern_have_gone(lite):
    change(lite, mask_traces=True, patterns=PATTERNS)
    send(lite, run := new_run(inputs={"q": "hello"}, metadata={"user_id": "CUS-004217"}))
    source = {"source_run_id": run["id"], "use_source_run_io": True}
    lite.sdk.create_examples(dataset_id=lite.sdk.create_dataset("d").id, examples=[source])
    lite.sdk.delete_project(project_name="app")
    change(lite, patterns={"customer": None})
    assert lite.api.post("/privacy/erasures", {"user": "CUS-004217"})["examples"] == 1


def test_feedback_values_are_masked(lite):
    change(lite, mask_traces=True)
    send(lite, run := new_run())
    given = ["jane@example.com", {"to": "jane@example.com"}, ["jane@example.com"], 4111111111111111, "good", 5]
    stored = [lite.api.post("/feedback", {"run_id": run["id"], "key": "k", "value": each}) for each in given]
    assert [each["value"] for each in stored] == ["[EMAIL]", {"to": "[EMAIL]"}, '["[EMAIL]"]', "[CARD]", "good", 5]
    lite.api.request("PATCH", f"/feedback/{stored[-1]['id']}", {"value": "jane@example.com"})
    assert "jane" not in lite.http.get("/feedback").text + lite.http.get(f"/runs/{run['id']}").text
