"""Every prompt method of the LangSmith SDK, against a real server."""

import asyncio

import langsmith
import pytest
from langchain_core.messages import SystemMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.prompts.structured import StructuredPrompt
from langchain_openai import ChatOpenAI
from langsmith.utils import LangSmithConflictError, LangSmithError, LangSmithNotFoundError, LangSmithUserError
from pydantic import BaseModel

from support.prompts import commit
from tiebreak.client.prompt_store import pull

pytestmark = pytest.mark.filterwarnings("ignore:.* is in beta")


def chat(text, **options):
    return ChatPromptTemplate([("user", text)], **options)


def hash_of(sdk, reference):
    return sdk.pull_prompt_commit(reference).commit_hash


def test_push_then_pull_by_tag_hash_prefix_and_latest(ws):
    url = ws.sdk.push_prompt("greeter", object=chat("Hello {who}"), commit_tags=["prod", "v1"], commit_description="A")
    first = hash_of(ws.sdk, "greeter")
    assert f"/prompts/greeter/{first[:8]}" in url
    ws.sdk.create_commit("greeter", chat("Hi {who}"), parent_commit_hash=first[:8])

    for ref in ("prod", "v1", first, first[:8]):
        pulled = ws.sdk.pull_prompt(f"greeter:{ref}")
        assert pulled.format_messages(who="Ada")[0].content == "Hello Ada"
        assert pulled.metadata["lc_hub_commit_hash"] == first
    assert ws.sdk.pull_prompt("greeter").format_messages(who="Ada")[0].content == "Hi Ada"
    new, old = ws.sdk.list_prompt_commits("greeter")
    assert (new.parent_commit_hash, new.parent_id, old.description, old.parent_id) == (first, old.id, "A", None)
    with pytest.raises(LangSmithNotFoundError, match="at least 8 characters"):
        ws.sdk.pull_prompt(f"greeter:{first[:7]}")


def test_pushing_the_same_content_tags_the_existing_commit(ws):
    def same():  # LangChain gives the literal message a new ID each time
        return ChatPromptTemplate([SystemMessage("Be kind"), ("user", "{q}")])

    ws.sdk.push_prompt("bot", object=chat("root"))
    root = hash_of(ws.sdk, "bot")
    ws.sdk.push_prompt("bot", object=chat("old"), commit_tags="staging")
    old = hash_of(ws.sdk, "bot")
    ws.sdk.push_prompt("bot", object=same())
    ws.sdk.push_prompt("bot", object=same(), commit_tags="staging")
    assert hash_of(ws.sdk, "bot:staging") == hash_of(ws.sdk, "bot") != old

    ws.sdk.push_prompt("bot", object=chat("old"), parent_commit_hash=root, commit_tags="staging")
    assert hash_of(ws.sdk, "bot:staging") == old
    assert ws.sdk.get_prompt("bot").num_commits == 3


def test_a_stale_parent_is_a_conflict(ws):
    first, _ = commit(ws, "bot", "one"), commit(ws, "bot", "two")
    with pytest.raises(LangSmithConflictError):
        ws.sdk.push_prompt("bot", object=chat("three"), parent_commit_hash=first)


def test_model_settings_are_inside_the_commit(lite, closed_url):
    def push(temperature, **options):
        model = ChatOpenAI(model="m", api_key="k", base_url=closed_url, temperature=temperature)
        lite.sdk.push_prompt("bot", object=chat("{q}") | model, **options)
        return hash_of(lite.sdk, "bot")

    def temperature(ref):
        return lite.sdk.pull_prompt(f"bot:{ref}", include_model=True, secrets={"OPENAI_API_KEY": "k"}).last.temperature

    cool, warm = push(0.1, commit_tags="prod"), push(0.8)
    assert cool != warm
    assert [temperature(ref) for ref in (cool, "prod", "latest")] == [0.1, 0.1, 0.8]
    assert isinstance(lite.sdk.pull_prompt("bot:prod"), ChatPromptTemplate)


def test_a_structured_prompt_with_its_model_comes_back_as_a_chain(lite, closed_url):
    schema = {"title": "Verdict", "description": "Who won", "type": "object", "properties": {"won": {"type": "string"}}}
    model = ChatOpenAI(model="m", api_key="k", base_url=closed_url)
    lite.sdk.push_prompt("judge", object=StructuredPrompt([("user", "{q}")], schema) | model)
    chain = lite.sdk.pull_prompt("judge", include_model=True, secrets={"OPENAI_API_KEY": "k"})
    assert isinstance(chain.first, StructuredPrompt) and len(chain.steps) == 3
    described = pull(lite.api, "judge").to_openai(q="?")["response_format"]["json_schema"]
    assert (described["name"], described["schema"]["properties"]) == ("Verdict", schema["properties"])


def test_mustache_braces_survive_the_round_trip(lite):
    text = 'Give {} or { } or {"ok": true} for {{item}}'
    lite.sdk.push_prompt("braces", object=chat(text, template_format="mustache"))
    theirs, ours = lite.sdk.pull_prompt("braces"), pull(lite.api, "braces")
    assert theirs.input_variables == list(ours.variables) == ["item"]
    expected = text.replace("{{item}}", "tea")
    assert theirs.format_messages(item="tea")[0].content == ours.format(item="tea")[0]["content"] == expected


def test_create_update_like_list_and_delete(ws):
    sdk = ws.sdk
    made = sdk.create_prompt("alpha", description="Says 50% hello", readme="# Alpha", tags=["demo"])
    assert (made.repo_handle, made.readme, made.tags, made.num_commits) == ("alpha", "# Alpha", ["demo"], 0)
    sdk.push_prompt("bêta", object=chat("b"))
    assert sdk.like_prompt("alpha") == sdk.like_prompt("alpha") == {"likes": 1}

    def names(**options):
        return [repo.repo_handle for repo in sdk.list_prompts(**options).repos]

    assert names() == ["bêta", "alpha"]
    assert names(sort_field="num_likes") == names(sort_direction="asc") == ["alpha", "bêta"]
    assert names(query="50%") == names(query="DEMO") == names(offset=1, limit=1) == ["alpha"]
    assert names(is_public=True) == []
    assert sdk.unlike_prompt("alpha") == {"likes": 0}

    sdk.update_prompt("bêta", description="Second", is_archived=True)
    assert (names(), names(is_archived=True), sdk.get_prompt("bêta").description) == (["alpha"], ["bêta"], "Second")
    assert sdk.pull_prompt("bêta").format_messages()[0].content == "b"
    sdk.delete_prompt("bêta")
    assert sdk.get_prompt("bêta") is None
    with pytest.raises(LangSmithNotFoundError):
        sdk.pull_prompt("bêta")


def test_history_is_paged(lite):
    made = [commit(lite, "long", str(number)) for number in range(102)]
    assert [each.commit_hash for each in lite.sdk.list_prompt_commits("long")] == made[::-1]
    assert [each.commit_hash for each in lite.sdk.list_prompt_commits("long", offset=1, limit=2)] == made[-2:-4:-1]


def test_the_async_client(ws):
    async def use():
        async with langsmith.AsyncClient(api_url=f"{ws.url}/api/v1", api_key=ws.key, disable_prompt_cache=True) as sdk:
            await sdk.create_prompt("bot", description="d")
            await sdk.create_commit("bot", chat("one"), tags="prod")
            await sdk.push_prompt("bot", object=chat("two"), readme="r")
            assert (await sdk.pull_prompt("bot:prod")).format_messages()[0].content == "one"
            hashes = [each.commit_hash async for each in sdk.list_prompt_commits("bot")]
            assert hashes[1] == (await sdk.pull_prompt_commit("bot:prod")).commit_hash
            assert (await sdk.like_prompt("bot"), await sdk.unlike_prompt("bot")) == ({"likes": 1}, {"likes": 0})
            await sdk.update_prompt("bot", tags=["x"])
            [repo] = (await sdk.list_prompts()).repos
            assert (repo.description, repo.readme, repo.tags, repo.last_commit_hash) == ("d", "r", ["x"], hashes[0])
            await sdk.delete_prompt("bot")
            assert await sdk.get_prompt("bot") is None

    asyncio.run(use())


def test_what_could_not_be_pulled_is_refused_with_a_reason(lite):
    class Verdict(BaseModel):
        won: str

    with pytest.raises(LangSmithUserError, match="another tenant"):
        lite.sdk.push_prompt("billing/refund", object=chat("x"))
    with pytest.raises(LangSmithError, match="cannot name a prompt"):
        lite.sdk.push_prompt("two words", object=chat("x"))
    with pytest.raises(LangSmithError, match="Give an output schema as a dictionary"):
        lite.sdk.push_prompt("typed", object=StructuredPrompt([("user", "x")], Verdict))


def test_an_application_key_only_pulls_and_only_its_own_workspace(ws, lite):
    made, app = commit(ws, "bot", "text", "prod"), ws.as_role("application")
    assert hash_of(app.sdk, "bot:prod") == made
    assert app.http.get("/repos").status_code == app.http.delete("/repos/-/bot/tags/prod").status_code == 403
    assert lite.http.get(f"/commits/-/bot/{made}").status_code == 404
