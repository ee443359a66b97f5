import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from uuid import UUID, uuid4

import langsmith
import pytest
from langsmith.utils import LangSmithConflictError, LangSmithError, LangSmithNotFoundError

from support.servers import Workspace
from tiebreak.server import clock
from tiebreak.server.access.tables import members_table, users_table
from tiebreak.server.reviews.queues import reviewers, store

TONE = {"type": "categorical", "categories": [{"value": 0, "label": "rude"}, {"value": 1, "label": "kind"}]}


def traced(ws, count, **fields):
    ids, now = [uuid4() for _ in range(count)], datetime.now(UTC)
    common = {"name": "answer", "run_type": "chain", "session_name": "app", "start_time": now.isoformat()} | fields
    posts = [common | {"id": str(run_id), "inputs": {"n": n}} for n, run_id in enumerate(ids)]
    ws.http.post("/runs/batch", json={"post": posts}).raise_for_status()
    return ids


def colleague(ws, name, role="editor"):
    person = replace(ws.who, user_id=uuid4(), name=name)
    with ws.db.write() as tx:
        tx.conn.execute(users_table.insert().values(id=person.user_id, name=name))
        tx.conn.execute(members_table.insert().values(workspace_id=ws.id, user_id=person.user_id, role=role))
    return Workspace(ws.server, person, role)


class Queue:
    def __init__(self, ws, size, **settings):
        self.id = ws.http.post("/annotation-queues", json={"name": "triage"} | settings).json()["id"]
        self.path = f"/platform/annotation-queues/{self.id}"
        added = ws.http.post(f"/annotation-queues/{self.id}/runs", json=list(map(str, traced(ws, size))))
        self.items = [item["id"] for item in added.json()]

    def mark(self, person, status, index=0):
        return person.http.post(
            f"/platform/annotation-queues/items/{self.items[index]}/status", json={"status": status}
        )

    def answer(self, person, key, index=0, **answer):
        return person.http.put(f"{self.path}/items/{self.items[index]}/reviews/{key}", json=answer)

    def section(self, person, status, **filters):
        page = person.http.get(f"{self.path}/items", params={"status": status} | filters).json()
        return [self.items.index(item["id"]) for item in page["items"]]


def test_a_queue_keeps_its_rubric_through_changes(ws):
    ws.sdk.create_feedback_config("tone", feedback_config=TONE)
    when_rude = {"join": "all", "rules": [{"key": "tone", "op": "is", "values": [0]}]}
    rubric = [{"feedback_key": "tone", "is_required": True}, {"feedback_key": "why", "visible_if": when_rude}]
    queue = ws.sdk.create_annotation_queue(name="50% rude", rubric_instructions="Be fair.", rubric_items=rubric)
    assert queue.rubric_items[0]["feedback_config"].feedback_config == TONE

    reworded = [queue.rubric_items[0], {"feedback_key": "why", "description": "Quote it."}]
    ws.sdk.update_annotation_queue(queue.id, description="Weekly", rubric_items=reworded)
    read = ws.sdk.read_annotation_queue(queue.id)
    assert (read.name, read.description, read.rubric_instructions) == ("50% rude", "Weekly", "Be fair.")
    assert read.rubric_items[1] == {"feedback_key": "why", "description": "Quote it.", "visible_if": when_rude}
    with pytest.raises(LangSmithError, match="not an earlier item"):
        ws.sdk.update_annotation_queue(queue.id, rubric_items=rubric[::-1])


def test_queues_have_distinct_names_and_stay_in_their_workspace(ws):
    first, second = (ws.sdk.create_annotation_queue(name=name) for name in ("50% rude", "500 rude"))
    assert ws.sdk.create_annotation_queue(name=first.name, queue_id=first.id) == first
    with pytest.raises(LangSmithConflictError):
        ws.sdk.create_annotation_queue(name=first.name)
    with pytest.raises(LangSmithConflictError):
        ws.sdk.update_annotation_queue(second.id, name=first.name)
    assert [each.id for each in ws.sdk.list_annotation_queues(name_contains="0% R")] == [first.id]
    with pytest.raises(LangSmithNotFoundError):
        Workspace(ws.server).sdk.delete_annotation_queue(first.id)

    ws.sdk.delete_annotation_queue(first.id)
    assert [each.id for each in ws.sdk.list_annotation_queues()] == [second.id]


@pytest.mark.slow
def test_runs_are_queued_once_and_in_order(ws):
    ids, queue = traced(ws, 130), ws.sdk.create_annotation_queue(name="triage")
    ws.sdk.add_runs_to_annotation_queue(queue.id, run_ids=ids[1:])
    first = ws.sdk.read_run(ids[0])
    keys = [{"run_id": run_id, "session_id": first.session_id, "start_time": first.start_time} for run_id in ids[:2]]
    ws.sdk.add_runs_to_annotation_queue(queue.id, runs=keys)
    ws.sdk.delete_run_from_annotation_queue(queue.id, run_id=ids[2])

    assert [run.id for run in ws.sdk.list_runs_from_annotation_queue(queue.id)] == [ids[1], *ids[3:], ids[0]]
    assert ws.sdk.get_run_from_annotation_queue(queue.id, index=1).inputs == {"n": 3}
    with pytest.raises(LangSmithNotFoundError):
        ws.sdk.get_run_from_annotation_queue(queue.id, index=129)


def test_an_unknown_run_is_named_and_nothing_is_added(ws):
    queue, [foreign] = ws.sdk.create_annotation_queue(name="triage"), traced(Workspace(ws.server), 1)
    with pytest.raises(LangSmithNotFoundError, match=str(foreign)):
        ws.sdk.add_runs_to_annotation_queue(queue.id, run_ids=[*traced(ws, 1), foreign])
    assert list(ws.sdk.list_runs_from_annotation_queue(queue.id)) == []


def test_deleting_a_project_takes_its_runs_out_of_queues(ws):
    queue = Queue(ws, 2)
    queue.mark(ws, "viewed")
    ws.sdk.delete_project(project_name="app")
    assert queue.section(ws, "open") == []


def test_a_reservation_keeps_others_off_until_it_lapses(ws, monkeypatch):
    queue, other = Queue(ws, 2), colleague(ws, "second")
    assert [queue.mark(ws, "viewed").status_code for _ in range(2)] == [200, 200]
    assert (queue.section(ws, "needs_my_review"), queue.section(other, "needs_my_review")) == ([0, 1], [1])
    assert queue.mark(other, "viewed").status_code == 409

    monkeypatch.setattr(clock, "now", lambda: datetime.now(UTC) + timedelta(minutes=6))
    assert queue.mark(other, "viewed").status_code == 200
    assert queue.mark(ws, "completed").json()["is_archived"]


def test_racing_reviewers_take_only_as_many_places_as_there_are(ws):
    queue, people = Queue(ws, 1, num_reviewers_per_item=2), [colleague(ws, f"r{n}") for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        statuses = sorted(pool.map(lambda person: queue.mark(person, "viewed").status_code, people))
    assert statuses == [200, 200, 409, 409, 409, 409]


def test_an_item_waits_for_its_number_of_people(ws):
    queue, other = Queue(ws, 2, num_reviewers_per_item=2), colleague(ws, "second")
    for key_of_one_person in (ws, ws.as_role("editor")):
        assert not queue.mark(key_of_one_person, "completed").json()["is_archived"]
    assert queue.mark(ws.as_role("ci"), "completed").status_code == 403
    assert (queue.section(ws, "needs_others_review"), queue.section(ws, "needs_my_review")) == ([0], [1])

    assert queue.mark(other, "completed").json()["is_archived"]
    assert not queue.mark(other, None).json()["is_archived"]
    ws.http.patch(f"/annotation-queues/{queue.id}", json={"num_reviewers_per_item": 1})
    assert queue.section(ws, "archived") == [0]


def test_an_assigned_queue_waits_for_everyone_assigned(ws):
    queue = Queue(ws, 1, reviewer_access_mode="assigned")
    first, second = colleague(ws, "first", "reviewer"), colleague(ws, "second")
    for person in (first, second):
        ws.http.post(f"{queue.path}/reviewers", json={"identity_id": str(person.who.user_id)}).raise_for_status()
    assert ws.http.post(f"{queue.path}/reviewers", json={"identity_id": str(uuid4())}).status_code == 400
    assert queue.mark(ws, "completed").status_code == 403
    assert not queue.mark(first, "completed").json()["is_archived"]
    roster = ws.http.get(f"{queue.path}/reviewers").json()["items"]
    assert [(each["completed_count"], each["pending_count"]) for each in roster] == [(1, 0), (0, 1)]

    ws.http.delete(f"{queue.path}/reviewers/{second.who.user_id}")
    assert queue.section(ws, "archived") == [0]


def test_disagreement_is_hidden_until_the_end_and_then_settled(ws):
    ws.sdk.create_feedback_config("tone", feedback_config=TONE)
    queue = Queue(ws, 1, num_reviewers_per_item=2, rubric_items=[{"feedback_key": "tone"}])
    other, item = colleague(ws, "second"), f"{queue.path}/items/{queue.items[0]}"
    assert queue.answer(ws, "tone", value="curt").status_code == 422
    queue.answer(ws, "tone", value="kind")
    queue.answer(ws, "tone", value="rude")
    queue.mark(ws, "completed")
    assert "rude" not in queue.answer(other, "tone", score=1).text
    assert other.http.get(f"{item}/reviews").status_code == 404
    queue.mark(other, "completed")

    [tone] = ws.http.get(f"{item}/reviews").json()["keys"]
    assert (tone["state"], tone["answer"]) == ("disagreed", None)
    assert [each["answer"]["value"] for each in tone["reviews"]] == ["rude", "kind"]
    assert queue.section(ws, "archived", has_unresolved_keys=True) == [0]

    assert ws.http.put(f"{item}/finals/tone", json={"score": 0}).json()["answer"] == {"score": 0, "value": "rude"}
    assert queue.section(ws, "archived", has_unresolved_keys=True) == []
    assert sorted(each.key for each in ws.sdk.list_feedback()) == ["tone", "tone", "tone.final"]


def test_cursors_skip_nothing_while_items_are_completed(ws):
    queue, seen, cursor = Queue(ws, 5), [], ""
    while cursor is not None:
        page = ws.http.get(f"{queue.path}/items", params={"page_size": 2, "cursor": cursor}).json()
        seen += [queue.items.index(item["id"]) for item in page["items"]]
        queue.mark(ws, "completed", seen[-1])
        cursor = page["next_cursor"]
    assert seen == [0, 1, 2, 3, 4]
    assert queue.section(ws, "archived") == [4, 3, 1]
    assert queue.section(ws, "archived", direction="backward", page_size=2) == [3, 1]
    assert ws.http.get(f"{queue.path}/items", params={"cursor": "x"}).status_code == 422


@pytest.mark.slow
def test_the_generated_client_runs_a_review(lite):
    lite.sdk.create_feedback_config("tone", feedback_config=TONE | {"allows_multiple_categories": True})
    run_ids = [str(each) for each in traced(lite, 3, extra={"metadata": {"thread_id": "chat"}})]
    project = str(lite.sdk.read_project(project_name="app").id)
    dataset, me = str(lite.sdk.create_dataset("fixes").id), str(lite.who.user_id)

    async def review(queues):
        made = await queues.annotation_queues(
            name="q", default_dataset=dataset, rubric_items=[{"feedback_key": "tone"}]
        )
        await queues.update(made.id, reservation_minutes=30, metadata={"team": "a"})
        await queues.reviewers.create(made.id, identity_id=me)
        read = await queues.retrieve(made.id)
        assert (read.reservation_minutes, read.default_dataset, read.assigned_reviewers[0].id) == (30, dataset, me)

        first, second, third = await queues.runs.create(made.id, body=run_ids)
        thread_item = {"item_type": "THREAD", "thread_id": "chat", "project_id": project}
        [thread] = (await queues.items.create(made.id, items=[thread_item])).items
        await queues.items.update(first.id, queue_id=made.id, added_at=datetime.now(UTC))
        waiting = [each.id async for each in queues.items.list(made.id, status="needs_my_review", page_size=3)]
        assert waiting == [second.id, third.id, thread.id, first.id]
        place = await queues.items.retrieve_placement(thread.id, queue_id=made.id)
        page = await queues.items.list(made.id, status=place.section, cursor=place.cursor)
        assert (place.position, page.items[0].id) == (2, thread.id)

        where = {"queue_id": made.id, "item_id": thread.id}
        await queues.items.set_review("tone", values=["kind", "rude"], **where)
        assert (await queues.items.create_status(thread.id, status="completed")).is_archived
        assert (await queues.items.set_final("tone", value="kind", **where)).has_final
        await queues.items.clear_final("tone", **where)
        [tone] = (await queues.items.retrieve_reviews(thread.id, queue_id=made.id)).keys
        assert (tone.has_final, tone.answer.values) == (False, ["rude", "kind"])
        assert [each["thread_id"] for each in await queues.export(made.id)] == ["chat"]
        assert (await queues.retrieve_total_archived(made.id)).size == 1

        await queues.items.delete_all(made.id, item_ids=[second.id])
        await queues.runs.delete_all(made.id, delete_all=True, exclude_run_ids=run_ids[:2])
        assert [run.queue_run_id for run in await queues.runs.list(made.id)] == [first.id]
        assert [each.name for each in await queues.retrieve_queues(run_ids[0])] == ["q"]
        assert [each.total_runs async for each in queues.retrieve_annotation_queues(assigned_to_me=True)] == [1]
        await queues.reviewers.delete(me, queue_id=made.id)
        await queues.delete(made.id)
        with pytest.raises(langsmith.NotFoundError):
            await queues.items.retrieve_count(made.id, status="open")

    asyncio.run(review(lite.sdk.annotation_queues))


def test_only_unassigned_members_who_may_review_are_offered_for_assignment(ws):
    queue, ann = Queue(ws, 2), colleague(ws, "Ann")
    colleague(ws, "Bob")
    colleague(ws, "Vic", "viewer")
    other = ws.http.post("/annotation-queues", json={"name": "other"}).json()["id"]
    ws.http.post(f"/annotation-queues/{other}/invitations", json={"name": "Gus"}).raise_for_status()
    ws.http.post(f"{queue.path}/reviewers", json={"identity_id": str(ann.who.user_id)}).raise_for_status()
    assert [each["name"] for each in ws.http.get(f"/annotation-queues/{other}/invitations").json()] == ["Gus"]
    with ws.db.read() as conn:
        offered = reviewers.assignable(conn, store.get_queue(conn, ws.id, UUID(queue.id)))
    assert {name for _, name in offered} == {"Bob", "owner"}
