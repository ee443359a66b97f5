"""A call with no known price is not free."""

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


def test_a_judge_with_no_price_is_charged_for_without_a_cap_too(lite, provider):
    online = Online(lite)
    provider.respond = lambda request: {"reason": "Fine.", "relevant": True}
    lite.connect(provider)
    lite.api.request("PUT", "/platform/evaluators/spend-limit", {"limit_usd": None})
    rule = online.rule(online.judge())
    send(lite, answered())
    online.settle()
    assert online.read(rule)["spend_usd"] == pytest.approx((100 * 2 + 20 * 10) / 1e6)
