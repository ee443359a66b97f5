"""Runs any kind of evaluator on a batch of subjects. It stores no score, so rules and trials share it."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID

from tiebreak.errors import TiebreakError
from tiebreak.judges.prompt import JudgeRequest
from tiebreak.judges.questions import Score
from tiebreak.server.context import Server
from tiebreak.server.errors import Busy, Invalid
from tiebreak.server.evaluators import checking, corrections, judging, sandbox
from tiebreak.server.evaluators.definitions import Check, Code, Composite, Decision, Definition, Judge
from tiebreak.server.evaluators.results import Result, Trouble, Unscorable
from tiebreak.server.evaluators.spend import Account
from tiebreak.server.evaluators.store import Checked
from tiebreak.server.evaluators.subjects import Subject, add_steps

_BATCH_SECONDS = 1.5
"""Code or a check starts on no further subject after this long."""


@dataclass
class Scored:
    results: list[Result | None]
    """In the subjects' order. None for one that was not reached."""
    prompt_commit: str | None = None


def check(server: Server, workspace_id: UUID, definition: Definition) -> Checked:
    """Refuse now what could only fail later. Call outside a transaction."""
    try:
        if isinstance(definition, Composite):
            return Checked(definition, [definition.key])
        if isinstance(definition, Check):
            return Checked(definition, [checking.validate(definition)])
        if isinstance(definition, Code):
            sandbox.check_code(definition)
            return Checked(definition, [])
        with server.db.read() as conn:
            prompt = judging.judge_for(conn, workspace_id, definition).prompt
        judging.model_for(server, workspace_id, definition, prompt, caps=())
        return Checked(definition, [question.key for question in prompt.questions])
    except TiebreakError as error:
        raise Invalid(str(error)) from None


def score(server: Server, account: Account, name: str, definition: Definition, subjects: Sequence[Subject]) -> Scored:
    """The caller must `settle` the account."""
    try:
        if isinstance(definition, Composite):
            return Scored(_one_by_one(subjects, lambda subject: [combine(definition, subject)]))
        if isinstance(definition, Check):
            return Scored(_one_by_one(subjects, checking.scorer(server, definition)))
        if isinstance(definition, Code):
            return Scored(_run_code(server, name, definition, subjects))
        return _judge(server, account, definition, subjects)
    except Busy:
        raise
    except TiebreakError as error:  # such as a connection or a prompt that was since deleted
        return Scored([Result.of_setup(str(error), Trouble.OUTAGE) for _ in subjects])


def missing_parts(definition: Composite, feedback_stats: dict[str, dict[str, float | None]]) -> list[str]:
    return [key for key in definition.weights if feedback_stats.get(key, {}).get("avg") is None]


def combine(definition: Composite, subject: Subject) -> Score:
    if missing := missing_parts(definition, subject.feedback_stats):
        problem = f"The run has no score for {', '.join(missing)}."
        raise Unscorable(problem, summary=problem)
    parts = [weight * subject.feedback_stats[key]["avg"] for key, weight in definition.weights.items()]
    divisor = sum(definition.weights.values()) if definition.method == "average" else 1
    return Score(definition.key, min(parts) if definition.method == "minimum" else sum(parts) / divisor)


def _one_by_one(subjects: Sequence[Subject], scores_of: Callable[[Subject], list[Score]]) -> list[Result | None]:
    results: list[Result | None] = [None] * len(subjects)
    deadline = time.monotonic() + _BATCH_SECONDS
    for place, subject in enumerate(subjects):
        try:
            results[place] = Result(scores_of(subject))
        except Unscorable as error:
            results[place] = Result.failure(error)
        if time.monotonic() > deadline:
            break
    return results


def _run_code(server: Server, name: str, definition: Code, subjects: Sequence[Subject]) -> list[Result | None]:
    with sandbox.sandboxed(definition, name) as scores_of:

        def with_steps(subject: Subject) -> list[Score]:
            with server.db.read() as conn:
                add_steps(conn, subject)
            return scores_of(subject)

        return _one_by_one(subjects, with_steps if "child_runs" in definition.code else scores_of)


def _judge(server: Server, account: Account, definition: Judge | Decision, subjects: Sequence[Subject]) -> Scored:
    workspace_id = account.workspace_id
    results: list[Result | None] = [None] * len(subjects)
    requests: dict[int, JudgeRequest] = {}
    with server.db.read() as conn:
        caps = account.caps(conn)
        judge = judging.judge_for(conn, workspace_id, definition)
        worked = corrections.latest_corrections(
            conn, workspace_id, account.evaluator_id, definition.num_few_shot_examples, subjects
        )
        for each in worked if judge.needs_steps else ():
            with suppress(Unscorable):
                add_steps(conn, each.subject)
        for place, subject in enumerate(subjects):
            try:
                if judge.needs_steps:
                    add_steps(conn, subject)
                requests[place] = judge.request(subject, worked)
            except Unscorable as error:
                results[place] = Result.failure(error)
    model = judging.model_for(server, workspace_id, definition, judge.prompt, caps)
    answers = judging.ask_all(server, account, model, judge.prompt, list(requests.values()), bool(caps))
    for place, answer in zip(requests, answers, strict=True):
        results[place] = answer
    return Scored(results, judge.commit)
