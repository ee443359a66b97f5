"""What stands in for a baseline whose model is gone: its sealed answers or, on an owner's word, nothing."""

from collections.abc import Sequence

from msgspec.structs import replace

from tiebreak.gate.evidence import Plan
from tiebreak.gate.messages import BASELINE_GONE, ComparisonRequest
from tiebreak.gate.report import Summary
from tiebreak.server.access.roles import Permission, Principal
from tiebreak.server.comparisons import results, sealed_baseline
from tiebreak.server.comparisons.catalog import Comparison
from tiebreak.server.comparisons.sealed_baseline import Answers
from tiebreak.server.core.database import Transaction
from tiebreak.server.core.errors import Conflict, Forbidden
from tiebreak.server.datasets.versions import PinnedDataset
from tiebreak.server.releases import precedents
from tiebreak.server.releases.assessment import summary_of

_LEAST_COVERED = 0.5


def as_before(plan: Plan, last: Plan) -> Plan:
    """A runner always asks for the live baseline. Return the plan that goes on from an attempt that did without."""
    if plan.baseline and last.has_sealed_baseline:
        return replace(plan, baseline=replace(plan.baseline, kind="sealed"))
    return _without_baseline(plan, last.without_baseline) if last.without_baseline and last.kind == plan.kind else plan


def stand_in(
    tx: Transaction,
    who: Principal,
    request: ComparisonRequest,
    plan: Plan,
    dataset: PinnedDataset,
    last: Comparison | None,
    tried: Sequence[Comparison],
) -> Plan:
    """Answer a runner that met a 404, or an owner whom the sealed answers left undecided."""
    reason = request.without_baseline
    if plan.has_sealed_baseline:
        if last is None or not results.has_hole(tx.conn, last, "baseline", BASELINE_GONE):
            raise Conflict("Production has not been seen to fail with a 404, so it must be run. Compare again.")
        if _is_enough(plan, sealed_baseline.find_answers(tx.conn, last, plan, dataset)):
            return plan
        if not (reason := reason or request.emergency):
            raise Conflict(
                "Production's model was not found (404), and earlier comparisons hold its answers to fewer than half "
                "of the examples. If the model has been retired, an owner may compare under a first release's rules: "
                "add --without-baseline REASON."
            )
    elif not (reason and last and is_undecidable(last.plan, summary_of(tx.conn, last))):
        return plan
    if not who.can(Permission.ADMINISTER):
        raise Forbidden("Only an owner may compare without the baseline.")
    if (loss := precedents.last_loss(tx.conn, tried)) and _is_behind(summary_of(tx.conn, loss)):
        raise Conflict("This candidate has already lost a comparison, which leaving out the baseline does not undo.")
    return _without_baseline(plan, reason)


def is_undecidable(plan: Plan, summary: Summary) -> bool:
    """Say whether sealed answers were too few to show a level candidate's goal. Production can give no more."""
    unmet = [rule for rule in summary.rules if rule.status in ("block", "inconclusive")]
    too_few = all(rule.kind in ("goal", "score") or "errors" in rule.figures for rule in unmet)
    return plan.has_sealed_baseline and bool(unmet) and too_few and not (summary.missing or _is_behind(summary))


def _is_behind(summary: Summary) -> bool:
    return summary.verdict == "block" or summary.losses > summary.wins


def _is_enough(plan: Plan, answers: Answers) -> bool:
    return any(case.id in answers for case in plan.compared) and len(answers) >= _LEAST_COVERED * len(plan.cases)


def _without_baseline(plan: Plan, reason: str) -> Plan:
    said = f"Production's model was not found (404), so an owner had this compared as a first release: {reason}"
    return replace(plan, baseline=None, without_baseline=reason, warnings=(*plan.warnings, said))
