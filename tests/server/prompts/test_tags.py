from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.prompts import canary, commit, manifest, move
from tiebreak.server.errors import Forbidden, Invalid, NotFound
from tiebreak.server.prompts import events, moves, tags
from tiebreak.server.prompts.cache import PromptView
from tiebreak.server.prompts.moves import TagMove


def history(ws, tag):
    with ws.db.read() as conn:
        return moves.tag_history(conn, ws.id, "bot", tag)


def pulled(ws, ref):
    return ws.http.get(f"/commits/-/bot/{ref}").json().get("commit_hash")


@pytest.fixture
def listen(ws, monkeypatch):
    def add(event, listener):
        monkeypatch.setitem(ws.db.listeners, event, [*ws.db.listeners.get(event, ()), listener])

    return add


def test_move_numbers_survive_deleting_the_tag_and_the_prompt(ws):
    a, b = commit(ws, "bot", "a", "trial"), commit(ws, "bot", "b", "trial")
    ws.api.request("DELETE", "/repos/-/bot/tags/trial")
    assert pulled(ws, "trial") is None
    ws.api.post("/repos/-/bot/tags", {"tag_name": "trial", "commit_hash": a[:8], "reason": "again"})
    ws.api.request("DELETE", "/repos/-/bot")
    c = commit(ws, "bot", "c", "trial")
    steps = [(None, a), (a, b), (b, None), (None, a), (a, None), (None, c)]
    assert [(m.number, m.previous, m.commit) for m in history(ws, "trial")] == [(n, *s) for n, s in enumerate(steps, 1)]
    assert (history(ws, "trial")[3].reason, history(ws, "trial")[3].actor) == ("again", "owner key")
    assert (pulled(ws, "trial"), pulled(ws, a)) == (c, None)
    actions = [entry["action"] for entry in ws.api.get("/audit")]
    assert [actions.count(each) for each in ("tag.move", "tag.delete", "prompt.delete")] == [4, 2, 1]


def test_racing_moves_form_one_chain(ws):
    made = [commit(ws, "bot", str(number)) for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda target: move(ws, "bot", "trial", target), made))
    chain = history(ws, "trial")
    assert [each.number for each in chain] == list(range(1, 9))
    assert [each.previous for each in chain[1:]] == [each.commit for each in chain[:-1]]
    assert pulled(ws, "trial") == chain[-1].commit


def test_racing_first_pushes_all_land(ws):
    def push(number):
        return ws.api.post("/commits/-/bot", {"manifest": manifest(str(number)), "create_prompt": True})

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(push, range(6)))
    log = ws.api.get("/commits/-/bot")["commits"]
    assert [each["parent_commit_hash"] for each in log] == [each["commit_hash"] for each in log[1:]] + [None]
    assert len(log) == 6


def test_a_guard_vetoes_every_route_and_no_caller_chooses_the_kind(ws, listen):
    a, b = commit(ws, "bot", "a", "live"), commit(ws, "bot", "b")
    seen = []

    def veto(tx, event):
        seen.append(event)
        raise Forbidden("gated")

    listen(events.TagMoving, veto)
    listen(events.TagDeleting, veto)
    body = {"tag_name": "live", "commit_hash": b, "kind": "promote"}
    replies = [
        ws.http.post("/repos/-/bot/tags", json=body),
        ws.http.patch("/repos/-/bot/tags/live", json=body),
        ws.http.delete("/repos/-/bot/tags/live"),
        ws.http.delete("/repos/-/bot"),
    ]
    assert [reply.status_code for reply in replies] == [403] * 4
    assert seen[0] == events.TagMoving(ws.who, "bot", "live", b, a, "move")
    assert {event.kind for event in seen} == {"move"}
    with pytest.raises(Forbidden), ws.db.write() as tx:
        tags.set_canary_tag(tx, ws.who, "bot", "live", b, 5)
    assert (seen[-1].tag, seen[-1].beside, seen[-1].percent) == ("canary", "live", 5)
    assert (pulled(ws, "live"), len(history(ws, None))) == (a, 1)


def test_events_follow_commits_and_moves_but_not_repeats(ws, listen):
    seen = []
    for event in (events.CommitCreated, events.TagMoved):
        listen(event, lambda tx, event: seen.append(event))
    made = commit(ws, "bot", "a", "trial")
    assert commit(ws, "bot", "a", "trial") == made
    assert seen == [
        events.CommitCreated(ws.who, "bot", made, None),
        events.TagMoved(ws.who, "bot", "trial", made, None, "move", 1),
    ]


@pytest.mark.parametrize(
    "tag", ["latest", "LATEST", "canary", "deadbeef", "20270102", "A" * 64, "a/b", "a:b", "", ".."]
)
def test_no_tag_can_shadow_another_reference(lite, tag):
    reply = lite.http.post("/repos/-/bot/tags", json={"tag_name": tag, "commit_hash": commit(lite, "bot", "a")})
    assert reply.status_code == 422 and repr(tag) in reply.json()["detail"]


def test_a_canary_needs_its_tag_and_goes_with_it(lite):
    made = commit(lite, "bot", "a")
    with pytest.raises(NotFound, match="no tag 'prod'"):
        canary(lite, "bot", made, 10)
    commit(lite, "bot", "b", "prod")
    for percent in (0, 101, float("nan")):
        with pytest.raises(Invalid):
            canary(lite, "bot", made, percent)
    canary(lite, "bot", made, 10)
    assert lite.http.delete("/repos/-/bot/tags/canary").status_code == 422
    lite.api.request("DELETE", "/repos/-/bot/tags/prod")
    assert (pulled(lite, "canary"), lite.api.get("/repos/-/bot/tags")) == (None, [])


STEP = st.tuples(
    st.sampled_from(["prod", "staging", "canary"]),
    st.sampled_from(["a" * 64, "b" * 64, "c" * 64, None]),
    st.sampled_from(["move", "promote", "rollback"]),
)


@given(st.lists(STEP, min_size=1, max_size=12))
def test_after_any_history_the_live_commit_is_servable_and_a_withdrawn_one_is_not(steps):
    at, log = {}, []
    for tag, target, kind in steps:
        share = ("prod", 10.0) if tag == "canary" else (None, None)
        if tag != "canary" or at.get("prod"):
            log.append(TagMove("bot", tag, 0, at.get(tag), target, kind, None, "me", kind == "promote", *share, None))
            at[tag] = target
        if not at.get("prod"):
            continue
        view = PromptView("bot", None, [], log)
        pointer = view.pointer("prod")
        assert pointer.commit == at["prod"] and set(pointer.live) <= set(pointer.servable)
        if at.get("canary"):
            assert view.pointer("canary").commit in pointer.live
        if (last := log[-1]).tag == "prod" and last.kind == "rollback" and last.previous != last.commit:
            assert last.previous not in pointer.servable
