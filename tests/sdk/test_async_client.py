"""`AsyncClient` spells its paths, booleans and times differently from `Client`."""

import asyncio
from datetime import UTC, datetime
from uuid import uuid4

import langsmith
import pytest
from langchain_core.prompts import ChatPromptTemplate


@pytest.fixture(params=["", "/api/v1"])
def drive(lite, request):
    async def with_client(steps):
        async with langsmith.AsyncClient(api_url=lite.url + request.param, api_key=lite.key) as client:
            await steps(client)

    return lambda steps: asyncio.run(with_client(steps))


def test_runs_feedback_and_queues(drive):
    async def steps(client):
        project, run_id = await client.create_project("app"), uuid4()
        await client.create_run(
            "answer", {"q": "007"}, "chain", id=run_id, project_name="app", start_time=datetime.now(UTC)
        )
        await client.update_run(run_id, outputs={"a": 1}, end_time=datetime.now(UTC))
        assert [run.outputs async for run in client.list_runs(project_name="app")] == [{"a": 1}]
        assert (await client.read_run(run_id)).inputs == {"q": "007"}

        await client.create_feedback_config("stars", feedback_config={"type": "continuous", "min": 1, "max": 5})
        await client.update_feedback_config("stars", is_lower_score_better=True)
        assert [each.is_lower_score_better async for each in client.list_feedback_configs()] == [True]
        given = await client.create_feedback(run_id, "stars", score=2, session_id=project.id)
        link = await client.create_presigned_feedback_token(run_id, "stars", session_id=project.id)
        await client.create_feedback_from_token(link.url, score=4)
        assert (await client.read_feedback(given.id)).score == 2
        await client.delete_feedback(given.id)
        assert [each.score async for each in client.list_feedback(run_ids=[run_id])] == [4]

        queue = await client.create_annotation_queue(name="triage")
        await client.update_annotation_queue(queue.id, name="weekly")
        await client.add_runs_to_annotation_queue(queue.id, run_ids=[run_id])
        assert (await client.read_annotation_queue(queue.id)).name == "weekly"
        assert (await client.get_run_from_annotation_queue(queue.id, index=0)).id == run_id
        await client.delete_run_from_annotation_queue(queue.id, run_id=run_id)
        assert [run async for run in client.list_runs_from_annotation_queue(queue.id)] == []
        await client.delete_annotation_queue(queue.id)
        assert [each async for each in client.list_annotation_queues()] == []

        await client.delete_project(project_id=project.id)
        assert [each async for each in client.list_feedback()] == []

    drive(steps)


def test_datasets(drive):
    async def steps(client):
        dataset = await client.create_dataset("billing/eu 50%")
        made = await client.create_example({"zip": "00731"}, {"city": "Ponce"}, dataset_name=dataset.name)
        assert (await client.read_example(made.id)).outputs == {"city": "Ponce"}
        assert [each.inputs async for each in client.list_examples(dataset_name=dataset.name)] == [{"zip": "00731"}]
        await client.delete_dataset(dataset.id)
        assert [each async for each in client.list_datasets()] == []

    drive(steps)


def test_prompts(drive):
    async def steps(client):
        for text, tags in (("Hi {name}", ["trial"]), ("Hello {name}", None)):
            await client.push_prompt("greeter", object=ChatPromptTemplate([("human", text)]), commit_tags=tags)
        pulled = await client.pull_prompt("greeter:trial", skip_cache=True)
        assert pulled.format_messages(name="you")[0].content == "Hi you"
        assert len([each async for each in client.list_prompt_commits("greeter")]) == 2
        await client.update_prompt("greeter", description="Says hello")
        assert [each.description for each in (await client.list_prompts()).repos] == ["Says hello"]
        await client.delete_prompt("greeter")
        assert await client.get_prompt("greeter") is None

    drive(steps)
