"""Rebuilds a comparative experiment's judgements from the one feedback row that the SDK sends for each run.

Given repeated experiments the SDK hands the evaluator every run at once (A, A, A, B, B, B), and an evaluator that
returns two scores then ranks two runs of one side. Such a judgement says nothing about which side is better.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.db.bulk import in_batches
from tiebreak.server.feedback import feedback, lower_is_better
from tiebreak.server.traces import RunQuery, run_store

Outcome = Literal["win", "tie", "mispaired", "incomplete"]


@dataclass(frozen=True)
class Preference:
    experiment_id: UUID
    run_id: UUID
    score: float | None
    comment: str | None


@dataclass(frozen=True)
class Judgement:
    example_id: UUID
    key: str
    outcome: Outcome
    winner: UUID | None
    """An experiment's ID, when the outcome is a win."""
    preferences: Sequence[Preference]

    @property
    def counts(self) -> bool:
        return self.outcome in ("win", "tie")


def judgements_of(
    conn: sa.Connection,
    workspace_id: UUID,
    comparative_id: UUID,
    experiment_ids: Collection[UUID],
    example_ids: Sequence[UUID] | None = None,
) -> list[Judgement]:
    places: dict[UUID, tuple[UUID, UUID]] = {}
    for side in experiment_ids:
        roots = RunQuery(project_ids=[side], is_root=True, reference_example_ids=example_ids)
        examples = run_store(conn, workspace_id).example_of_each_run(roots)
        places |= {run_id: (side, example) for run_id, example in examples.items()}
    query = sa.select(*feedback.c["run_id", "key", "group_id", "score", "comment"])
    query = query.filter_by(comparative_experiment_id=comparative_id, workspace_id=workspace_id)
    grouped = defaultdict(list)
    for run_ids in in_batches(list(places)):
        for run_id, key, group_id, score, comment in conn.execute(query.where(feedback.c.run_id.in_(run_ids))):
            side, example_id = places[run_id]
            # JavaScript sends no group ID, so the example and the key must tell judgements apart too.
            grouped[example_id, key, group_id].append(Preference(side, run_id, score, comment))
    reversed_keys = lower_is_better(conn, workspace_id)
    return [
        Judgement(example_id, key, *_decide(given, len(experiment_ids), key in reversed_keys), given)
        for (example_id, key, _), given in grouped.items()
    ]


def tally(judgements: Sequence[Judgement], experiment_ids: Sequence[UUID]) -> dict[str, dict[str, Any]]:
    """For each key: `n` judgements that count, `wins` by experiment, `ties`, and those left out."""
    outcomes = Counter((each.key, each.winner or each.outcome) for each in judgements)
    counted = Counter(each.key for each in judgements if each.counts)
    return {
        key: {
            "n": counted[key],
            "wins": {str(side): outcomes[key, side] for side in experiment_ids},
            "ties": outcomes[key, "tie"],
            "mispaired": outcomes[key, "mispaired"],
            "incomplete": outcomes[key, "incomplete"],
        }
        for key in sorted({each.key for each in judgements})
    }


def warning(judgements: Sequence[Judgement]) -> str | None:
    if not (mispaired := sum(each.outcome == "mispaired" for each in judgements)):
        return None
    return (
        f"{mispaired} of {len(judgements)} judgements scored runs of one experiment against each other, and are not "
        "counted: the SDK's pairwise evaluate does not pair repetitions. tiebreak.compare does, and takes the same "
        "two experiments and the same evaluator."
    )


def _decide(given: Sequence[Preference], sides: int, is_lower_better: bool) -> tuple[Outcome, UUID | None]:
    if len({each.experiment_id for each in given}) < len(given):
        return "mispaired", None
    scores = {each.experiment_id: each.score for each in given if each.score is not None}
    if len(scores) < max(sides, 2):
        return "incomplete", None
    best = (min if is_lower_better else max)(scores.values())
    leaders = [side for side, score in scores.items() if score == best]
    return ("win", leaders[0]) if len(leaders) == 1 else ("tie", None)
