import base64
import re
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from langsmith import RunTree
from playwright.sync_api import expect

from support.browser import PHONE, check_accessibility

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)
SYSTEM = {"role": "system", "content": "You answer questions for an online shop. Use the tools before you answer."}
CALL = {"id": "call_1", "type": "function", "function": {"name": "find_order", "arguments": '{"order": 1042}'}}
USAGE = {"input_tokens": 812, "output_tokens": 64, "total_tokens": 876}
TURNS = [
    ("Where is order 1042?", "It left our warehouse on **Monday** and arrives tomorrow.", 1.8),
    ("Can I change the address? <img src=x>", "Yes:\n\n1. Open the order\n2. Choose *Change address*", 2.4),
    ("Refund my headphones", None, 7.5),
]


def send_trace(ws, question, answer, seconds, start, history):
    messages = [*history, {"role": "user", "content": question}]
    metadata = {"thread_id": "chat/1", "plan": "pro" if answer else "free"}
    root = RunTree(
        name="support_agent",
        inputs={"messages": messages},
        extra={"metadata": metadata},
        tags=["web"],
        start_time=start,
        project_name="shop",
        ls_client=ws.sdk,
    )

    def step(parent, name, kind, begin, end, inputs, outputs, **options):
        run = parent.create_child(
            name, kind, inputs=inputs, start_time=start + timedelta(seconds=seconds * begin), **options
        )
        run.end(outputs=outputs, end_time=start + timedelta(seconds=seconds * end))
        return run

    documents = [{"page_content": "Orders ship within two days.", "type": "Document", "metadata": {"source": "faq.md"}}]
    step(root, "search_help", "retriever", 0.02, 0.15, {"query": question}, {"output": documents})
    plan = step(root, "act", "chain", 0.16, 0.6, {}, {})
    step(plan, "find_order", "tool", 0.2, 0.55, {"order": 1042}, {}, attachments={"label": ("image/png", PIXEL)})
    chat = [SYSTEM, *messages, {"role": "assistant", "tool_calls": [CALL]}]
    chat.append({"role": "tool", "tool_call_id": "call_1", "content": '{"status": "shipped"}'})
    model = {
        "ls_provider": "openai",
        "ls_model_name": "gpt-4o-mini",
        "prompt_name": "support",
        "prompt_commit": "ab" * 32,
    }
    reply = {"choices": [{"index": 0, "message": {"role": "assistant", "content": answer}}], "usage_metadata": USAGE}
    step(root, "ChatOpenAI", "llm", 0.62, 0.98, {"messages": chat}, reply, extra={"metadata": model})
    error = None if answer else "TimeoutError: the refund service did not answer"
    root.end(outputs=answer and {"answer": answer}, error=error, end_time=start + timedelta(seconds=seconds))
    root.post(exclude_child_runs=False)
    history += [messages[-1], {"role": "assistant", "content": answer}]
    return root


@pytest.fixture
def roots(lite):
    now, history = datetime.now(UTC), []
    sent = [send_trace(lite, *turn, now - timedelta(minutes=9 - at), history) for at, turn in enumerate(TURNS)]
    lite.sdk.flush()
    lite.api.post("/feedback", {"run_id": sent[0].id, "key": "helpful", "score": 1, "comment": "Quick and right"})
    return sent


def post_runs(ws, *runs):
    start = datetime.now(UTC) - timedelta(hours=2)
    common = {"session_name": "raw", "name": "step", "run_type": "chain", "start_time": start, "end_time": start}
    assert not ws.api.post("/runs/batch", {"post": [common | run for run in runs]}).get("rejected")


def test_finding_a_trace_and_reading_its_steps(lite, visit, roots):
    page = visit(lite, "/projects")
    expect(page.get_by_role("row").nth(1)).to_contain_text("33.3%")
    check_accessibility(page, "projects")
    page.get_by_role("link", name="shop").click()
    expect(page.locator("#figures")).to_contain_text("2.40 s")
    check_accessibility(page, "project")
    page.keyboard.press("f")
    page.get_by_label("Key", exact=True).fill("plan")
    page.get_by_label("Value").fill("pro")
    page.keyboard.press("Enter")
    expect(page.locator(".row-link")).to_have_count(2)
    page.wait_for_load_state()
    page.keyboard.type("/address")
    expect(page.locator(".row-link")).to_have_count(1)
    expect(page.locator("#figures dd").first).to_have_text("1")
    check_accessibility(page, "project-filtered")
    page.get_by_role("searchbox").first.fill("")
    page.get_by_text("Where is order 1042?").click()

    expect(page.locator(".span .clip")).to_have_text(
        ["support_agent", "search_help", "act", "find_order", "ChatOpenAI"]
    )
    expect(page.locator("#run")).to_contain_text("Quick and right")
    check_accessibility(page, "trace")
    page.keyboard.press("j")
    expect(page.locator(".message")).to_contain_text("Orders ship within two days.")
    page.keyboard.type("jj")
    expect(page.get_by_alt_text("label")).to_have_js_property("naturalWidth", 1)
    for key in ("k", "ArrowLeft", "j"):
        page.keyboard.press(key)
    expect(page.locator(".tool-call")).to_contain_text("find_order")
    expect(page.locator(".run-stats")).to_contain_text(re.compile(r"876.*\$0\.0002", re.DOTALL))
    expect(page.get_by_role("link", name="support abababab")).to_have_attribute(
        "href", re.compile("/prompts/support/ab")
    )
    page.reload()
    expect(page.locator(".span [aria-current]")).to_contain_text("ChatOpenAI")
    check_accessibility(page, "trace-model")
    page.keyboard.press("c")
    page.keyboard.type("grounded")
    page.get_by_label("Score").fill("0.5")
    page.keyboard.press("Enter")
    expect(page.locator("#run .score")).to_have_text("grounded0.5")
    page.wait_for_load_state()
    page.keyboard.press("u")
    expect(page.get_by_label("Remove the filter metadata.plan = pro")).to_be_visible()


def test_stepping_through_a_filtered_list_of_traces_and_back(lite, visit, roots):
    page = visit(lite, f"/projects/p/{lite.sdk.read_project(project_name='shop').id}?where=metadata.plan = pro")
    for key in ("j", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("link", name="Next trace")).to_be_visible()
    expect(page.get_by_role("link", name="Previous trace")).to_be_hidden()
    page.keyboard.press("J")
    page.wait_for_url(f"**/{roots[0].id}")
    page.keyboard.press("u")
    page.wait_for_url("**where=*")
    page.keyboard.press("k")
    expect(page.locator("tr:has(:focus)")).to_contain_text("change the address")


def test_a_large_tree_sends_the_spans_in_view_first_and_then_the_rest(lite, visit):
    root, children = uuid4(), [uuid4() for _ in range(300)]
    post_runs(lite, {"id": root}, *({"id": each, "trace_id": root, "parent_run_id": root} for each in children))
    page = visit(lite, f"/runs/{root}")
    assert lite.http.get(page.url).text.count('class="span ') == 200
    expect(page.locator(".span")).to_have_count(301)


def test_a_thread_reads_as_a_conversation(lite, visit, roots):
    page = visit(lite, f"/runs/{roots[2].id}", color_scheme="dark")
    check_accessibility(page, "trace-dark")
    page.get_by_role("link", name="Open the thread").click()
    expect(page.locator(".from-user .text")).to_have_text([question for question, _, _ in TURNS])
    check_accessibility(page, "thread")
    page.keyboard.press("u")
    expect(page.get_by_role("row").nth(1)).to_contain_text("chat/1")
    check_accessibility(page, "threads")


def test_adding_runs_to_a_dataset_and_to_a_queue(lite, visit, roots):
    schema = {"type": "object", "required": ["messages"]}
    steps = [{"path": ["inputs", "messages"], "transformation_type": "remove_system_messages"}]
    dataset = lite.sdk.create_dataset("failures", inputs_schema=schema, transformations=steps)
    page = visit(lite, f"/runs/{roots[0].child_runs[2].id}")
    page.keyboard.press("d")
    expect(page.locator("del").first).to_contain_text("system")
    check_accessibility(page, "add-to-dataset")
    page.get_by_role("textbox", name="Reference outputs").fill('{"answer": "Tomorrow."}')
    page.get_by_role("button", name="Add example").click()
    expect(page.get_by_role("status")).to_have_text("Added to failures")
    (example,) = lite.sdk.list_examples(dataset_id=dataset.id)
    assert (example.inputs["messages"][0]["role"], example.source_run_id) == ("user", roots[0].child_runs[2].id)

    page.get_by_role("button", name="Add to queue").click()
    page.get_by_role("button", name="New queue").click()
    page.keyboard.type("triage\n")
    expect(page.get_by_role("status")).to_have_text("Added to the new queue")
    page.keyboard.press("u")
    page.get_by_role("link", name="All runs").click()
    page.wait_for_load_state()
    page.get_by_label("Select all rows").check()
    page.get_by_role("button", name="Add to queue").click()
    check_accessibility(page, "project-selection")
    page.get_by_role("button", name="triage").click()
    expect(page.get_by_role("status")).to_have_text("Added to triage")
    (queue,) = lite.sdk.list_annotation_queues()
    assert lite.api.get(f"/annotation-queues/{queue.id}/size")["size"] == 15

    page.get_by_role("link", name="Add to dataset").click()
    expect(page.get_by_text("Needs an edit")).to_have_count(9)
    check_accessibility(page, "add-many-to-dataset")
    page.get_by_role("button", name="Add 5 examples").click()
    expect(page.locator(".row-link")).to_have_count(6)
    assert [each.outputs for each in lite.sdk.list_examples(dataset_id=dataset.id)][1:] == [None] * 5


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_links_that_the_sdk_prints_open_the_project_and_wait_for_the_run(lite, visit):
    page = visit(lite, "/projects", **PHONE)
    check_accessibility(page, "projects-empty")
    project = lite.sdk.create_project("late")
    expect(page.get_by_role("link", name="late")).to_be_visible()
    page.goto(re.sub("^http://[^/]+", lite.url, project.url))
    expect(page.get_by_role("heading", name="No traces yet")).to_be_visible()
    run = RunTree(name="slow", inputs={"question": "Are we there yet?"}, project_name="late", ls_client=lite.sdk)
    page.goto(re.sub("^http://[^/]+", lite.url, lite.sdk.get_run_url(run=run, project_id=project.id)))
    expect(page.get_by_text("Waiting for this run")).to_be_visible()
    run.post()
    expect(page.get_by_text("Still running.")).to_be_visible(timeout=15_000)
    run.end(outputs={"answer": "Yes."})
    run.patch()
    expect(page.locator(".formatted").last).to_contain_text("Yes.", timeout=15_000)
    check_accessibility(page, "trace-phone")


def test_missing_parents_huge_outputs_and_rejected_items_are_shown(lite, visit):
    root, orphan = uuid4(), uuid4()
    post_runs(
        lite,
        {"id": root, "trace_id": root, "outputs": {"text": "line of text\n" * 400_000 + "the end"}},
        {"id": orphan, "trace_id": root, "parent_run_id": uuid4(), "name": "orphan"},
    )
    page = visit(lite, f"/runs/{root}")
    expect(page.locator(".span .clip")).to_have_text(["step", "A parent that has not arrived", "orphan"])
    assert len(page.content()) < 100_000
    check_accessibility(page, "trace-gap")
    page.get_by_role("link", name="Show all 5.2M characters").click()
    expect(page.locator(".whole > span").last).to_contain_text("the end")
    lite.http.post("/runs/batch", json={"post": [{"id": "not an ID"}]})
    page.goto(f"{lite.url}/o/{lite.id}/projects")
    page.get_by_role("link", name="Rejected items").click()
    expect(page.get_by_role("row")).to_have_count(2)
    check_accessibility(page, "rejected")


@pytest.mark.parametrize(
    ("where", "count"),
    [("latency > 2", 1), ("metadata.n = 7", 1), ("metadata.n >= 7", 1), ("tags != a b", 1), ('name = "x', 0)],
)
def test_conditions_narrow_the_list(ws, where, count):
    slow = {"end_time": datetime.now(UTC), "extra": {"metadata": {"n": 7}}, "tags": ["a b"]}
    post_runs(ws, {"id": uuid4()}, {"id": uuid4()} | slow)
    path = f"/o/{ws.id}/projects/p/{ws.sdk.read_project(project_name='raw').id}"
    html = ws.http.get(path, params={"where": where}).text
    assert (html.count('class="row-link"'), "notice bad" in html) == (count, False)
    assert "is not a number" in ws.http.get(path, params={"where": "latency > soon"}).text
