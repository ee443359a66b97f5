"""Keeps the queue that a verdict waits for in step with what the gate asks of people."""

from itertools import count
from uuid import UUID

import sqlalchemy as sa

from tiebreak.gate.evidence import Evidence
from tiebreak.gate.rules.review import Review
from tiebreak.server.access import BLINDING_CHANGED, Principal, members_table, record_audit
from tiebreak.server.db import changes
from tiebreak.server.db.database import Transaction
from tiebreak.server.evidence import Comparison, comparisons
from tiebreak.server.reviews import judge_records, tables
from tiebreak.server.reviews.pairwise import labelling, pairings
from tiebreak.server.reviews.pairwise.pairings import Pairing
from tiebreak.server.reviews.queues import notices, progress
from tiebreak.server.reviews.queues.store import Queue, create_queue, lock_queue
from tiebreak.server.reviews.schemas.requests import NewQueue

_ENDED = "People have given enough answers to decide."


def update_review_queue(
    tx: Transaction, who: Principal, comparison: Comparison, evidence: Evidence, review: Review
) -> None:
    """Open the comparison's queue, fill it for the next look, or close it. The caller holds the batch's lock."""
    pairing = pairings.deciding_queue(tx.conn, comparison.id)
    if pairing and pairing.last_label is not None:
        return
    is_news = pairing is None or pairing.closed_because is not None
    pairing = pairing or _open(tx, who, comparison)
    queue = lock_queue(tx, comparison.workspace_id, pairing.queue_id)
    if review.rule.status != "awaiting_review":
        _close(tx, who, comparison, queue, review)
        return
    tx.conn.execute(tables.pairings_table.update().filter_by(queue_id=queue.id).values(closed_because=None))
    _ask(tx, queue, pairing, evidence, review)
    # Changing what a look has read, and looking again, would be a second roll of the dice.
    looked_at = tables.labels.update().filter_by(batch=pairing.batch).values(final=True)
    tx.execute_in(looked_at, tables.labels.c.example, (example for example, _ in review.weights))
    if is_news:
        notices.announce(tx, queue)


def withdraw_review(tx: Transaction, pairing: Pairing, why: str) -> None:
    """Stop asking people. Their labels stay, for an attempt that reuses the outputs."""
    _, pairing = pairings.lock_pairing(tx, pairing.workspace_id, pairing.queue_id)
    if pairing.closed_because is None:
        _drop_open_items(tx, pairing.queue_id)
        tx.conn.execute(tables.pairings_table.update().filter_by(queue_id=pairing.queue_id).values(closed_because=why))


def open_reviews(conn: sa.Connection, workspace_id: UUID) -> list[Pairing]:
    deciding = tables.pairings_table.select().filter_by(workspace_id=workspace_id, decides=True)
    return list(conn.execute(deciding.filter_by(closed_because=None)))


def _open(tx: Transaction, who: Principal, comparison: Comparison) -> Pairing:
    """The name says nothing of the sides. People and instructions carry over from the release's last queue."""
    tx.lock("queue names", comparison.workspace_id)
    policy, stem = comparison.plan.policy, f"{comparison.release or comparison.dataset_name[:300]} review"
    named = sa.select(tables.queues_table.c.name).filter_by(workspace_id=comparison.workspace_id)
    taken = set(tx.conn.scalars(named.where(tables.queues_table.c.name.startswith(stem, autoescape=True))))
    last = _last_queue_of_release(tx.conn, comparison)
    criteria = policy.judge.criteria if policy.judge else ()
    new = NewQueue(
        name=next(name for number in count(1) if (name := f"{stem} {number}") not in taken),
        rubric_instructions=last.rubric_instructions if last else None,
        num_reviewers_per_item=policy.reviewers_per_item,
        metadata={"criteria": criteria, "release": comparison.release},
    )
    queue = create_queue(tx, who, new, "pairwise")
    if last:
        guests = sa.select(tables.invitations.c.user_id).filter_by(queue_id=last.id)
        team = sa.select(members_table.c.user_id).filter_by(workspace_id=queue.workspace_id)
        staying = tables.assignments.c.user_id.not_in(guests) & tables.assignments.c.user_id.in_(team)
        for each in tx.conn.execute(tables.assignments.select().filter_by(queue_id=last.id).where(staying)).all():
            tx.conn.execute(tables.assignments.insert().values(each._asdict() | {"queue_id": queue.id}))
    return pairings.insert_pairing(
        tx, queue, decides=True, batch=comparison.candidate_batch, **pairings.sides_of(comparison)
    )


def _last_queue_of_release(conn: sa.Connection, comparison: Comparison) -> Queue | None:
    if not comparison.is_evidence:
        return None
    query = tables.queues_table.select().filter_by(workspace_id=comparison.workspace_id).join(tables.pairings_table)
    query = query.join(comparisons, comparisons.c.id == tables.pairings_table.c.comparison_id)
    query = query.where(tables.pairings_table.c.decides, comparisons.c.release == comparison.release)
    return conn.execute(query.order_by(comparisons.c.sequence.desc()).limit(1)).first()


def _ask(tx: Transaction, queue: Queue, pairing: Pairing, evidence: Evidence, review: Review) -> None:
    present = {(each.example, each.repetition): each for each in pairings.pairs_of(tx.conn, queue.id)}
    now_required = [each.item_id for pair, each in present.items() if pair in review.required and not each.required]
    tx.conn.execute(tables.pairs.update().where(tables.pairs.c.item_id.in_(now_required)).values(required=True))
    absent = [pair for pair in review.asked if pair not in present]
    new = [pairings.pair_in(evidence, pair, pair in review.required, pair in review.critical) for pair in absent]
    earlier = labelling.counted_labels(tx.conn, pairing.batch, queue.num_reviewers_per_item)
    carried = [
        {"item_id": item, "user_id": label.user_id, "completed_at": label.created_at}
        for item, pair in zip(pairings.add_pairs(tx, pairing, new), absent, strict=True)
        for label in earlier.get(pair, ())
    ]
    if carried:
        changes.announce(tx, BLINDING_CHANGED)
        tx.conn.execute(tables.item_reviews.insert().values(workspace_id=queue.workspace_id), carried)
        progress.close_finished(tx, queue)


def _close(tx: Transaction, who: Principal, comparison: Comparison, queue: Queue, review: Review) -> None:
    given = tables.labels.update().filter_by(batch=comparison.candidate_batch).values(final=True)
    last = max(tx.conn.scalars(given.returning(tables.labels.c.id)), default=0)
    tx.conn.execute(
        tables.pairings_table.update().filter_by(queue_id=queue.id).values(closed_because=_ENDED, last_label=last)
    )
    _drop_open_items(tx, queue.id)
    judge_records.record_review(tx, comparison, queue.id, review)
    record_audit(tx, who, "review.end", queue.name, comparison=comparison.id, outcome=review.rule.status)


def _drop_open_items(tx: Transaction, queue_id: UUID) -> None:
    changes.announce(tx, BLINDING_CHANGED)
    tx.conn.execute(tables.review_items.delete().where(tables.review_items.c.queue_id == queue_id, progress.IS_OPEN))
