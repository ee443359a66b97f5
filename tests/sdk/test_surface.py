"""Keeps the table in docs/langsmith.md complete and true."""

import ast
import asyncio
import inspect
import re
from pathlib import Path
from uuid import uuid4

import langsmith
import pytest
from langsmith.utils import LangSmithError

from support.needs import ROOT

LOCAL_SETTINGS = {"api_key", "headers", "workspace_id", "tracing_mode"}
ID = uuid4()


def documented(status):
    rows = re.findall(rf"^\|[^|]+\| {status} \|(.+)\|$", (ROOT / "docs" / "langsmith.md").read_text(), re.MULTILINE)
    return re.findall(r"`(\w+)`", "".join(rows))


def test_the_table_lists_each_public_member_once():
    members = inspect.getmembers(langsmith.Client, lambda member: callable(member) or isinstance(member, property))
    public = {name for name, _ in members if not name.startswith("_")} - LOCAL_SETTINGS
    assert sorted(documented("supported") + documented("out of scope")) == sorted(public)


def test_each_supported_member_is_used_by_some_test():
    used = set()
    for file in (ROOT / "tests").rglob("test_*.py"):
        for node in ast.walk(ast.parse(file.read_text())) if "node_modules" not in file.parts else ():
            if isinstance(node, ast.Attribute) and re.search(r"(sdk|client)$", ast.unparse(node.value)):
                used.add(node.attr)
    assert sorted(set(documented("supported")) - used) == []


def generated_routes(*resources):
    for resource in resources:
        folder = Path(langsmith.__file__).parent / "resources" / resource
        for file in sorted(folder.glob("*.py")) or [folder.with_suffix(".py")]:
            for verb, path, rest in re.findall(
                r'self\._(\w+)\(\s*(?:path_template\(\s*)?"(/[^"]+)"(.*?)\n {8}\)', file.read_text(), re.DOTALL
            ):
                verb = "post" if 'method="post"' in rest else verb.removesuffix("_api_list")
                yield verb.upper(), re.sub(r"\{\w+\}", str(ID), path).replace(f"/run/{ID}", "/run/0")


@pytest.mark.slow
def test_each_route_of_the_generated_resources_is_served_or_refused_by_name(lite):
    routes = set(generated_routes("runs", "traces", "threads", "sessions", "datasets", "annotation_queues"))
    routes |= set(generated_routes("evaluators", "online_evaluators"))
    assert len(routes) > 70
    replies = {route: lite.http.request(*route, json={}) for route in routes}
    assert [route for route, reply in replies.items() if reply.status_code >= 500] == []
    unrouted = ("Not Found", "Method Not Allowed", '"path.')
    assert sorted(route for route, reply in replies.items() if any(text in reply.text for text in unrouted)) == []


def test_each_route_of_the_other_resources_is_refused(lite):
    routes = set(generated_routes("agents", "sandboxes", "public", "fleet", "data_planes"))
    assert len(routes) > 40
    assert sorted(route for route in routes if "Not supported" not in lite.http.request(*route, json={}).text) == []


REFUSED = {
    "share_run": lambda sdk: sdk.share_run(ID),
    "share_dataset": lambda sdk: sdk.share_dataset(ID),
    "read_shared_dataset": lambda sdk: sdk.read_shared_dataset(str(ID)),
    "pull_agent": lambda sdk: sdk.pull_agent("helper"),
    "list_skills": lambda sdk: sdk.list_skills(),
    "list_project_issues": lambda sdk: sdk.list_project_issues("app"),
    "poll_insights": lambda sdk: sdk.poll_insights(id=ID, project_id=ID),
    "generate_insights": lambda sdk: sdk.generate_insights(chat_histories=[]),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", REFUSED)
def test_the_classic_client_does_not_retry_a_refusal(lite, name):
    replies = []
    lite.sdk.session.hooks["response"].append(lambda reply, **_: replies.append(reply))
    with pytest.raises(LangSmithError, match="Not supported: Tiebreak does not offer"):
        REFUSED[name](lite.sdk)
    assert [len(reply.raw.retries.history) for reply in replies if not reply.ok] == [0]


def test_the_generated_client_does_not_retry_a_refusal(lite):
    with pytest.raises(langsmith.BadRequestError, match="Not supported") as refusal:
        asyncio.run(lite.sdk.sandboxes.boxes.retrieve("box"))
    assert refusal.value.request.headers["x-stainless-retry-count"] == "0"
