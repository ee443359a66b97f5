import pytest

from support.runs import send
from support.traffic import check_alerts, live_run


def incident_of(ws, *runs):
    send(ws, *runs)
    ws.api.post("/alerts", {"name": "e", "metric": "error_rate", "project": "app", "above": 0.5, "min_traces": 1})
    return f"/incidents/{check_alerts(ws)[0]['id']}"


@pytest.mark.parametrize("queue_only", [False, True])
def test_only_a_reviewers_correction_becomes_the_reference(lite, queue_only):
    lite.sdk.create_dataset("kept")
    incident = incident_of(lite, *(live_run(error="boom", inputs={"inputs": {"q": each}}) for each in "ab"))
    collected = lite.api.post(f"{incident}/collect", {"dataset_name": "kept", "queue_only": queue_only})
    queue = f"/annotation-queues/{collected['queue_id']}"
    assert lite.http.get(f"/o/{lite.id}/queues/{collected['queue_id']}").status_code == 200
    for item in lite.api.get(f"{queue}/runs"):
        given = {"correction": {"answer": "right"}} if item["inputs"]["inputs"]["q"] == "a" else {}
        lite.api.request("PUT", f"{queue}/items/{item['queue_run_id']}/submission", given)
    lite.api.post(f"{queue}/examples", {})
    held = sorted(lite.sdk.list_examples(dataset_name="kept"), key=lambda each: each.inputs["q"])
    assert [each.outputs or None for each in held] == [{"answer": "right"}, None]
    assert [(each.metadata["source"], each.metadata["dataset_split"]) for each in held] == [
        ("production", ["critical"])
    ] * 2


def test_what_the_dataset_has_or_refuses_is_left_out_and_the_rest_is_kept(lite):
    dataset = lite.sdk.create_dataset("kept", inputs_schema={"type": "object", "required": ["q"]})
    lite.sdk.create_example({"q": "known", "n": 1}, dataset_id=dataset.id)
    inputs = ({"n": 1, "q": "known"}, {"other": 1}, {}, {"q": "new"})
    incident = incident_of(lite, *(live_run(error="boom", inputs=each) for each in inputs))
    collected = lite.api.post(f"{incident}/collect", {"dataset_name": "kept"})
    assert (collected["added"], collected["duplicates"], len(collected["refused"])) == (1, 1, 2)
    assert lite.as_role("viewer").http.post(f"{incident}/collect").status_code == 403
