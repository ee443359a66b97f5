"""What a user said goes through every feature of a store that holds one of everything, and stays tied to its run."""

import json
import logging
from urllib.parse import unquote

import pytest

from support.copies import SAID, USER, files_holding, spread, tables_holding
from support.furnished import furnish, request_for
from support.receiver import Receiver
from support.reply_check import ROUTES
from support.servers import Workspace, server_in_thread, wait_until
from support.team import Team
from tiebreak.server.traces.store.sql import text_index

COPIED_TO = {
    *("runs", "run_bodies", "run_attachments", "labels", "rejected_items", "feedback", "rule_tasks", "deliveries"),
    *("example_bodies", "comparison_results", "comparison_holes", "assessments", "prompt_commits"),
    *("counted_traces", "sampled_scores", "rollups"),
}
SHOWN_BY = (
    *("/runs/query", "/runs/rules", "/examples/{example_id}", "/comparisons/{comparison_id}", "/feedback"),
    *("/commits/{owner}/{name}/{ref}", "/annotation-queues/{queue_id}/runs", "/o/{workspace_id}/rules/{rule_id}"),
)
READING = ("/query", "/stats", "/search", "/test", "/poll")


@pytest.fixture(autouse=True)
def _index_at_once(monkeypatch):
    monkeypatch.setattr(text_index, "INDEX_DELAY", text_index.INDEX_DELAY * 0)


def reading_requests(server, ids, places):
    """Point each route that reads at each copy, with only a path and with every ID that the route takes."""
    requests = {}
    for route in ROUTES.all:
        if "GET" in route.methods or ("POST" in route.methods and route.path.endswith(READING)):
            for place in (ids, *places):
                own = {name: key for name, key in place.items() if key}
                full = request_for(route, ROUTES.openapi, ids | own)
                for request in (full, full | {"params": None}):
                    written = json.dumps(request)
                    if place is ids or any(str(key) in written for key in own.values()):
                        requests[written] = (route.path, request)
    return list(requests.values())


def showing(caller, requests):
    replies = [(path, caller.http.request(**request)) for path, request in requests]
    assert [reply.url for _, reply in replies if reply.status_code >= 500] == []
    return {path for path, reply in replies if SAID in unquote(reply.text)}


@pytest.mark.slow
def test_a_runs_text_is_restricted_and_erased_with_it_wherever_it_was_copied(database_url, provider, tmp_path, caplog):
    caplog.set_level(logging.INFO, "tiebreak")
    with server_in_thread(database_url) as server, Receiver() as receiver:
        ws = Workspace(server)
        team = Team(ws, tmp_path, examples=1)
        ids = furnish(ws, tmp_path, team)
        copies = spread(ws, team, provider, receiver)
        assert tables_holding(ws, SAID) >= COPIED_TO and files_holding(ws, SAID)

        ws.db.run_outside_transaction("ANALYZE")  # the planner's statistics sample values too

        editor, requests = ws.as_role("editor"), reading_requests(server, ids, copies.places)
        assert showing(editor, [each for each in requests if each[0] in SHOWN_BY]) == set(SHOWN_BY)
        ws.api.request("PUT", "/restrictions", {"kind": "project", "name": copies.project, "people": []})
        assert showing(editor, requests) == set()
        assert ws.as_role("application").http.get("/commits/-/rater/latest").status_code == 403

        ws.api.post("/privacy/erasures", {"user": USER})
        assert tables_holding(ws, SAID) | tables_holding(ws, USER) == set()
        wait_until(lambda: not files_holding(ws, SAID) and not files_holding(ws, USER), 60)
        assert showing(ws, [each for each in requests if each[0] in SHOWN_BY]) == set()
    assert SAID not in caplog.text
