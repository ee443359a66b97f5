"""A canary rests on its evidence. A later comparison that it loses ends it, and one that no longer passes pauses it."""

from dataclasses import replace

from tiebreak.server.comparisons import catalog
from tiebreak.server.comparisons.catalog import Comparison
from tiebreak.server.comparisons.recording import ResultsSealed
from tiebreak.server.core.database import Transaction
from tiebreak.server.policies.store import StoredPolicy, find_policy, lock_release
from tiebreak.server.releases import assessment, history, promotion
from tiebreak.server.releases.assessment import Concluded
from tiebreak.server.releases.twins import are_twins
from tiebreak.templates.references import CANARY

GATE_ACTOR = "the gate"


def results_sealed(tx: Transaction, event: ResultsSealed) -> None:
    """The runner may be killed before it finishes, so a block counts from the moment that its results are in."""
    if _serving(tx, event.comparison):
        comparison = catalog.get_comparison(tx.conn, event.comparison.workspace_id, event.comparison.id)
        if assessment.decide_afresh(tx.conn, comparison)[1].verdict == "block":
            assessment.conclude(tx, event.who, comparison)


def concluded(tx: Transaction, event: Concluded) -> None:
    comparison, summary = event.comparison, event.summary
    undecided = summary.verdict == "inconclusive" and not summary.missing
    if not (summary.has_lost or undecided) or not _serving(tx, comparison):
        return
    lock_release(tx, comparison.workspace_id, comparison.release or "")
    if stored := _serving(tx, comparison):
        # Only the rules' names: the record is kept for ever, and every member reads it.
        unmet = ", ".join(rule.name for rule in summary.rules if rule.status == summary.verdict)
        who, why = replace(event.who, name=GATE_ACTOR), f"Not met: {unmet[:1500]}."
        if summary.has_lost:
            reason = f"A later comparison {'blocked' if summary.verdict == 'block' else 'stopped'} it. {why}"
            promotion.end_canary(tx, who, stored, "rollback", reason, comparison_id=comparison.id)
        else:
            promotion.pause_canary(tx, who, stored, f"A later comparison is inconclusive. {why}")


def _serving(tx: Transaction, comparison: Comparison) -> StoredPolicy | None:
    """Return the policy, if this is the latest word on a prompt that runs as its canary."""
    workspace_id, commits = comparison.workspace_id, comparison.plan.candidate.commits
    stored = find_policy(tx.conn, workspace_id, comparison.release or "") if comparison.is_evidence else None
    if stored is None or not are_twins(tx.conn, workspace_id, commits, history.held_by(tx.conn, stored, CANARY)):
        return None
    (started,) = history.list_moves(tx.conn, workspace_id, 1, release=stored.release, tag=CANARY, kind="promote")
    (evidence,) = catalog.list_evidence(tx.conn, workspace_id, id=started.comparison_id)
    latest = catalog.attempts_for(tx.conn, workspace_id, stored.release, comparison.candidate_key)[-1]
    return stored if latest.id == comparison.id and comparison.sequence >= evidence.sequence else None
