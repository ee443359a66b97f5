"""Comparative experiments: what the SDK's pairwise `evaluate` stores. They record no order, so are never evidence.

Judgements are rebuilt from the one feedback row that the SDK sends for each run. Given repeated experiments it hands
the evaluator every run at once (A, A, A, B, B, B), and an evaluator that returns two scores then ranks two runs of one
side. Such a judgement says nothing about which side is better.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any
from uuid import UUID, uuid4

import sqlalchemy as sa

from tiebreak.server import clock
from tiebreak.server.access import Principal, hidden_ids, record_audit, where_visible
from tiebreak.server.db.bulk import in_batches
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Conflict, Invalid, NotFound
from tiebreak.server.experiments.rows import get_experiments
from tiebreak.server.experiments.schemas import (
    ComparativeJudgement,
    ComparativeReply,
    JudgementTally,
    NewComparative,
    Outcome,
    RunPreference,
)
from tiebreak.server.experiments.tables import comparative_experiments as table
from tiebreak.server.feedback import feedback, lower_is_better
from tiebreak.server.traces import RunQuery, get_project, list_projects, run_store

Comparative = sa.Row[Any]


def create_comparative(tx: Transaction, who: Principal, new: NewComparative) -> Comparative:
    first = get_project(tx.conn, who.workspace_id, new.experiment_ids[0])
    if (dataset_id := new.reference_dataset_id or first.reference_dataset_id) is None:
        raise Invalid(f"experiment_ids: {first.name!r} is a tracing project, not an experiment.")
    sides = get_experiments(tx.conn, who.workspace_id, dataset_id, new.experiment_ids)
    identity = {"id": new.id or uuid4(), "workspace_id": who.workspace_id, "dataset_id": dataset_id}
    row: dict[str, Any] = {"name": new.name, "description": new.description, "extra": new.extra}
    row |= {"experiment_ids": [side.id for side in sides], "created_at": new.created_at or clock.now()}
    tx.insert_new(table, identity | row)
    stored = tx.conn.execute(table.select().filter_by(**identity)).first()
    if stored is None or experiment_ids(stored) != row["experiment_ids"]:
        raise Conflict(f"Another comparative experiment already has the ID {new.id}.")
    return stored


def get_comparative(conn: sa.Connection, workspace_id: UUID, comparative_id: UUID) -> Comparative:
    row = conn.execute(table.select().filter_by(workspace_id=workspace_id, id=comparative_id)).first()
    if row is None or row.dataset_id in hidden_ids():
        raise NotFound(f"No comparative experiment has the ID {comparative_id}.")
    return row


def list_comparatives(
    conn: sa.Connection, workspace_id: UUID, dataset_id: UUID, offset: int = 0, limit: int | None = None
) -> Sequence[Comparative]:
    query = table.select().filter_by(workspace_id=workspace_id, dataset_id=dataset_id)
    query = query.where(*where_visible(table.c.dataset_id))
    return conn.execute(query.order_by(table.c.created_at.desc(), table.c.id).offset(offset).limit(limit)).all()


def delete_comparative(tx: Transaction, who: Principal, comparative: Comparative) -> None:
    """Its preferences go with it; the experiments stay."""
    tx.conn.execute(
        feedback.delete().filter_by(comparative_experiment_id=comparative.id, workspace_id=who.workspace_id)
    )
    tx.conn.execute(table.delete().filter_by(id=comparative.id))
    record_audit(tx, who, "comparative_experiment.delete", comparative.name or "", id=comparative.id)


def experiment_ids(comparative: Comparative) -> list[UUID]:
    return [UUID(each) for each in comparative.experiment_ids]


def comparative_json(conn: sa.Connection, comparative: Comparative) -> ComparativeReply:
    ids = experiment_ids(comparative)
    names = {each.id: each.name for each in list_projects(conn, comparative.workspace_id, ids=ids)}
    judgements = judgements_of(conn, comparative)
    return {
        "id": comparative.id,
        "tenant_id": comparative.workspace_id,
        "reference_dataset_id": comparative.dataset_id,
        "name": comparative.name,
        "description": comparative.description,
        "extra": comparative.extra,
        "created_at": comparative.created_at,
        "modified_at": comparative.created_at,
        "experiments_info": [{"id": each, "name": names.get(each)} for each in ids],
        "feedback_stats": tally(judgements, ids),
        "warning": mispairing_warning(judgements),
    }


def judgements_of(
    conn: sa.Connection, comparative: Comparative, example_ids: Sequence[UUID] | None = None
) -> list[ComparativeJudgement]:
    workspace_id, sides = comparative.workspace_id, experiment_ids(comparative)
    places: dict[UUID, tuple[UUID, UUID]] = {}
    for side in sides:
        roots = RunQuery(project_ids=[side], is_root=True, reference_example_ids=example_ids)
        examples = run_store(conn, workspace_id).example_of_each_run(roots)
        places |= {run_id: (side, example) for run_id, example in examples.items()}
    query = sa.select(*feedback.c["run_id", "key", "group_id", "score", "comment"])
    query = query.filter_by(comparative_experiment_id=comparative.id, workspace_id=workspace_id)
    grouped = defaultdict(list)
    for run_ids in in_batches(list(places)):
        for run_id, key, group_id, score, comment in conn.execute(query.where(feedback.c.run_id.in_(run_ids))):
            side, example_id = places[run_id]
            # JavaScript sends no group ID, so the example and the key must tell judgements apart too.
            grouped[example_id, key, group_id].append(RunPreference(side, run_id, score, comment))
    reversed_keys = lower_is_better(conn, workspace_id)
    return [
        ComparativeJudgement(example_id, key, *_decide(given, len(sides), key in reversed_keys), given)
        for (example_id, key, _), given in grouped.items()
    ]


def tally(judgements: Sequence[ComparativeJudgement], sides: Sequence[UUID]) -> dict[str, JudgementTally]:
    outcomes = Counter((each.key, each.winner or each.outcome) for each in judgements)
    counted = Counter(each.key for each in judgements if each.counts)
    return {
        key: {
            "n": counted[key],
            "wins": {str(side): outcomes[key, side] for side in sides},
            "ties": outcomes[key, "tie"],
            "mispaired": outcomes[key, "mispaired"],
            "incomplete": outcomes[key, "incomplete"],
        }
        for key in sorted({each.key for each in judgements})
    }


def mispairing_warning(judgements: Sequence[ComparativeJudgement]) -> str | None:
    if not (mispaired := sum(each.outcome == "mispaired" for each in judgements)):
        return None
    return (
        f"{mispaired} of {len(judgements)} judgements scored runs of one experiment against each other, and are not "
        "counted: the SDK's pairwise evaluate does not pair repetitions. tiebreak.compare does, and takes the same "
        "two experiments and the same evaluator."
    )


def _decide(given: Sequence[RunPreference], sides: int, is_lower_better: bool) -> tuple[Outcome, UUID | None]:
    if len({each.experiment_id for each in given}) < len(given):
        return "mispaired", None
    scores = {each.experiment_id: each.score for each in given if each.score is not None}
    if len(scores) < max(sides, 2):
        return "incomplete", None
    best = (min if is_lower_better else max)(scores.values())
    leaders = [side for side, score in scores.items() if score == best]
    return ("win", leaders[0]) if len(leaders) == 1 else ("tie", None)
