"""A call with no known price is not free."""

import html
import re

import pytest

from support.online import Online, answered
from support.runs import new_run, project_id, send, used
from support.traffic import check_alerts, live_run, settle


def call(parent, model, **usage):
    return new_run("model", parent, run_type="llm", metadata=used(1000, 10, model, **usage))


def shown(ws):
    settle(ws)
    total = ws.api.get("/monitoring/dashboard", project="app")["total"]
    page = ws.http.get(f"/o/{ws.id}/projects/p/{project_id(ws)}/dashboard?prompt=").raise_for_status().text
    return total["cost"], total["unpriced_traces"], page


def test_the_dashboard_gives_no_cost_without_a_price_and_says_when_a_sum_is_partial(ws):
    send(ws, first := live_run("c1"), call(first, "our-own-model"))
    cost, unpriced, page = shown(ws)
    assert (cost, unpriced, "No price" in page, "$0.00" in page) == (None, 1, True, False)

    second = live_run("c1", metadata=used(1000, 10, "a-wrapper"))
    send(ws, call(first, "priced", total_cost=2), second, call(second, "priced", total_cost=1))
    cost, unpriced, page = shown(ws)
    assert (cost, unpriced) == (3, 1) and "≥ $3.00" in page and "1 trace called a model with no known price" in page
    ws.api.post("/alerts", {"name": "spend", "metric": "cost", "project": "app", "above": 1})
    assert check_alerts(ws)[0]["detail"].endswith("leaves out calls with no known price, in 1 trace.")

    ws.api.post("/runs/delete", {"session_id": project_id(ws), "trace_ids": [first["id"]]})
    cost, unpriced, page = shown(ws)
    assert (cost, unpriced, "≥" in page) == (1, 0, False)


def costs(ws, path, region=None):
    reply = ws.http.get(f"/o/{ws.id}/{path}", headers={"x-region": region} if region else {}).raise_for_status()
    return sorted("".join(each.split()) for each in re.findall(r"(?:≥\s)?\$[\d.]+", html.unescape(reply.text)))


def test_every_page_marks_a_sum_that_leaves_out_a_call_with_no_price(ws):
    mixed, whole = (new_run(metadata={"thread_id": name}) for name in ("mixed", "whole"))
    inner = new_run("inner", outer := new_run("outer", mixed))
    priced = new_run("priced", mixed)
    send(ws, mixed, whole, outer, inner, priced, call(inner, "our-own-model"))
    send(ws, *(call(parent, "priced", total_cost=cost) for parent, cost in ((outer, 1), (priced, 2), (whole, 5))))
    project = f"projects/p/{project_id(ws)}"
    assert costs(ws, project) == costs(ws, f"{project}?view=threads") == ["$5.00", "≥$3.00"]
    assert costs(ws, f"{project}?view=runs") == ["$1.00", "$2.00", "$2.00", "$5.00", "$5.00", "≥$1.00", "≥$3.00"]
    assert costs(ws, project, "figures") == ["≥$4.00"]
    assert costs(ws, f"{project}?view=runs", "figures")[0].startswith("≥")
    assert costs(ws, f"{project}?where=thread_id = whole", "figures") == ["$5.00"]
    assert [costs(ws, f"{project}/thread?id={name}") for name in ("mixed", "whole")] == [["≥$3.00"], ["$5.00"]]
    pages = [costs(ws, f"{project}/r/{run['id']}") for run in (mixed, outer, priced)]
    assert pages == [["≥$3.00"], ["≥$1.00"], ["$2.00"]]


def test_an_experiments_cost_is_marked_once_a_call_with_no_price_arrives(ws):
    dataset = ws.sdk.create_dataset("two").id
    examples = ws.sdk.create_examples(dataset_id=dataset, examples=[{"inputs": {"n": n}} for n in range(2)])
    experiment = ws.sdk.create_project("app", reference_dataset_id=dataset).id
    roots = [new_run(reference_example_id=each) for each in examples["example_ids"]]
    send(ws, *roots, *(call(root, "priced", total_cost=2) for root in roots))
    pages = (f"datasets/{dataset}/experiments", f"datasets/{dataset}/compare?selectedSessions={experiment}")
    for _ in range(2):  # a second reading is kept for as long as nothing changes
        assert [costs(ws, page) for page in pages] == [["$4.00"], ["$2.00"]]
    send(ws, call(roots[0], "our-own-model"))
    assert [costs(ws, page) for page in pages] == [["≥$4.00"], ["≥$2.00"]]


def test_a_judge_with_no_price_is_charged_for_without_a_cap_too(lite, provider):
    online = Online(lite)
    provider.respond = lambda request: {"reason": "Fine.", "relevant": True}
    lite.connect(provider)
    lite.api.request("PUT", "/platform/evaluators/spend-limit", {"limit_usd": None})
    rule = online.rule(online.judge())
    send(lite, answered())
    online.settle()
    assert online.read(rule)["spend_usd"] == pytest.approx((100 * 2 + 20 * 10) / 1e6)
