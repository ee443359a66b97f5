"""Scores that people give on a trace's page. One person has one opinion of a run under each key."""

from typing import Any
from uuid import UUID

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, FiniteFloat

from tiebreak.server.access import Principal
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Invalid
from tiebreak.server.feedback import queries, records
from tiebreak.server.feedback.records import FeedbackChange, FeedbackSource, NewFeedback
from tiebreak.server.http.router import Name

_BY_HAND = "app"


class OwnScore(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    run_id: UUID
    trace_id: UUID | None = None
    session_id: UUID | None = None
    key: Name
    score: FiniteFloat | None = None
    comment: str | None = None


def is_manual_score(row: sa.Row[Any]) -> bool:
    """A queue's answers are changed in the queue, which keeps track of whether its reviewers agree."""
    return row.source_type == _BY_HAND and row.group_id is None and row.comparative_experiment_id is None


def is_own_score(row: sa.Row[Any], who: Principal) -> bool:
    """The name counts too, as a key may have been handed to an application or a colleague."""
    return is_manual_score(row) and (row.user_id, row.user_name) == (who.user_id, who.name)


def save_own_score(tx: Transaction, who: Principal, given: OwnScore) -> UUID:
    """Replace what the caller said of the run under this key before. A field that is left out keeps its value."""
    content = given.model_dump(include={"score", "comment"}, exclude_none=True)
    if not content:
        raise Invalid("Give a score, a comment or both.")
    tx.lock("own score", given.run_id, who.user_id)
    asked = queries.FeedbackQuery(run=[given.run_id], key=[given.key], user=[who.user_id], source=[_BY_HAND])
    earlier: list[UUID] = [
        row.id for row in queries.list_feedback(tx.conn, who.workspace_id, asked) if is_own_score(row, who)
    ]
    if not earlier:
        item = NewFeedback(**given.model_dump(), source=FeedbackSource(type=_BY_HAND))
        records.save_one_feedback(tx, who, item)
        return item.id
    records.change_feedback(tx, who, earlier[-1], FeedbackChange(**content))
    for repeated in earlier[:-1]:
        records.delete_feedback(tx, who, repeated)
    return earlier[-1]
