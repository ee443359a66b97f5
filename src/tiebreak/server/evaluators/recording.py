"""Writes an evaluator's results as ordinary feedback and, if the rule asks, as traces."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any
from uuid import uuid4, uuid5

from msgspec.structs import asdict

from tiebreak.gate.protocol import EVALUATORS_PROJECT
from tiebreak.judges.questions import Score
from tiebreak.server import clock
from tiebreak.server.db.database import Transaction
from tiebreak.server.evaluators import corrections, store
from tiebreak.server.evaluators.actor import RULE_SOURCE_TYPE
from tiebreak.server.evaluators.definitions import Composite
from tiebreak.server.evaluators.results import Result
from tiebreak.server.evaluators.rules import Rule
from tiebreak.server.evaluators.store import Evaluator
from tiebreak.server.evaluators.subjects import Subject
from tiebreak.server.feedback import FeedbackSource, NewFeedback, save_feedback
from tiebreak.server.traces import prepare_runs, store_runs

_BLANK = NewFeedback.model_construct(key="", source=FeedbackSource(type=RULE_SOURCE_TYPE), extend_trace_retention=False)
"""Copying it is several times cheaper than building one. The rule decides about retention."""


def save_scores(
    tx: Transaction, rule: Rule, evaluator: Evaluator, prompt_commit: str | None, done: Sequence[tuple[Subject, Result]]
) -> dict[int, str]:
    """Return, by run key, why a score was refused."""
    origin: dict[str, Any] = {
        "rule_id": str(rule.id),
        "evaluator_id": str(evaluator.id),
        "evaluator_version": evaluator.version,
    }
    origin |= {"evaluator_prompt_commit": prompt_commit} if prompt_commit else {}
    origin |= {"picked_by_feedback": True} if rule.settings.filters_on_feedback else {}
    origin |= {"parts": list(evaluator.definition.weights)} if isinstance(evaluator.definition, Composite) else {}
    items, traces, run_of = [], [], {}
    for subject, result in done:
        traced = {}
        if not rule.settings.is_tracing_disabled:
            traces.append(_as_trace(evaluator, subject, result, origin))
            traced = {"__run": {"run_id": str(traces[-1]["id"])}}
        for score in result.scores:
            items.append(_as_feedback(evaluator, subject, score, origin | traced))
            run_of[items[-1].id] = subject.run.key
    if traces:
        store_runs(tx, rule.actor, prepare_runs(traces))
    by_people = corrections.corrected_among(tx.conn, evaluator.id, list(run_of))
    refused = save_feedback(tx, rule.actor, [item for item in items if item.id not in by_people])
    store.note_keys(tx, evaluator, {item.key for item in items})
    return {run_of[feedback_id]: str(error) for feedback_id, error in refused.items()}


def _as_feedback(evaluator: Evaluator, subject: Subject, score: Score, origin: dict[str, Any]) -> NewFeedback:
    """The ID leaves out the rule and the version, so that a run has one score under each key from one evaluator."""
    run = subject.run
    about: dict[str, Any] = (
        {"thread_id": run.thread_id} if subject.turns else {"run_id": run.id, "trace_id": run.trace_id}
    )
    name = ascii((run.project.id.hex, run.thread_id if subject.turns else run.id.hex, score.key))
    digest = {"comment_digest": corrections.comment_digest(score.comment)} if score.comment else {}
    source = _BLANK.source.model_copy(update={"metadata": origin | digest})
    about |= {"id": uuid5(evaluator.id, name), "project_id": run.project.id, "source": source}
    return _BLANK.model_copy(update=about | asdict(score))


def _as_trace(evaluator: Evaluator, subject: Subject, result: Result, origin: dict[str, Any]) -> dict[str, Any]:
    run_id, now, call = uuid4(), clock.now(), result.completion
    metadata = origin | {"scored_run_id": str(subject.run.id)}
    outputs: dict[str, Any] = {"scores": [asdict(score) for score in result.scores]}
    if call:
        usage = {"input_tokens": call.usage.input_tokens, "output_tokens": call.usage.output_tokens}
        metadata |= {"ls_model_name": call.model, "usage_metadata": usage | {"total_cost": call.cost}}
        outputs["messages"] = [call.message]
    return {
        "id": run_id,
        "trace_id": run_id,
        "name": evaluator.name,
        "run_type": "llm" if call else "chain",
        "session_name": EVALUATORS_PROJECT,
        "start_time": now - timedelta(seconds=call.latency if call else 0),
        "end_time": now,
        "inputs": {"messages": result.messages} if call else {"run_id": str(subject.run.id)},
        "outputs": outputs,
        "error": result.problem,
        "extra": {"metadata": metadata},
    }
