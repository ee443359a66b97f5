"""A canary rests on its evidence. A later comparison that it loses ends it, and one that no longer passes pauses it."""

from dataclasses import replace

from tiebreak.gate.evidence import Side
from tiebreak.gate.report import Summary, rule_with
from tiebreak.server.comparisons import catalog
from tiebreak.server.comparisons.catalog import Comparison
from tiebreak.server.comparisons.recording import ResultsSealed
from tiebreak.server.core.database import Transaction
from tiebreak.server.policies.store import find_policy, lock_release
from tiebreak.server.releases import assessment, history, promotion
from tiebreak.server.releases.assessment import Concluded
from tiebreak.server.releases.twins import are_twins
from tiebreak.templates.references import CANARY

GATE_ACTOR = "the gate"


def results_sealed(tx: Transaction, event: ResultsSealed) -> None:
    """The runner may be killed before it finishes, so a block counts from the moment that its results are in."""
    if _canary_evidence(tx, event.comparison):
        comparison = catalog.get_comparison(tx.conn, event.comparison.workspace_id, event.comparison.id)
        if assessment.decide_afresh(tx.conn, comparison)[1].verdict == "block":
            assessment.conclude(tx, event.who, comparison)


def concluded(tx: Transaction, event: Concluded) -> None:
    comparison, summary = event.comparison, event.summary
    if not _canary_evidence(tx, comparison):
        return
    stored = lock_release(tx, comparison.workspace_id, comparison.release or "")
    if stored is None or (evidence := _canary_evidence(tx, comparison)) is None:
        return
    # Only the rules' names: the record is kept for ever, and every member reads it.
    unmet = ", ".join(rule.name for rule in summary.rules if rule.status in ("block", "inconclusive", "needs_reason"))
    who, why = replace(event.who, name=GATE_ACTOR), f"Not met: {unmet[:1500]}."
    if summary.has_lost and not _is_other_work(comparison.plan.candidate, evidence.plan.candidate):
        reason = f"A later comparison {'blocked' if summary.verdict == 'block' else 'stopped'} it. {why}"
        promotion.end_canary(tx, who, stored, "rollback", reason, comparison_id=comparison.id)
    elif summary.has_lost or _casts_doubt(summary, assessment.summary_of(tx.conn, evidence)):
        promotion.pause_canary(tx, who, stored, f"A later comparison did not pass as the first did. {why}")


def _is_other_work(later: Side, served: Side) -> bool:
    """Changed code on another branch may never be deployed, so its loss does not condemn the prompt."""
    return later.branch != served.branch and later.identity[1:] != served.identity[1:]


def _casts_doubt(later: Summary, served: Summary) -> bool:
    """A run that was interrupted says nothing new. One that could not check a critical example does."""

    def unexplained(summary: Summary) -> set[str]:
        return {
            example for rule in summary.rules if rule.status == "needs_reason" for example in rule.examples or ("",)
        }

    if later.verdict == "inconclusive":
        return not later.missing or rule_with(later, "critical_holes") is not None
    return not unexplained(later) <= unexplained(served)


def _canary_evidence(tx: Transaction, comparison: Comparison) -> Comparison | None:
    """Return what the canary was started on, if this comparison is the latest word on the prompt that it serves."""
    workspace_id, commits = comparison.workspace_id, comparison.plan.candidate.commits
    stored = find_policy(tx.conn, workspace_id, comparison.release or "") if comparison.is_evidence else None
    if stored is None or not are_twins(tx.conn, workspace_id, commits, history.held_by(tx.conn, stored, CANARY)):
        return None
    (started,) = history.list_moves(tx.conn, workspace_id, 1, release=stored.release, tag=CANARY, kind="promote")
    (evidence,) = catalog.list_evidence(tx.conn, workspace_id, id=started.comparison_id)
    latest = catalog.attempts_for(tx.conn, workspace_id, stored.release, comparison.candidate_key)[-1]
    return evidence if latest.id == comparison.id and comparison.sequence >= evidence.sequence else None
