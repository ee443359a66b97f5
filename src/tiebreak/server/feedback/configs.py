"""One config for each feedback key: its scale, its direction, and whether scores off the scale are refused."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server import clock
from tiebreak.server.access import Permission, Principal, record_audit
from tiebreak.server.db import dialects
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import BadRequest, Conflict, Invalid, NotFound
from tiebreak.server.feedback.schemas import (
    FeedbackConfigChange,
    FeedbackConfigReply,
    FeedbackScale,
    NewFeedbackConfig,
    config_reply,
)
from tiebreak.server.feedback.tables import feedback_configs as table
from tiebreak.server.validation import validate


def enforced_scales(conn: sa.Connection, workspace_id: UUID) -> dict[str, FeedbackScale]:
    query = sa.select(table.c.key, table.c.scale).filter_by(workspace_id=workspace_id, is_enforced=True)
    return {key: FeedbackScale.model_validate(scale) for key, scale in conn.execute(query)}


def lower_is_better(conn: sa.Connection, workspace_id: UUID) -> set[str]:
    """Return the keys for which a fall is an improvement."""
    query = sa.select(table.c.key).filter_by(workspace_id=workspace_id, is_lower_score_better=True, is_deleted=False)
    return set(conn.scalars(query))


def worst_scores(conn: sa.Connection, workspace_id: UUID) -> dict[str, float]:
    """Return the bad end of each key's scale, where its config has one."""
    query = sa.select(*table.c["key", "scale", "is_lower_score_better"])
    worst = {}
    for key, stored, is_lower_better in conn.execute(query.filter_by(workspace_id=workspace_id, is_deleted=False)):
        scale = FeedbackScale.model_validate(stored)
        ends = [scale.max if is_lower_better else scale.min, *(each.value for each in scale.categories or ())]
        if known := [end for end in ends if end is not None]:
            worst[key] = max(known) if is_lower_better else min(known)
    return worst


def save_new_scales(tx: Transaction, workspace_id: UUID, scales: Mapping[str, FeedbackScale]) -> None:
    """Keep the scales that came along with feedback, for keys that have no config yet."""
    tx.insert_new(table, *(_row(workspace_id, key, scales[key]) for key in sorted(scales)))


def create_feedback_config(tx: Transaction, who: Principal, new: NewFeedbackConfig) -> FeedbackConfigReply:
    key = new.feedback_key
    if new.is_enforced:
        who.require(Permission.ADMINISTER)
    tx.lock("feedback config", who.workspace_id, key)
    row = _row(who.workspace_id, key, new.feedback_config) | {"is_enforced": bool(new.is_enforced)}
    before = tx.conn.execute(_live(who.workspace_id).filter_by(key=key)).first()
    if before is not None:
        same = before.scale == row["scale"] and new.is_lower_score_better in (None, before.is_lower_score_better)
        if same and (before.is_enforced or not new.is_enforced):
            return config_reply(before)
        if not new.is_enforced:
            raise BadRequest(f"Feedback config already exists for {key!r}, and differs. Use update_feedback_config.")
        if before.is_enforced:
            raise Conflict(f"The key {key!r} already has an enforced config. Use update_feedback_config.")
        row["is_lower_score_better"] = before.is_lower_score_better
    if new.is_lower_score_better is not None:
        row["is_lower_score_better"] = new.is_lower_score_better
    upsert = dialects.insert(tx.conn, table).values(row)
    upsert = upsert.on_conflict_do_update(index_elements=["workspace_id", "key"], set_=row)
    return config_reply(tx.conn.execute(upsert.returning(table)).one())


def update_config(tx: Transaction, who: Principal, change: FeedbackConfigChange) -> FeedbackConfigReply:
    tx.lock("feedback config", who.workspace_id, change.feedback_key)
    before = _changeable(tx, who, change.feedback_key, change.id)
    scale = change.feedback_config or FeedbackScale.model_validate(before.scale)
    if change.add_categories or change.remove_categories:
        if scale.type != "categorical":
            raise Invalid(f"The config of {before.key!r} is {scale.type}, so it has no categories to change.")
        kept = [each for each in scale.categories or () if each.value not in (change.remove_categories or ())]
        changed = scale.stored() | {"categories": [*kept, *(change.add_categories or ())]}
        scale = validate(FeedbackScale, changed, "feedback_config")
    values: dict[str, Any] = {"scale": scale.stored(), "modified_at": clock.now()}
    if change.is_lower_score_better is not None:
        values["is_lower_score_better"] = change.is_lower_score_better
    return config_reply(tx.conn.execute(table.update().filter_by(id=before.id).values(values).returning(table)).one())


def delete_config(tx: Transaction, who: Principal, key: str | None, config_id: UUID | None) -> None:
    if key is None and config_id is None:
        raise Invalid("Give the feedback_key or the id of the config to delete.")
    before = _changeable(tx, who, key, config_id)
    removal = {"is_deleted": True, "is_enforced": False, "modified_at": clock.now()}
    tx.conn.execute(table.update().filter_by(id=before.id).values(removal))
    record_audit(tx, who, "feedback_config.delete", before.key)


def list_feedback_configs(
    conn: sa.Connection,
    workspace_id: UUID,
    *,
    keys: Sequence[str] | None = None,
    name_contains: str | None = None,
    is_enforced: bool | None = None,
    include_deleted: bool = False,
    offset: int = 0,
    limit: int | None = None,
) -> list[FeedbackConfigReply]:
    query = table.select().filter_by(workspace_id=workspace_id) if include_deleted else _live(workspace_id)
    if keys is not None:
        query = query.where(table.c.key.in_(keys))
    if name_contains:
        query = query.where(table.c.key.icontains(name_contains, autoescape=True))
    if is_enforced is not None:
        query = query.filter_by(is_enforced=is_enforced)
    return [config_reply(row) for row in conn.execute(query.order_by(table.c.key).offset(offset).limit(limit))]


def _live(workspace_id: UUID) -> sa.Select[Any]:
    return table.select().filter_by(workspace_id=workspace_id, is_deleted=False)


def _changeable(tx: Transaction, who: Principal, key: str | None, config_id: UUID | None) -> sa.Row[Any]:
    named = {name: value for name, value in {"key": key, "id": config_id}.items() if value is not None}
    row = tx.conn.execute(_live(who.workspace_id).filter_by(**named)).first()
    if row is None:
        raise NotFound(f"There is no feedback config {config_id or repr(key)}.")
    if row.is_enforced:
        who.require(Permission.ADMINISTER)
    return row


def _row(workspace_id: UUID, key: str, scale: FeedbackScale) -> dict[str, Any]:
    flags = {"is_lower_score_better": False, "is_enforced": False, "is_deleted": False}
    return {"workspace_id": workspace_id, "key": key, "scale": scale.stored(), "modified_at": clock.now()} | flags
