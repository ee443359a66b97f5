import pytest

from support.playground import add_dataset, apply_policy, push


@pytest.mark.parametrize("split", ["Held-out", "Held out", "held_out", "HELDOUT", " held–out ", "Exam"])
def test_a_split_is_held_out_however_it_is_spelled(lite, split):
    add_dataset(lite.api, 1, 0)
    example = lite.sdk.create_example({"question": "secret"}, dataset_name="tickets", split=["billing", split])
    lite.sdk.create_example({"question": "open"}, dataset_name="tickets", split="not held out")
    push(lite.api, "plain", "prod")
    apply_policy(lite.api, held_out_split="exam")
    listed = lite.api.get("/playground/examples", dataset="tickets")
    assert (listed["total"], listed["splits"]) == (2, ["base", "billing", "not held out"])
    body = {"variants": [{"messages": []}], "rows": [{"example": str(example.id)}]}
    assert lite.http.post("/playground/answers", json=body).status_code == 403
