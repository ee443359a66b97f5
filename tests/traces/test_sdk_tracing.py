from langsmith import traceable, tracing_context


def test_traced_functions_come_back_as_a_tree(ws):
    @traceable(run_type="llm", metadata={"ls_model_name": "gpt-4o-mini"}, tags=["model"])
    def model(question):
        return {"text": "Paris", "usage_metadata": {"input_tokens": 10, "output_tokens": 2}}

    @traceable
    def answer(question):
        return model(question)["text"] + model("again")["text"]

    with tracing_context(enabled=True, client=ws.sdk, project_name="app"):
        answer("Capital of France?")
    ws.sdk.flush()

    [root] = ws.sdk.list_runs(project_name="app", is_root=True)
    assert (root.inputs, root.outputs) == ({"question": "Capital of France?"}, {"output": "ParisParis"})
    assert (root.status, root.total_tokens) == ("success", 24)
    children = ws.sdk.read_run(root.id, load_child_runs=True).child_runs
    assert [(run.inputs["question"], run.tags, run.parent_run_ids) for run in children] == [
        ("Capital of France?", ["model"], [root.id]),
        ("again", ["model"], [root.id]),
    ]
    assert root.total_cost == 2 * children[0].total_cost > 0
