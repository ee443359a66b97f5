"""Keeps members who review from looking up, elsewhere, what their queue does not show them."""

from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access.withholding import ReviewerReading
from tiebreak.server.core.database import Transaction
from tiebreak.server.feedback.tables import feedback
from tiebreak.server.reviews.progress import IS_OPEN
from tiebreak.server.reviews.tables import items, pairings, pairs, queues, turns


def withhold(tx: Transaction, event: ReviewerReading) -> None:
    who = event.who
    deciding = sa.select(pairings.c.queue_id).filter_by(
        workspace_id=who.workspace_id, decides=True, closed_because=None
    )
    # Answered items too: until the review ends, an answer can be changed.
    shown = sa.select(pairs.c.example).join_from(pairs, items).join(turns)
    shown = shown.where(items.c.queue_id.in_(deciding), turns.c.user_id == who.user_id)
    event.withheld.examples = frozenset(map(UUID, tx.conn.scalars(shown)))

    several = (queues.c.num_reviewers_per_item > 1) | (queues.c.reviewer_access_mode == "assigned")
    shared = sa.select(queues.c.id).filter_by(workspace_id=who.workspace_id, queue_type="single").where(several)
    if queue_ids := tx.conn.scalars(shared).all():
        item = sa.exists().where(items.c.id == feedback.c.group_id, items.c.queue_id.in_(queue_ids), IS_OPEN)
        is_free = feedback.c.group_id.is_(None) | (feedback.c.user_id == who.user_id) | ~item.correlate(feedback)
        event.withheld.feedback_conditions = [is_free]
