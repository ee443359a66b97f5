"""Writing feedback: scores, labels and comments on a run, a thread or a whole project."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self
from uuid import UUID, uuid4

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field, model_validator

from tiebreak import jsoncodec
from tiebreak.server import clock
from tiebreak.server.access import Permission, Principal, hidden_ids, record_audit
from tiebreak.server.db import dialects
from tiebreak.server.db.bulk import in_batches
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import ApiError, Forbidden, Invalid
from tiebreak.server.feedback import configs, queries
from tiebreak.server.feedback.scales import FeedbackScale
from tiebreak.server.feedback.tables import feedback
from tiebreak.server.http.router import JsonObject, Name, UtcTime
from tiebreak.server.validation import validate

LARGEST_SCORE = 1e100
"""Sums of squares of larger ones would overflow."""

_LONGEST_LABEL = 400
_CONTENT = (
    *("run_id", "thread_id", "comparative_experiment_id", "group_id", "key", "score", "value", "comment"),
    *("correction", "extra", "is_error", "source_type", "source_metadata"),
)


class FeedbackSource(BaseModel):
    type: Name = "api"
    metadata: JsonObject | None = None


class NewFeedback(BaseModel):
    """Built from the API's field names or from ours."""

    model_config = ConfigDict(validate_by_name=True)

    id: UUID = Field(default_factory=uuid4)
    key: Name
    run_id: UUID | None = None
    trace_id: UUID | None = None
    project_id: Annotated[UUID | None, Field(validation_alias="session_id")] = None
    thread_id: Annotated[Name | None, Field(validation_alias="feedback_thread_id")] = None
    comparative_experiment_id: UUID | None = None
    group_id: Annotated[UUID | None, Field(validation_alias="feedback_group_id")] = None
    score: float | None = None
    value: Any = None
    comment: str | None = None
    correction: Any = None
    extra: JsonObject | None = None
    is_error: Annotated[bool, Field(validation_alias="error")] = False
    source: Annotated[FeedbackSource, Field(validation_alias="feedback_source")] = FeedbackSource()
    scale: Annotated[FeedbackScale | None, Field(validation_alias="feedback_config")] = None
    created_at: UtcTime | None = None
    extend_trace_retention: bool = True

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, raw: Any) -> Any:
        return {name: value for name, value in raw.items() if value is not None} if isinstance(raw, dict) else raw

    @model_validator(mode="after")
    def _settle(self) -> Self:
        self.run_id = self.run_id or self.trace_id
        if self.run_id is None and self.project_id is None:
            raise ValueError("needs a run_id or a session_id")
        # The SDK refuses to read anything else back, which would break every list that holds this item.
        if isinstance(self.value, list):
            self.value = jsoncodec.dumps(self.value).decode()
        if not isinstance(self.correction, dict | str | None):
            self.correction = jsoncodec.dumps(self.correction).decode()
        if self.score is not None and not (math.isfinite(self.score) and abs(self.score) <= LARGEST_SCORE):
            self.extra = (self.extra or {}) | {"error": True, "unusable_score": str(self.score)}
            self.score, self.is_error = None, True
        return self


class FeedbackChange(BaseModel):
    score: float | None = None
    value: Any = None
    comment: str | None = None
    correction: Any = None

    def given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.model_fields_set}


@dataclass(frozen=True)
class FeedbackSaving:
    """Emitted before anything is stored. A listener may change the items' content."""

    who: Principal
    items: Sequence[NewFeedback]


@dataclass(frozen=True)
class FeedbackSaved:
    """One for each batch, holding only what was new or changed."""

    who: Principal
    items: Sequence[NewFeedback]


@dataclass(frozen=True)
class FeedbackRemoved:
    """Runs lost feedback, because it was deleted or sent again for another run."""

    who: Principal
    run_ids: Sequence[UUID]


def parse_feedback(raw: Any) -> NewFeedback:
    """Read the API's feedback object. A score of NaN or Infinity is kept as an error, without a score."""
    return validate(NewFeedback, raw, "feedback")


def save_feedback(tx: Transaction, who: Principal, items: Sequence[NewFeedback]) -> dict[UUID, ApiError]:
    """Store the good items, replacing any with the same ID, and return why each of the others was refused.

    The runs need not exist yet. Sending an item again changes nothing.
    """
    if not items:
        return {}
    tx.emit(FeedbackSaving(who, items))
    latest = {item.id: item for item in items}
    stored = _stored(tx.conn, who.workspace_id, list(latest))
    enforced = configs.enforced_scales(tx.conn, who.workspace_id)
    author = {"role": who.role, "credential_id": who.credential_id, "user_id": who.user_id, "user_name": who.name}
    now = clock.now()
    refused: dict[UUID, ApiError] = {}
    saved: list[NewFeedback] = []
    rows: list[dict[str, Any]] = []
    for item in latest.values():
        row, before = _content(item), stored.get(item.id)
        if before is not None and all(before[name] == row[name] for name in _CONTENT):
            continue
        if hidden_ids() and _touches_hidden(tx.conn, who.workspace_id, item, before):
            refused[item.id] = Forbidden(f"Feedback {item.id} is about a project that is restricted to others.")
        elif before is not None and not _may_change(who, before["credential_id"]):
            refused[item.id] = _not_yours(who, item.id)
        elif (scale := enforced.get(item.key)) and (objection := scale.objection(item.score, item.value)):
            refused[item.id] = Invalid(f"Feedback {item.key!r} breaks its enforced config: {objection}.")
        else:
            stamps = {"workspace_id": who.workspace_id, "created_at": item.created_at or now, "modified_at": now}
            saved.append(item)
            rows.append(row | author | stamps)
    if rows:
        rows.sort(key=lambda row: row["id"])  # batches that overlap then lock rows in one order
        tx.conn.execute(_upsert(tx.conn, who), rows)
        configs.save_new_scales(tx, who.workspace_id, {item.key: item.scale for item in saved if item.scale})
        tx.emit(FeedbackSaved(who, saved))
        left = [old["run_id"] for item in saved if (old := stored.get(item.id)) and old["run_id"] != item.run_id]
        if run_ids := [run_id for run_id in left if run_id]:
            tx.emit(FeedbackRemoved(who, run_ids))
    return refused


def save_one_feedback(tx: Transaction, who: Principal, item: NewFeedback) -> None:
    for error in save_feedback(tx, who, [item]).values():
        raise error


def change_feedback(tx: Transaction, who: Principal, feedback_id: UUID, change: FeedbackChange) -> None:
    """Replace the fields that the change names; null clears one."""
    before = _own(tx, who, feedback_id)
    item = validate(NewFeedback, _as_sent(before) | change.given(), "feedback")
    if "score" in change.model_fields_set and item.score is not None:
        item.is_error = False
    save_one_feedback(tx, who, item)
    # An owner's comment does not vouch for a score that somebody less trusted gave.
    if who.can(Permission.RECORD_EVIDENCE) and not change.model_fields_set & {"score", "value"}:
        author = {name: getattr(before, name) for name in ("role", "credential_id", "user_id", "user_name")}
        tx.conn.execute(feedback.update().filter_by(workspace_id=who.workspace_id, id=feedback_id).values(author))


def delete_feedback(tx: Transaction, who: Principal, feedback_id: UUID) -> None:
    before = _own(tx, who, feedback_id)
    tx.conn.execute(feedback.delete().filter_by(workspace_id=who.workspace_id, id=feedback_id))
    record_audit(tx, who, "feedback.delete", before.key, id=feedback_id, run_id=before.run_id, score=before.score)
    if before.run_id:
        tx.emit(FeedbackRemoved(who, [before.run_id]))


def _own(tx: Transaction, who: Principal, feedback_id: UUID) -> sa.Row[Any]:
    tx.lock("feedback", feedback_id)
    row = queries.find_feedback(tx.conn, who.workspace_id, feedback_id)
    if not _may_change(who, row.credential_id):
        raise _not_yours(who, feedback_id)
    return row


def _touches_hidden(conn: sa.Connection, workspace_id: UUID, item: NewFeedback, before: Any) -> bool:
    stored = [before["run_id"], before["project_id"]] if before else []
    return bool(queries.hidden_among(conn, workspace_id, [item.run_id, item.project_id, *stored]))


def _as_sent(row: sa.Row[Any]) -> dict[str, Any]:
    source = {"type": row.source_type, "metadata": row.source_metadata}
    return row._asdict() | {"source": source, "extend_trace_retention": False}


def _may_change(who: Principal, written_with: UUID | None) -> bool:
    return who.can(Permission.EDIT) or (written_with is not None and written_with == who.credential_id)


def _not_yours(who: Principal, feedback_id: UUID) -> Forbidden:
    return Forbidden(f"Feedback {feedback_id} was written with another key. The role {who.role} changes only its own.")


def _stored(conn: sa.Connection, workspace_id: UUID, ids: list[UUID]) -> dict[UUID, sa.RowMapping]:
    query = sa.select(*feedback.c["id", "credential_id", *_CONTENT]).where(
        feedback.c.id.in_(sa.bindparam("ids")), feedback.c.workspace_id == workspace_id
    )
    return {row["id"]: row for some in in_batches(ids) for row in conn.execute(query, {"ids": some}).mappings()}


def _content(item: NewFeedback) -> dict[str, Any]:
    row = {
        name: value for name, value in vars(item).items() if name not in ("source", "scale", "extend_trace_retention")
    }
    return row | {
        "label": _label_of(item.value),
        "source_type": item.source.type,
        "source_metadata": item.source.metadata,
    }


def _label_of(value: Any) -> str | None:
    if value is None or isinstance(value, dict):
        return None
    text = value if isinstance(value, str) else jsoncodec.dumps(value).decode()
    return text if len(text) <= _LONGEST_LABEL else None


def _upsert(conn: sa.Connection, who: Principal) -> dialects.Insert:
    insert = dialects.insert(conn, feedback)
    kept = ("id", "workspace_id", "created_at")
    return insert.on_conflict_do_update(
        index_elements=["id", "workspace_id"],
        set_={column.name: column for column in insert.excluded if column.name not in kept},
        # Checked again here, since another replica may have written the row after it was looked up.
        where=None if who.can(Permission.EDIT) else feedback.c.credential_id == insert.excluded.credential_id,
    )
