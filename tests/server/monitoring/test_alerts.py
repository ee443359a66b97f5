from datetime import timedelta

import pytest
from langchain_core.prompts import ChatPromptTemplate

from support.online import Online
from support.receiver import Receiver
from support.runs import send, used
from support.servers import wait_until
from support.traffic import check_alerts, live_run, score, settle
from tiebreak.server import clock


def later(minutes):
    return clock.now() + timedelta(minutes=minutes)


def alert(ws, metric, **fields):
    return ws.api.post("/alerts", {"name": metric, "metric": metric, "project": "app"} | fields)


def test_an_incident_sends_one_notice_and_one_on_recovery(ws):
    send(ws, *(live_run(error="boom" if place < 5 else None) for place in range(20)))
    settle(ws)
    with Receiver() as receiver:
        receiver.subscribe(ws, "alert:*", name="everything", path="/all")
        receiver.subscribe(ws, "tag:*", name="pager", path="/pager")
        alert(ws, "error_rate", above=0.1, channels=["pager"])
        (incident,) = wait_until(lambda: ws.api.get("/incidents"))  # by the server's own job
        assert incident["detail"] == "The error rate of app was 25% over 15 min (20 traces)."
        for errors, successes in ((0, 40), (10, 0), (0, 200)):  # it hovers about its limit
            send(ws, *(live_run(error="boom") for _ in range(errors)), *(live_run() for _ in range(successes)))
            assert check_alerts(ws) == [incident]
        assert check_alerts(ws, later(60)) == [incident]  # silence is not recovery
        assert check_alerts(ws, later(6)) == []
        assert [each.path for each in receiver.wait_for(2)] == ["/pager"] * 2
    assert [each["event"] for each in ws.api.get("/deliveries")] == ["alert:resolved", "alert:opened"]


def test_each_metric_fires_only_past_its_limit(ws):
    runs = [
        live_run(seconds=place + 1, run_type="llm", metadata=used(1, total_cost=0.5), ago=400) for place in range(20)
    ]
    send(ws, *runs, *(live_run(ago=7200, error="old") for _ in range(20)))
    score(ws, runs, [place % 2 for place in range(20)])
    cases = [
        ("score", {"key": "correct", "below": 0.6}, {"below": 0.5}),
        ("score", {"key": "correct", "above": 0.4}, {"min_traces": 21}),
        ("latency", {"above": 15}, {"percentile": 50}),
        ("cost", {"above": 9}, {"above": 10}),
        ("error_rate", {"above": 0.4, "minutes": 1440}, {"minutes": 100}),
        ("scoring_stopped", {"key": "helpful"}, {"key": "correct"}),
    ]
    for place, (metric, fires, quiet) in enumerate(cases):
        alert(ws, metric, name=f"fires {place}", **fires)
        alert(ws, metric, name=f"quiet {place}", **fires | quiet)
    found = {each["title"].partition(":")[0]: each for each in check_alerts(ws)}
    assert sorted(found) == [f"fires {place}" for place in range(len(cases))]

    ws.sdk.create_dataset("kept")
    for name, count in (("fires 2", 5), ("fires 0", 8), ("fires 4", 20)):
        assert ws.api.post(f"/incidents/{found[name]['id']}/collect", {"dataset_name": "kept"})["added"] == count
    for name, words in (("fires 0", "name one"), ("fires 3", "none to collect")):
        assert words in ws.http.post(f"/incidents/{found[name]['id']}/collect").json()["detail"]

    ws.api.request("DELETE", "/alerts/fires 0")
    ws.api.post(f"/incidents/{found['fires 1']['id']}/resolve")
    resolutions = [ws.api.get(f"/incidents/{found[name]['id']}")["resolution"] for name in ("fires 0", "fires 1")]
    assert resolutions == ["The alert was deleted by owner key.", "Closed by owner key."]


def test_a_rule_that_stops_scoring_is_an_incident_until_it_scores_again(lite):
    online = Online(lite)
    online.rule(online.code(), display_name="lengths")
    send(lite, live_run(outputs={"no answer": 1}))
    online.settle()
    (incident,) = check_alerts(lite)
    assert (incident["title"], "KeyError" in incident["detail"]) == ("The rule lengths has stopped scoring", True)
    send(lite, live_run())
    online.settle()
    assert check_alerts(lite) and not check_alerts(lite, later(6))
    assert lite.api.get("/monitoring/dashboard", project="app")["total"]["scores"] == {
        "length": {"count": 1, "mean": 8}
    }


def test_answers_that_break_an_evaluator_are_an_incident_though_it_scores_the_rest(lite):
    online = Online(lite)
    online.rule(online.code())
    for count in (9, 1):
        assert not check_alerts(lite)
        send(lite, *(live_run(outputs={"text": "no answer"}) for _ in range(count)), *(live_run() for _ in range(45)))
        online.settle()
    assert "failed on 10 of 100 runs in the last hour" in check_alerts(lite)[0]["detail"]


def test_an_ungated_production_tag_is_watched_on_request(ws):
    def push(text, tag):
        ws.sdk.push_prompt("free", object=ChatPromptTemplate([("user", text)]), commit_tags=[tag])

    push("one", "prod")
    push("two", "prod")
    alert(ws, "tag_move", project=None)
    for text, tag in (("three", "dev"), ("four", "dev")):
        push(text, tag)
    assert check_alerts(ws) == []
    push("five", "prod")
    push("six", "prod")
    assert [each["title"] for each in check_alerts(ws)] == ["free:prod moved outside the gate"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"metric": "score", "below": 1}, "needs a feedback `key`"),
        ({"metric": "latency", "below": 1}, "takes `above`"),
        ({"above": 5}, "5% is 0.05"),
        ({"above": 0.1, "project": None}, "needs a `project` or a `prompt`"),
        ({"above": 0.1, "project": "apps"}, "'app'"),
        ({"above": 0.1, "channels": ["nobody"]}, "no webhook"),
        ({"above": 0.1, "minutes": 0}, "minutes"),
    ],
)
def test_a_bad_alert_is_refused_with_its_cause(lite, fields, words):
    send(lite, live_run())
    reply = lite.http.post("/alerts", json={"name": "x", "metric": "error_rate", "project": "app"} | fields)
    assert reply.status_code in (404, 422) and words in reply.json()["detail"]


@pytest.mark.slow
def test_the_commands(lite):
    send(lite, live_run(error="boom"))
    options = ("--project", "app", "--above", "0.05", "--min-traces", "1")
    assert (
        lite.cli("alert", "set", "a/b", "error_rate", *options).stdout
        == "a/b watches app: error rate above 5% over 15 min.\n"
    )
    check_alerts(lite)
    assert "Open incident" in lite.cli("status").stdout
    assert lite.as_role("viewer").http.delete("/alerts/a%2Fb").status_code == 403
    assert lite.cli("alert", "delete", "a/b").returncode == 0
    assert lite.cli("incident", "list").stdout == "No incident is open.\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mishap", "events", "told"),
    [("delete", ["alert:*"], "other"), ("pause", ["*"], "other"), ("delete", [], "other"), ("none", [], "pager")],
)
def test_an_alert_whose_webhook_cannot_be_told_tells_another(lite, mishap, events, told):
    with Receiver() as receiver:
        receiver.subscribe(lite, name="pager", path="/pager")
        receiver.subscribe(lite, *events, name="other", path="/other")
        receiver.subscribe(lite, "commit", name="builds", path="/builds")
        Online(lite).rule(filter="name:nothing", webhooks=[receiver.url])
        assert alert(lite, "error_rate", above=0.5, min_traces=1, channels=["pager"])["tells"] == ["pager"]
        if mishap == "delete":
            assert "Alerts that are sent to it: error_rate." in lite.cli("webhook", "remove", "pager").stderr
            lite.api.request("DELETE", "/webhooks/pager")
        else:
            lite.api.request("PATCH", "/webhooks/pager", {"paused": mishap == "pause"})
        (listed,) = lite.api.get("/alerts")
        assert (listed["tells"], len(listed["channels"])) == ([told], mishap != "delete")
        send(lite, live_run(error="boom"))
        check_alerts(lite)
        assert receiver.wait_for(1)[0].path == f"/{told}"
    assert len(lite.api.get("/deliveries")) == 1


@pytest.mark.slow
def test_an_alert_that_can_tell_nobody_says_so(lite):
    send(lite, live_run())
    with Receiver() as receiver:
        receiver.subscribe(lite, "commit")
    done = lite.cli("alert", "set", "errors", "error_rate", "--project", "app", "--above", "0.1")
    assert "Nobody is told" in done.stderr
    assert "nobody may be told" in lite.http.get(f"/o/{lite.id}/alerts").text


@pytest.mark.slow
def test_a_new_alert_never_replaces_one_of_its_name(lite):
    send(lite, live_run())
    first = alert(lite, "error_rate", name="watch", above=0.1)
    assert alert(lite, "error_rate", name="watch", above=0.1) == first
    reply = lite.http.post("/alerts", json={"name": "watch", "metric": "cost", "project": "app", "above": 5})
    assert reply.status_code == 409 and "error rate above 10%" in reply.text

    def set_alert(metric, *options):
        return lite.cli("alert", "set", "watch", metric, "--project", "app", "--above", "0.2", *options)

    assert "--replace" in set_alert("cost").stderr
    assert lite.api.get("/alerts") == [first]
    assert "above 20%" in set_alert("error_rate").stdout
    assert "cost above" in set_alert("cost", "--replace").stdout
