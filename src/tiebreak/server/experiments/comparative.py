"""Comparative experiments: what the SDK's pairwise `evaluate` stores. They record no order, so are never evidence."""

from collections.abc import Sequence
from typing import Annotated, Any
from uuid import UUID, uuid4

import sqlalchemy as sa
from pydantic import BaseModel, Field

from tiebreak.server import clock
from tiebreak.server.access import Principal, hidden_ids, record_audit, where_visible
from tiebreak.server.datasets import DatasetDeleting
from tiebreak.server.db import dialects
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Conflict, Invalid, NotFound
from tiebreak.server.experiments import preferences
from tiebreak.server.experiments.results import experiments_on
from tiebreak.server.experiments.tables import comparative_experiments as table
from tiebreak.server.feedback import feedback
from tiebreak.server.http.router import JsonObject, UtcTime
from tiebreak.server.traces import get_project, list_projects

Comparative = sa.Row[Any]


class NewComparative(BaseModel):
    id: UUID | None = None
    experiment_ids: Annotated[list[UUID], Field(min_length=1, max_length=100)]
    reference_dataset_id: UUID | None = None
    name: str | None = None
    description: str | None = None
    extra: JsonObject | None = None
    created_at: UtcTime | None = None


def create_comparative(tx: Transaction, who: Principal, new: NewComparative) -> Comparative:
    first = get_project(tx.conn, who.workspace_id, new.experiment_ids[0])
    if (dataset_id := new.reference_dataset_id or first.reference_dataset_id) is None:
        raise Invalid(f"experiment_ids: {first.name!r} is a tracing project, not an experiment.")
    sides = experiments_on(tx.conn, who.workspace_id, dataset_id, new.experiment_ids)
    identity = {"id": new.id or uuid4(), "workspace_id": who.workspace_id, "dataset_id": dataset_id}
    row: dict[str, Any] = {"name": new.name, "description": new.description, "extra": new.extra}
    row |= {"experiment_ids": [side.id for side in sides], "created_at": new.created_at or clock.now()}
    tx.conn.execute(dialects.insert(tx.conn, table).on_conflict_do_nothing(), identity | row)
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


def forget_dataset(tx: Transaction, event: DatasetDeleting) -> None:
    for comparative in list_comparatives(tx.conn, event.who.workspace_id, event.dataset_id):
        delete_comparative(tx, event.who, comparative)


def experiment_ids(comparative: Comparative) -> list[UUID]:
    return [UUID(each) for each in comparative.experiment_ids]


def shown_comparative(conn: sa.Connection, comparative: Comparative) -> dict[str, Any]:
    ids = experiment_ids(comparative)
    names = {each.id: each.name for each in list_projects(conn, comparative.workspace_id, ids=ids)}
    judgements = preferences.judgements_of(conn, comparative.workspace_id, comparative.id, ids)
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
        "feedback_stats": preferences.tally(judgements, ids),
        "warning": preferences.warning(judgements),
    }
