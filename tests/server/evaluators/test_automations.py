"""Rules that fill queues and datasets, and call webhooks."""

from standardwebhooks import Webhook

from support.online import answered
from support.receiver import Receiver
from support.runs import send


def test_matching_runs_go_to_a_queue_and_a_dataset_without_their_answer(both):
    sdk = both.ws.sdk
    queue, dataset = sdk.create_annotation_queue(name="bad"), sdk.create_dataset("failures")
    places = {"add_to_annotation_queue_id": str(queue.id), "add_to_dataset_id": str(dataset.id)}
    for _ in range(2):
        both.rule(filter="feedback.thumbs:0", add_to_dataset_prefer_correction=True, **places)
    send(both.ws, wrong := answered(question="mail jo@example.com"), fixed := answered(question="fixed"), answered())
    both.api.post("/feedback", {"run_id": wrong["id"], "key": "thumbs", "score": 0})
    both.api.post("/feedback", {"run_id": fixed["id"], "key": "thumbs", "score": 0, "correction": {"answer": "no"}})
    both.settle()

    examples = list(sdk.list_examples(dataset_id=dataset.id))
    assert sorted((str(each.source_run_id), each.outputs or None) for each in examples) == sorted(
        [(wrong["id"], None), (fixed["id"], {"answer": "no"})]
    )
    assert "jo@example.com" not in repr(examples)
    assert both.api.get(f"/annotation-queues/{queue.id}/size")["size"] == 2


def test_a_run_that_the_dataset_refuses_costs_no_other_its_place(both):
    schema = {"type": "object", "properties": {"question": {"type": "string"}}}
    dataset = both.ws.sdk.create_dataset("strict", inputs_schema=schema)
    rule = both.rule(both.code(), add_to_dataset_id=str(dataset.id), add_to_dataset_with_outputs=True)
    send(both.ws, answered(), bad := answered(question=7))

    assert len(both.scores("length")) == 2
    assert [each.outputs for each in both.ws.sdk.list_examples(dataset_id=dataset.id)] == [{"answer": "yes"}]
    assert [each["run_id"] for each in both.log(rule, "failed")] == [bad["id"]]


def test_a_thread_becomes_one_example_that_ends_on_the_users_turn(online):
    dataset, queue = online.ws.sdk.create_dataset("chats"), online.ws.sdk.create_annotation_queue(name="chats")
    places = {"add_to_annotation_queue_id": str(queue.id), "add_to_dataset_id": str(dataset.id)}
    online.rule(group_by="thread_id", thread_idle_seconds=0, **places)
    send(online.ws, *(answered(f"a{n}", f"q{n}", start=n, metadata={"thread_id": "t"}) for n in range(2)))
    online.settle()
    (example,) = online.ws.sdk.list_examples(dataset_id=dataset.id)
    assert [each["content"] for each in example.inputs["messages"]] == ["q0", "a0", "q1"]


def test_a_webhook_gets_the_scored_runs_signed_and_its_secrets_stay_hidden(online):
    with Receiver() as receiver:
        online.ws.allow(receiver.url)
        hooks = [{"url": receiver.url + "/in?token=hush", "headers": {"x-key": "hush"}}]
        body = {"display_name": "r", "session_id": online.project_id, "evaluator_id": online.code(), "webhooks": hooks}
        assert online.ws.as_role("editor").http.post("/runs/rules", json=body).status_code == 403
        rule = online.api.post("/runs/rules", body)
        read = online.read(rule["id"])
        assert "hush" not in repr(read) and "whsec" not in repr(read)
        online.change(rule["id"], **read | {"display_name": "renamed"})
        send(online.ws, run := answered())
        (call,) = receiver.wait_for(1)

    payload = Webhook(rule["signing_secrets"][0]).verify(call.body, call.headers)
    assert (payload["rule_id"], call.headers["x-key"]) == (rule["id"], "hush")
    assert [(each["id"], each["feedback_stats"]["length"]["avg"]) for each in payload["runs"]] == [(run["id"], 3)]
