"""How each version of a judge has done against people, dataset by dataset."""

from datetime import timedelta
from typing import cast
from uuid import UUID

import sqlalchemy as sa

from tiebreak.gate.rules.review import Review
from tiebreak.gate.statistics.agreement import Agreement
from tiebreak.server.access import where_visible
from tiebreak.server.datasets import datasets
from tiebreak.server.db.database import Transaction
from tiebreak.server.evidence import Comparison, comparisons, last_sequence, scorer_key
from tiebreak.server.prompts import Commit
from tiebreak.server.reviews.queues.store import Queue
from tiebreak.server.reviews.schemas.replies import JudgeRecord
from tiebreak.server.reviews.tables import judge_records, judge_worked_examples, pairings_table

RECENT = timedelta(days=30)
_LISTED = 500


def record_review(tx: Transaction, comparison: Comparison, queue_id: UUID, review: Review) -> None:
    """A judge passes when people confirm the candidate that it let through. Any other ending ends the trust in it."""
    agreement, confirmed = review.progress.agreement, review.rule.status == "pass"
    if agreement or not confirmed:
        passed = confirmed and review.least_agreement >= comparison.plan.policy.agreement
        _record(tx, comparison, queue_id, agreement, passed)


def distrust_judge(tx: Transaction, comparison: Comparison, queue_id: UUID) -> None:
    _record(tx, comparison, queue_id, None, False)


def record_score(tx: Transaction, queue: Queue, dataset_id: UUID | None, judge: Commit, agreement: Agreement) -> None:
    """A client measured this, so it is for people to read and never counts towards `review = "auto"`."""
    insert = judge_records.insert().values(workspace_id=queue.workspace_id, dataset_id=dataset_id, source="scored")
    tx.conn.execute(insert.values(judge=judge.prompt, version=judge.hash, queue_id=queue.id, agreement=agreement))


def _record(tx: Transaction, comparison: Comparison, queue_id: UUID, agreement: Agreement | None, passed: bool) -> None:
    plan = comparison.plan
    if plan.judge is None:
        return
    name = plan.judge_prompt.partition(":")[0] if plan.judge_prompt else plan.judge.name
    tx.conn.execute(
        judge_records.insert().values(
            workspace_id=comparison.workspace_id,
            dataset_id=comparison.dataset_id,
            judge=name,
            version=plan.judge_prompt.partition(":")[2] if plan.judge_prompt else plan.versions[plan.judge.name],
            source=comparison.kind,
            scorer_key=scorer_key(plan, plan.judge),
            queue_id=queue_id,
            agreement=agreement,
            passed=passed,
            after_comparison=last_sequence(tx.conn, comparison.workspace_id, comparison.kind),
        )
    )


def is_calibrated(conn: sa.Connection, comparison: Comparison) -> bool:
    """Reads only what came before the comparison, so the answer never changes."""
    plan, began = comparison.plan, comparison.created_at
    if plan.judge is None or _was_reviewed_before(conn, comparison):
        return False
    query = judge_records.select().filter_by(workspace_id=comparison.workspace_id, dataset_id=comparison.dataset_id)
    query = query.filter_by(scorer_key=scorer_key(plan, plan.judge), source=comparison.kind)
    earlier = conn.execute(query.where(judge_records.c.after_comparison < comparison.sequence)).all()
    place = max((each.after_comparison for each in earlier), default=None)
    # Between two comparisons, records have no order, so all of the latest must vouch for it.
    return place is not None and all(
        each.passed and each.agreement["interval"][0] >= plan.policy.agreement and each.created_at >= began - RECENT
        for each in earlier
        if each.after_comparison == place
    )


def _was_reviewed_before(conn: sa.Connection, comparison: Comparison) -> bool:
    """Another attempt must not get a candidate past the people who were already asked about it."""
    earlier = sa.select(comparisons.c.id).where(comparisons.c.attempt < comparison.attempt)
    earlier = earlier.filter_by(
        workspace_id=comparison.workspace_id, release=comparison.release, candidate_key=comparison.candidate_key
    )
    asked = sa.exists().where(pairings_table.c.comparison_id.in_(earlier), pairings_table.c.decides)
    return bool(conn.scalar(sa.select(asked)))


def taught_to(conn: sa.Connection, workspace_id: UUID, judge: str | None) -> frozenset[str]:
    """Return the examples or runs that are in the prompt of the judge `name:hash`, or `hash`."""
    if judge is None:
        return frozenset()
    query = sa.select(judge_worked_examples.c.subject).filter_by(workspace_id=workspace_id)
    return frozenset(conn.scalars(query.filter_by(commit_hash=judge.rpartition(":")[2])))


def list_records(conn: sa.Connection, workspace_id: UUID, dataset_id: UUID | None = None) -> list[JudgeRecord]:
    """Newest first."""
    shown = judge_records.c["judge", "version", "dataset_id", "source", "queue_id", "agreement", "passed", "created_at"]
    query = sa.select(*shown, datasets.c.name.label("dataset")).where(judge_records.c.workspace_id == workspace_id)
    query = query.outerjoin(datasets, datasets.c.id == judge_records.c.dataset_id)
    query = query.where(*where_visible(judge_records.c.dataset_id))
    if dataset_id:
        query = query.where(judge_records.c.dataset_id == dataset_id)
    query = query.order_by(judge_records.c.created_at.desc()).limit(_LISTED)
    return [cast(JudgeRecord, row._asdict()) for row in conn.execute(query)]
