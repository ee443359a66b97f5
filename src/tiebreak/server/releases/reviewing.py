"""Decides again when people have answered, and stops asking them about what is no longer evidence."""

from uuid import UUID

from tiebreak.server.comparisons import catalog
from tiebreak.server.comparisons.catalog import Comparison
from tiebreak.server.core import jobs
from tiebreak.server.core.context import Feature
from tiebreak.server.core.database import Transaction
from tiebreak.server.datasets.events import DatasetTagMoving, ExamplesPurging, ExamplesWriting
from tiebreak.server.policies.store import PolicyStored
from tiebreak.server.prompts.events import TagMoving
from tiebreak.server.releases import history
from tiebreak.server.releases.assessment import VerdictReached, conclude
from tiebreak.server.releases.outlook import standing_of
from tiebreak.server.reviews import gating, judge_records, pairings
from tiebreak.server.reviews.gating import LookDue, ReviewContinuing

_CHECK = "reviews.withdraw_stale"


def _withdraw_if_stale(tx: Transaction, comparison: Comparison) -> None:
    if (stale := standing_of(tx.conn, comparison).stale) and (pairing := pairings.deciding(tx.conn, comparison.id)):
        gating.withdraw(tx, pairing, f"Its comparison is no longer evidence: {'; '.join(stale)}.")


def _check_open_reviews(job: jobs.Job) -> None:
    with job.db.read() as conn:
        waiting = gating.open_reviews(conn, job.workspace_id)
        found = [catalog.get_comparison(conn, job.workspace_id, each.comparison_id) for each in waiting]
        stale = [each for each in found if standing_of(conn, each).stale]
    for comparison in stale:
        with job.db.write() as tx:
            _withdraw_if_stale(tx, comparison)


def _check_later(tx: Transaction, workspace_id: UUID) -> None:
    """These events come before their changes, so the check has to wait for the transaction's end."""
    if gating.open_reviews(tx.conn, workspace_id):
        jobs.enqueue(tx, workspace_id, _CHECK, {})


def _distrust_judge(tx: Transaction, event: history.ReleaseMoved) -> None:
    """The judge let through what had to be taken back, so people check its next candidate in full."""
    move = event.move
    if move.kind != "rollback" or event.stored.policy.review != "auto":
        return
    promotions = history.list_moves(tx.conn, move.workspace_id, release=move.release, tag=move.tag, kind="promote")
    evidence = next((each.comparison_id for each in promotions if each.commits == move.previous), None)
    if evidence and (pairing := pairings.deciding(tx.conn, evidence)):
        (comparison,) = catalog.list_evidence(tx.conn, move.workspace_id, id=evidence)
        judge_records.distrust(tx, comparison, pairing.queue_id)


_MAY_OUTDATE = (TagMoving, PolicyStored, ExamplesWriting, ExamplesPurging, DatasetTagMoving, VerdictReached)

FEATURE = Feature(
    listeners={
        LookDue: lambda tx, event: conclude(tx, event.who, event.comparison),
        ReviewContinuing: lambda tx, event: _withdraw_if_stale(tx, event.comparison),
        history.ReleaseMoved: _distrust_judge,
        **dict.fromkeys(_MAY_OUTDATE, lambda tx, event: _check_later(tx, event.who.workspace_id)),
    },
    jobs={_CHECK: _check_open_reviews},
)
