"""Keeps members who review from looking up, elsewhere, what their queue does not show them."""

from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access import Blinding, Principal
from tiebreak.server.reviews.tables import pairings, pairs, queues_table, review_items, turns


def find_withheld(conn: sa.Connection, who: Principal) -> Blinding:
    deciding = sa.select(pairings.c.queue_id).filter_by(
        workspace_id=who.workspace_id, decides=True, closed_because=None
    )
    # Answered items too: until the review ends, an answer can be changed.
    shown = sa.select(pairs.c.example).join_from(pairs, review_items).join(turns)
    shown = shown.where(review_items.c.queue_id.in_(deciding), turns.c.user_id == who.user_id)
    several = (queues_table.c.num_reviewers_per_item > 1) | (queues_table.c.reviewer_access_mode == "assigned")
    shared = sa.select(queues_table.c.id).filter_by(workspace_id=who.workspace_id, queue_type="single").where(several)
    return Blinding(frozenset(map(UUID, conn.scalars(shown))), frozenset(conn.scalars(shared)), who.user_id)
