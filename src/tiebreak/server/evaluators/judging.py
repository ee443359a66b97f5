"""Puts a questionnaire to a model, within the spend caps."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING
from uuid import UUID

import msgspec
import sqlalchemy as sa

from tiebreak import jsoncodec
from tiebreak.errors import TiebreakError
from tiebreak.judges.reading import UnreadableReply
from tiebreak.llm.errors import ModelError, ModelRejected, ModelTimedOut
from tiebreak.llm.prices import Prices, Usage, cost_of
from tiebreak.llm.spec import ModelSpec
from tiebreak.server.core.context import Server
from tiebreak.server.evaluators.definitions import Decision, Judge
from tiebreak.server.evaluators.questionnaire import Asked, Questionnaire
from tiebreak.server.evaluators.results import Result, Trouble
from tiebreak.server.evaluators.spend import Account, Cap
from tiebreak.server.models.calling import chat_model
from tiebreak.server.prompts import commits
from tiebreak.templates import read_manifest

if TYPE_CHECKING:
    from tiebreak.llm.chat import ChatModel

CAPPED_MAX_TOKENS = 2048
_ASSUMED_PRICES = Prices(input=2, output=10)
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_FRAMING_TOKENS = 300
"""What a provider may add around the messages and the schema."""


def questionnaire_for(
    conn: sa.Connection, workspace_id: UUID, definition: Judge | Decision
) -> tuple[Questionnaire, str | None]:
    """Return it with the hash of its prompt, if that is in the hub. A tag is followed as it moves."""
    if isinstance(definition, Judge) and (prompt := definition.prompt_repo_handle):
        commit = commits.resolve(conn, workspace_id, prompt, definition.commit_hash_or_tag or "latest")
        return Questionnaire(definition, read_manifest(commit.manifest)), commit.hash
    return Questionnaire(definition), None


def model_for(
    server: Server, workspace_id: UUID, definition: Judge | Decision, questionnaire: Questionnaire, caps: Sequence[Cap]
) -> "ChatModel":
    if definition.model:
        spec = ModelSpec.parse(definition.model)
    elif questionnaire.template.model:
        spec = ModelSpec.from_settings(questionnaire.template.model)
    else:
        raise TiebreakError('model: Name the model that judges, as in "openai:gpt-4o-mini".')
    parameters = spec.parameters | definition.parameters
    if any(type(parameters.get(name, 1)) is not int or parameters.get(name, 1) < 1 for name in (*_TOKEN_LIMITS, "n")):
        raise TiebreakError("parameters: max_tokens and n must be whole numbers above 0.")
    is_strict = any(cap.is_chosen for cap in caps)
    if is_strict and parameters.keys().isdisjoint(_TOKEN_LIMITS):  # without it a call has no worst case
        parameters["max_tokens"] = CAPPED_MAX_TOKENS
    spec = msgspec.structs.replace(spec, parameters=parameters, timeout=definition.timeout_seconds)
    model = chat_model(server, workspace_id, spec, definition.playground_settings_id)
    if _cost(model.spec, Usage(1, 1)) is None:
        if is_strict:
            raise TiebreakError(
                f"{spec} has no known price, so a spend cap cannot hold. Give its model connection prices."
            )
        model.spec = msgspec.structs.replace(model.spec, prices=_ASSUMED_PRICES)
    return model


def ask_all(
    server: Server,
    account: Account,
    model: "ChatModel",
    questionnaire: Questionnaire,
    prompts: Sequence[Asked],
    is_capped: bool,
) -> list[Result | None]:
    """Make the calls side by side. None stands for one that must wait for others to return what they hold."""
    worst_cases = [_worst_case(model.spec, questionnaire, each) if is_capped else 0 for each in prompts]
    allowed: Sequence[bool | Cap] = [True] * len(prompts)
    if is_capped:
        with server.db.write() as tx:
            allowed = account.hold(tx, worst_cases)

    async def ask(asked: Asked, worst_case: float, answer: bool | Cap) -> Result | None:
        if isinstance(answer, Cap):
            return Result.of_setup(answer.refusal, Trouble.OVER_CAP)
        return replace(await _ask(model, questionnaire, asked, worst_case), messages=asked.recorded) if answer else None

    async def together() -> list[Result | None]:
        async with model:
            return await asyncio.gather(*map(ask, prompts, worst_cases, allowed))

    return asyncio.run(together())


async def _ask(model: "ChatModel", questionnaire: Questionnaire, asked: Asked, worst_case: float) -> Result:
    try:
        completion = await model.complete(asked.messages, questionnaire.schema)
    except ModelRejected as error:
        return Result(problem=str(error), summary=_summary(model.spec, error), trouble=Trouble.FINAL)
    except ModelError as error:
        cost = worst_case if isinstance(error, ModelTimedOut) else 0  # the provider may have finished, and charged
        wait, summary = error.retry_after or 0, _summary(model.spec, error)
        return Result(problem=str(error), summary=summary, trouble=Trouble.OUTAGE, retry_after=wait, cost=cost)
    except TiebreakError as error:
        return Result(problem=str(error), trouble=Trouble.OUTAGE)
    result = Result(cost=worst_case if completion.cost is None else completion.cost, completion=completion)
    try:
        result.scores = questionnaire.read(completion, asked)
    except UnreadableReply as error:
        result.problem, result.trouble = str(error), Trouble.FINAL if completion.cut_short else Trouble.PASSING
        result.summary = f"The reply of {model.spec} could not be read."
    return result


def _summary(spec: ModelSpec, error: ModelError) -> str:
    """Without the provider's message, which can repeat the prompt."""
    if error.status:
        return f"{spec} answered with the status {error.status}."
    return f"{spec} did not answer in time." if isinstance(error, ModelTimedOut) else f"{spec} gave no answer."


def _worst_case(spec: ModelSpec, questionnaire: Questionnaire, asked: Asked) -> float:
    """No token is shorter than a byte."""
    sent = len(jsoncodec.dumps([asked.messages, questionnaire.schema])) + _FRAMING_TOKENS
    longest = max(spec.parameters.get(name, 0) for name in _TOKEN_LIMITS) or CAPPED_MAX_TOKENS
    return _cost(spec, Usage(sent, longest * spec.parameters.get("n", 1))) or 0


def _cost(spec: ModelSpec, usage: Usage) -> float | None:
    cost = spec.prices.cost(usage) if spec.prices else cost_of(spec.name, usage, spec.provider)
    return cost.total if cost else None
