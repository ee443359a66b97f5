"""Reading feedback."""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access import Blinding, current_blinding, current_visibility
from tiebreak.server.db.columns import schema
from tiebreak.server.db.database import Database
from tiebreak.server.errors import NotFound
from tiebreak.server.feedback.events import FIND_HIDDEN_RUNS
from tiebreak.server.feedback.schemas import FeedbackQuery
from tiebreak.server.feedback.tables import feedback


def where_not_blinded(blinding: Blinding | None = None) -> list[sa.ColumnElement[bool]]:
    """Conditions that keep other reviewers' answers from the caller. They follow the items as those are completed."""
    if not (blinding := blinding or current_blinding()).queues:
        return []
    items = schema.tables["review_items"]  # by name, as it is a later feature's
    is_open = items.c.queue_id.in_(sorted(blinding.queues)) & items.c.completed_at.is_(None)
    awaited = sa.exists().where(items.c.id == feedback.c.group_id, is_open).correlate(feedback)
    return [feedback.c.group_id.is_(None) | (feedback.c.user_id == blinding.reviewer_id) | ~awaited]


def hidden_among(conn: sa.Connection, workspace_id: UUID, ids: Iterable[UUID | None]) -> set[UUID]:
    """Give the IDs of feedback's runs as well as its projects, since the sender need not name the project."""
    if not current_visibility().hides_runs:
        return set()
    named = set(filter(None, ids))
    return named & Database.of(conn).provider(FIND_HIDDEN_RUNS)(conn, workspace_id, named)


def _ours(workspace_id: UUID) -> sa.Select[*tuple[Any, ...]]:
    return feedback.select().filter_by(workspace_id=workspace_id).where(*where_not_blinded())


def find_feedback(conn: sa.Connection, workspace_id: UUID, feedback_id: UUID) -> sa.Row[Any]:
    row = conn.execute(_ours(workspace_id).filter_by(id=feedback_id)).first()
    if row is None or hidden_among(conn, workspace_id, [row.run_id, row.project_id]):
        raise NotFound(f"No feedback has the ID {feedback_id}.")
    return row


def list_feedback(conn: sa.Connection, workspace_id: UUID, asked: FeedbackQuery) -> Sequence[sa.Row[Any]]:
    """Oldest first, so that feedback arriving between two pages shifts neither."""
    column, query = feedback.c, _ours(workspace_id)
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
    query = query.order_by(column.created_at, column.id)
    if not current_visibility().hides_runs:
        return conn.execute(query.offset(asked.offset).limit(asked.limit)).all()
    end = asked.offset + asked.limit
    page = _first_visible(conn, workspace_id, query, end)[asked.offset : end]
    return conn.execute(query.where(column.id.in_(page))).all()


def _first_visible(
    conn: sa.Connection, workspace_id: UUID, query: sa.Select[*tuple[Any, ...]], count: int
) -> list[UUID]:
    """Runs may be in another database, so feedback cannot be joined to them."""
    found: list[UUID] = []
    brief = query.with_only_columns(*feedback.c["id", "run_id", "project_id"])
    with conn.execute(brief.execution_options(stream_results=True)) as rows:
        sizes = chain([min(count, 2000)], repeat(2000))
        while len(found) < count and (some := rows.fetchmany(next(sizes))):
            hidden = hidden_among(conn, workspace_id, (each for row in some for each in row[1:]))
            found += [row.id for row in some if hidden.isdisjoint(row[1:])]
    return found
