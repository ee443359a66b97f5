from datetime import UTC, datetime, timedelta
from uuid import uuid4

import httpx2
import pytest
from langsmith.utils import LangSmithConflictError, LangSmithError, LangSmithNotFoundError

from support.servers import Workspace

PROJECT = uuid4()
STARS = {"type": "continuous", "min": 1, "max": 5}
TONE = {"type": "categorical", "categories": [{"value": 0, "label": "rude"}, {"value": 1, "label": "kind"}]}


def give(ws, key="stars", run_id=None, **fields):
    return ws.sdk.create_feedback(run_id or uuid4(), key, session_id=PROJECT, **fields)


def test_feedback_is_created_changed_and_deleted_before_its_run_exists(ws):
    sent = give(ws, score=True, value={"id": 7 * 10**19}, comment="a\x00b", correction={"answer": "007"})
    read = ws.sdk.read_feedback(sent.id)
    for name in ("run_id", "session_id", "key", "score", "value", "comment", "correction", "created_at"):
        assert getattr(read, name) == getattr(sent, name)

    ws.sdk.update_feedback(sent.id, score=0.25, comment=None)
    changed = ws.sdk.read_feedback(sent.id)
    assert (changed.score, changed.comment, changed.correction) == (0.25, None, {"answer": "007"})
    assert changed.modified_at > read.modified_at

    ws.sdk.delete_feedback(sent.id)
    with pytest.raises(LangSmithNotFoundError):
        ws.sdk.read_feedback(sent.id)
    assert ws.http.get("/audit").json()[0]["action"] == "feedback.delete"


def test_lists_are_filtered_and_paged(ws):
    run_id = uuid4()
    judged = give(ws, "tone", run_id, value="kind", feedback_source_type="model")
    scored = [give(ws, run_id=run_id, score=score).id for score in range(3)]
    give(ws)

    assert [each.id for each in ws.sdk.list_feedback(run_ids=[run_id], feedback_key=["stars"])] == scored
    assert [each.id for each in ws.sdk.list_feedback(feedback_source_type=["model"])] == [judged.id]
    assert [each.id for each in ws.sdk.list_feedback(has_score=True, session=[PROJECT], offset=1)] == scored[1:]
    assert list(Workspace(ws.server).sdk.list_feedback(run_ids=[run_id])) == []


def test_an_application_key_cannot_touch_others_feedback(lite):
    app, theirs = lite.as_role("application"), give(lite, score=1)
    for attempt in (
        lambda: give(app, score=5, feedback_id=theirs.id),
        lambda: app.sdk.update_feedback(theirs.id, score=5),
        lambda: app.sdk.delete_feedback(theirs.id),
    ):
        with pytest.raises(LangSmithError, match="changes only its own"):
            attempt()
    assert lite.sdk.read_feedback(theirs.id).score == 1


def test_an_owners_comment_does_not_vouch_for_a_score(lite):
    path = f"/feedback/{give(lite.as_role('application'), score=1).id}"
    assert lite.http.patch(path, json={"comment": "odd"}).json()["feedback_source"]["role"] == "application"
    assert lite.http.patch(path, json={"score": 0}).json()["feedback_source"]["role"] == "owner"
    editor = lite.as_role("editor")
    assert editor.http.patch(path, json={"comment": "fine"}).json()["feedback_source"]["role"] == "editor"


def test_a_config_is_created_once_changed_and_deleted(ws):
    made = ws.sdk.create_feedback_config("tone", feedback_config=TONE, is_lower_score_better=True)
    assert ws.sdk.create_feedback_config("tone", feedback_config=TONE) == made
    with pytest.raises(LangSmithError, match="already exists"):
        ws.sdk.create_feedback_config("tone", feedback_config=STARS)

    ws.sdk.add_feedback_categories("tone", [{"value": 2, "label": "warm"}])
    changed = ws.sdk.remove_feedback_categories("tone", [0])
    assert [each["label"] for each in changed.feedback_config["categories"]] == ["kind", "warm"]
    assert changed.is_lower_score_better
    with pytest.raises(LangSmithError, match="at least two"):
        ws.sdk.remove_feedback_categories("tone", [1])
    assert not ws.sdk.update_feedback_config("tone", is_lower_score_better=False).is_lower_score_better

    ws.sdk.delete_feedback_config("tone")
    assert list(ws.sdk.list_feedback_configs()) == []
    assert [each.is_deleted for each in ws.sdk.list_feedback_configs(include_all_configs=True)] == [True]
    assert ws.sdk.create_feedback_config("tone", feedback_config=STARS).feedback_config == STARS


def test_a_config_sent_with_feedback_is_kept_for_a_new_key_only(ws):
    give(ws, "100%_stars", score=3, feedback_config=STARS)
    give(ws, "100%_stars", score=1, feedback_config=TONE)
    assert [each.feedback_config for each in ws.sdk.list_feedback_configs(name_contains="%_ST")] == [STARS]


def test_an_enforced_config_refuses_scores_off_its_scale(ws):
    with pytest.raises(LangSmithError, match="role editor may not"):
        ws.as_role("editor").sdk.create_feedback_config("stars", feedback_config=STARS, is_enforced=True)
    ws.sdk.create_feedback_config("stars", feedback_config=STARS, is_enforced=True)
    with pytest.raises(LangSmithConflictError):
        ws.sdk.create_feedback_config("stars", feedback_config=TONE, is_enforced=True)

    kept = give(ws, score=5)
    with pytest.raises(LangSmithError, match="above the maximum 5"):
        give(ws, score=6)
    with pytest.raises(LangSmithError, match="below the minimum 1"):
        ws.sdk.update_feedback(kept.id, score=0)
    assert [each.score for each in ws.sdk.list_feedback()] == [5]


def test_a_link_holds_one_opinion_and_needs_no_key(ws):
    run_id, app = uuid4(), ws.as_role("application")
    link = app.sdk.create_presigned_feedback_token(run_id, "stars", feedback_config=STARS, session_id=PROJECT)

    assert httpx2.get(link.url, params={"score": 2}).status_code == 200
    assert httpx2.options(link.url).headers["access-control-allow-origin"] == "*"
    assert httpx2.post(link.url, json={"score": 4}).headers["access-control-allow-origin"] == "*"
    assert httpx2.post(link.url, json={"score": 9}).status_code == 422
    app.sdk.create_feedback_from_token(link.url, comment="better now", metadata={"page": "help"})

    [only] = ws.sdk.list_feedback(run_ids=[run_id])
    assert (only.score, only.comment, only.feedback_source.metadata) == (4, "better now", {"page": "help"})


def test_links_expire_and_never_overwrite_others_feedback(ws):
    run_id, past = uuid4(), datetime.now(UTC) - timedelta(seconds=1)
    old = ws.sdk.create_presigned_feedback_tokens(run_id, ["a", "b"], expiration=past, session_id=PROJECT)
    assert {each.id for each in ws.sdk.list_presigned_feedback_tokens(run_id)} == {each.id for each in old}
    assert "expired" in httpx2.post(old[0].url, json={"score": 1}).text
    assert httpx2.post(f"{ws.url}/feedback/tokens/{uuid4()}", json={"score": 1}).status_code == 404

    taken = give(ws, score=1)
    link = ws.sdk.create_presigned_feedback_token(run_id, "stars", feedback_id=taken.id, session_id=PROJECT)
    assert httpx2.post(link.url, json={"score": 5}).status_code == 403


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/feedback", {"key": "k", "run_id": "nope"}, "run_id"),
        ("/feedback", {"key": "k", "run_id": str(PROJECT), "score": 10**400}, "score"),
        ("/feedback", [], "body"),
        ("/feedback/tokens", [{"run_id": str(PROJECT)}], "feedback_key"),
        ("/feedback-configs", {"feedback_key": "k", "feedback_config": STARS | {"min": 9}}, "less than max"),
    ],
)
def test_malformed_input_names_the_field(lite, path, body, named):
    reply = lite.http.post(path, json=body)
    assert reply.status_code == 422
    assert named in reply.json()["detail"]


def test_someone_kept_out_of_a_project_pages_past_its_feedback_and_changes_the_rest(ws):
    runs = {"payroll": str(uuid4()), "public": str(uuid4())}
    for project, run_id in runs.items():
        ws.api.post("/runs", {"id": run_id, "name": "step", "run_type": "chain", "session_name": project})
    for score, project in enumerate(["payroll"] * 6 + ["public", "payroll"] * 4):
        last = ws.api.post("/feedback", {"run_id": runs[project], "key": "tone", "score": score})
    ws.api.request("PUT", "/restrictions", {"kind": "project", "name": "payroll", "people": []})
    editor = ws.as_role("editor").http

    pages = [editor.get("/feedback", params={"offset": offset, "limit": 3}).json() for offset in (0, 3, 6)]
    assert [[each["score"] for each in page] for page in pages] == [[6, 8, 10], [12], []]
    assert editor.patch(f"/feedback/{pages[0][0]['id']}", json={"score": 1}).json()["score"] == 1
    assert editor.post("/feedback", json={"id": last["id"], "run_id": runs["public"], "key": "tone"}).status_code == 403
