"""Reading feedback."""

from collections.abc import Sequence
from typing import Annotated, Any
from uuid import UUID

import sqlalchemy as sa
from pydantic import BaseModel, Field

from tiebreak.server.access import restrictions, withholding
from tiebreak.server.core.errors import NotFound
from tiebreak.server.core.http import Offset, UtcTime
from tiebreak.server.feedback.tables import feedback


class FeedbackQuery(BaseModel):
    run: list[UUID] | None = None
    key: list[str] | None = None
    session: list[UUID] | None = None
    source: list[str] | None = None
    user: list[UUID] | None = None
    feedback_thread_id: list[str] | None = None
    comparative_experiment_id: UUID | None = None
    has_comment: bool | None = None
    has_score: bool | None = None
    min_created_at: UtcTime | None = None
    max_created_at: UtcTime | None = None
    offset: Offset = 0
    limit: Annotated[int, Field(ge=1, le=1000)] = 100


def _visible(workspace_id: UUID) -> sa.Select[*tuple[Any, ...]]:
    query = feedback.select().filter_by(workspace_id=workspace_id).where(*withholding.current().feedback_conditions)
    query = query.where(*withholding.outside_withheld_traces(feedback.c.run_id))
    return query.where(~is_hidden(workspace_id)) if restrictions.visible_projects() else query


def is_hidden(
    workspace_id: UUID,
    run_id: sa.ColumnElement[Any] = feedback.c.run_id,
    project_id: sa.ColumnElement[Any] = feedback.c.project_id,
) -> sa.ColumnElement[bool]:
    """By its run too, as the sender need not name the project."""
    return restrictions.is_hidden_run(workspace_id, run_id) | restrictions.is_hidden_project(project_id)


def find_feedback(conn: sa.Connection, workspace_id: UUID, feedback_id: UUID) -> sa.Row[Any]:
    row = conn.execute(_visible(workspace_id).filter_by(id=feedback_id)).first()
    if row is None:
        raise NotFound(f"No feedback has the ID {feedback_id}.")
    return row


def list_feedback(conn: sa.Connection, workspace_id: UUID, asked: FeedbackQuery) -> Sequence[sa.Row[Any]]:
    """Oldest first, so that feedback arriving between two pages shifts neither."""
    column, query = feedback.c, _visible(workspace_id)
    for name, allowed in {
        "run_id": asked.run,
        "key": asked.key,
        "project_id": asked.session,
        "source_type": asked.source,
        "user_id": asked.user,
        "thread_id": asked.feedback_thread_id,
    }.items():
        if allowed is not None:
            query = query.where(column[name].in_(allowed))
    for name, wanted in {"comment": asked.has_comment, "score": asked.has_score}.items():
        if wanted is not None:
            query = query.where(column[name].is_not(None) if wanted else column[name].is_(None))
    if asked.comparative_experiment_id:
        query = query.filter_by(comparative_experiment_id=asked.comparative_experiment_id)
    if asked.min_created_at:
        query = query.where(column.created_at >= asked.min_created_at)
    if asked.max_created_at:
        query = query.where(column.created_at <= asked.max_created_at)
    return conn.execute(query.order_by(column.created_at, column.id).offset(asked.offset).limit(asked.limit)).all()


def shown_feedback(row: sa.Row[Any]) -> dict[str, Any]:
    """Return a row as the API spells it."""
    same = ("id", "run_id", "trace_id", "key", "score", "value", "comment", "correction", "extra")
    source = {"type": row.source_type, "metadata": row.source_metadata}
    return {name: getattr(row, name) for name in same} | {
        "session_id": row.project_id,
        "feedback_thread_id": row.thread_id,
        "comparative_experiment_id": row.comparative_experiment_id,
        "feedback_group_id": row.group_id,
        "error": row.is_error,
        "feedback_source": source | {"user_id": row.user_id, "user_name": row.user_name, "role": row.role},
        "created_at": row.created_at,
        "modified_at": row.modified_at,
    }
