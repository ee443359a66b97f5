"""A canary rests on its evidence. A later comparison that it loses ends it, and one that no longer passes pauses it."""

from dataclasses import replace

from tiebreak.gate.evidence import Side
from tiebreak.gate.report import Summary, rule_with
from tiebreak.server.comparisons import ComparisonDecided, canary_evidence, summary_of
from tiebreak.server.db.database import Transaction
from tiebreak.server.policies import lock_release
from tiebreak.server.releases import promotion

GATE_ACTOR = "the gate"


def comparison_decided(tx: Transaction, event: ComparisonDecided) -> None:
    comparison, summary = event.comparison, event.summary
    if not canary_evidence(tx.conn, comparison):
        return
    stored = lock_release(tx, comparison.workspace_id, comparison.release or "")
    if stored is None or (evidence := canary_evidence(tx.conn, comparison)) is None:
        return
    # Only the rules' names: the record is kept for ever, and every member reads it.
    unmet = ", ".join(rule.name for rule in summary.rules if rule.status in ("block", "inconclusive", "needs_reason"))
    who, why = replace(event.who, name=GATE_ACTOR), f"Not met: {unmet[:1500]}."
    if summary.has_lost and not _is_other_branch(comparison.plan.candidate, evidence.plan.candidate):
        reason = f"A later comparison {'blocked' if summary.verdict == 'block' else 'stopped'} it. {why}"
        promotion.end_canary(tx, who, stored, "rollback", reason, comparison_id=comparison.id)
    elif summary.has_lost or _casts_doubt(summary, summary_of(tx.conn, evidence)):
        promotion.pause_canary(tx, who, stored, f"A later comparison did not pass as the first did. {why}")


def _is_other_branch(later: Side, served: Side) -> bool:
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
