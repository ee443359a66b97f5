"""Runs any kind of evaluator on a batch of subjects. It stores no score, so rules and trials share it."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID

from tiebreak.errors import TiebreakError
from tiebreak.judges.prompt import JudgeRequest
from tiebreak.judges.questions import NamedScore
from tiebreak.server.context import Server
from tiebreak.server.errors import Busy, Invalid
from tiebreak.server.evaluators.definitions import (
    CheckEvaluator,
    CodeEvaluator,
    CompositeEvaluator,
    Definition,
    ModelEvaluator,
)
from tiebreak.server.evaluators.scoring import checks, corrections, judges, sandbox
from tiebreak.server.evaluators.scoring.results import FailureKind, ScoringResult, Unscorable
from tiebreak.server.evaluators.scoring.subjects import Subject, add_steps
from tiebreak.server.evaluators.spend import SpendAccount
from tiebreak.server.evaluators.store import CheckedDefinition

_BATCH_SECONDS = 1.5
"""Code or a check starts on no further subject after this long."""


@dataclass
class Scored:
    results: list[ScoringResult | None]
    """In the subjects' order. None for one that was not reached."""
    prompt_commit: str | None = None


def check(server: Server, workspace_id: UUID, definition: Definition) -> CheckedDefinition:
    """Refuse now what could only fail later. Call outside a transaction."""
    try:
        if isinstance(definition, CompositeEvaluator):
            return CheckedDefinition(definition, [definition.key])
        if isinstance(definition, CheckEvaluator):
            return checks.validate(definition)
        if isinstance(definition, CodeEvaluator):
            sandbox.check_code(definition)
            return CheckedDefinition(definition, [])
        with server.db.read() as conn:
            prompt = judges.judge_for(conn, workspace_id, definition).prompt
        judges.model_for(server, workspace_id, definition, prompt, caps=())
        return CheckedDefinition(definition, [question.key for question in prompt.questions])
    except TiebreakError as error:
        raise Invalid(str(error)) from None


def score(
    server: Server, account: SpendAccount, name: str, definition: Definition, subjects: Sequence[Subject]
) -> Scored:
    """The caller must `settle` the account."""
    try:
        if isinstance(definition, CompositeEvaluator):
            return Scored(_one_by_one(subjects, lambda subject: [combine(definition, subject)]))
        if isinstance(definition, CheckEvaluator):
            return Scored(_one_by_one(subjects, checks.check_scorer(server, definition)))
        if isinstance(definition, CodeEvaluator):
            with sandbox.sandboxed(server, definition, name) as scores_of:
                return Scored(_one_by_one(subjects, scores_of))
        return _judge(server, account, definition, subjects)
    except Busy:
        raise
    except TiebreakError as error:  # such as a connection or a prompt that was since deleted
        return Scored([ScoringResult.of_setup(str(error), FailureKind.OUTAGE) for _ in subjects])


def missing_parts(definition: CompositeEvaluator, feedback_stats: dict[str, dict[str, float | None]]) -> list[str]:
    return [key for key in definition.weights if feedback_stats.get(key, {}).get("avg") is None]


def combine(definition: CompositeEvaluator, subject: Subject) -> NamedScore:
    if missing := missing_parts(definition, subject.feedback_stats):
        problem = f"The run has no score for {', '.join(missing)}."
        raise Unscorable(problem, summary=problem)
    parts = [weight * subject.feedback_stats[key]["avg"] for key, weight in definition.weights.items()]
    divisor = sum(definition.weights.values()) if definition.method == "average" else 1
    return NamedScore(definition.key, min(parts) if definition.method == "minimum" else sum(parts) / divisor)


def _one_by_one(
    subjects: Sequence[Subject], scores_of: Callable[[Subject], list[NamedScore]]
) -> list[ScoringResult | None]:
    results: list[ScoringResult | None] = [None] * len(subjects)
    deadline = time.monotonic() + _BATCH_SECONDS
    for place, subject in enumerate(subjects):
        try:
            results[place] = ScoringResult(scores_of(subject))
        except Unscorable as error:
            results[place] = ScoringResult.of_error(error)
        if time.monotonic() > deadline:
            break
    return results


def _judge(server: Server, account: SpendAccount, definition: ModelEvaluator, subjects: Sequence[Subject]) -> Scored:
    workspace_id = account.workspace_id
    results: list[ScoringResult | None] = [None] * len(subjects)
    requests: dict[int, JudgeRequest] = {}
    with server.db.read() as conn:
        caps = account.caps(conn)
        judge = judges.judge_for(conn, workspace_id, definition)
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
                results[place] = ScoringResult.of_error(error)
    model = judges.model_for(server, workspace_id, definition, judge.prompt, caps)
    answers = judges.ask_all(server, account, model, judge.prompt, list(requests.values()), bool(caps))
    for place, answer in zip(requests, answers, strict=True):
        results[place] = answer
    return Scored(results, judge.commit)
