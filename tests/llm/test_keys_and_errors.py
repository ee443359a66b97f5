import asyncio

import httpx2
import openai
import pytest

from support.fake_provider import Reply
from tiebreak import TiebreakError
from tiebreak.llm.chat import ChatModel
from tiebreak.llm.errors import ModelMisconfigured, ModelTimedOut, ModelUnavailable, RateLimited, classify
from tiebreak.llm.spec import ModelSpec, family

SECRET = "sk-kept-in-the-environment"


def headers_sent(provider, spec):
    async def ask():
        async with ChatModel(spec) as model:
            await model.complete([{"role": "user", "content": "Hi"}])

    asyncio.run(ask())
    return provider.requests[-1].headers


def test_the_usual_key_goes_only_to_the_usual_place_unless_it_is_named(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    assert SECRET not in str(headers_sent(provider, provider.spec()))
    assert SECRET in headers_sent(provider, provider.spec(api_key_env="OPENAI_API_KEY"))["authorization"]
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    assert SECRET in headers_sent(provider, "openai:small")["authorization"]


def test_a_header_takes_its_secret_from_the_environment_and_no_error_repeats_it(provider, monkeypatch):
    spec = provider.spec(headers={"x-gateway": "team ${GATEWAY_KEY}"})
    with pytest.raises(TiebreakError, match="needs GATEWAY_KEY, which is not set"):
        ChatModel(spec)
    monkeypatch.setenv("GATEWAY_KEY", SECRET)
    assert headers_sent(provider, spec)["x-gateway"] == f"team {SECRET}"
    provider.script(Reply(f"{SECRET} is not a key", status=401))
    with pytest.raises(ModelMisconfigured, match=r"\[hidden\] is not a key"):
        headers_sent(provider, spec)


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("gpt-4o", {}, "names no provider"),
        ("opnai:gpt-4o", {}, "Did you mean 'openai'"),
        ("openai:gpt-4o", {"temperature": 0}, "go in `parameters`"),
        ("openai:gpt-4o", {"api_key_env": SECRET}, "not the key itself"),
        ("openai:gpt-4o", {"base_url": "http://me:secret@127.0.0.1/"}, "must not hold a password"),
    ],
)
def test_a_mistake_in_a_model_is_named(text, settings, message):
    with pytest.raises(TiebreakError, match=message):
        ModelSpec.parse(text, **settings)


def test_a_family_is_the_same_wherever_it_is_hosted():
    assert family("azure:my-gpt-4o") == family("openai:o3-mini") != family("openai:anthropic/claude-sonnet-4")


@pytest.mark.parametrize(
    ("status", "kind"), [(429, RateLimited), (503, ModelUnavailable), (401, ModelMisconfigured), (400, type(None))]
)
def test_failures_of_an_applications_own_client_are_told_apart(provider, status, kind):
    provider.script(Reply("no", status=status, headers={"retry-after": "7"}))
    client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="key", max_retries=0)
    with pytest.raises(RuntimeError) as raised:
        try:
            client.chat.completions.create(model="small", messages=[])
        except openai.APIError as error:
            raise RuntimeError("the application's own wrapper") from error
    found = classify(raised.value)
    assert (type(found), getattr(found, "retry_after", 7)) == (kind, 7)


def test_timeouts_and_missing_keys_are_recognised_and_ordinary_errors_are_not():
    errors = [httpx2.ReadTimeout("slow"), KeyError("MISTRAL_API_KEY"), KeyError("answer"), ValueError("429")]
    assert [type(classify(error)) for error in errors] == [ModelTimedOut, ModelMisconfigured, type(None), type(None)]
