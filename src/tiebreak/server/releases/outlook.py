"""Whether a comparison still stands today, and what to do next."""

from dataclasses import dataclass, field

import sqlalchemy as sa

from tiebreak.gate.findings import plural
from tiebreak.gate.report import DatasetChange, Summary, rule_with
from tiebreak.gate.review_sample import LOOKS
from tiebreak.gate.vetoes import NOTHING_PASSES
from tiebreak.server.comparisons import catalog
from tiebreak.server.comparisons.catalog import Comparison
from tiebreak.server.core.errors import ApiError
from tiebreak.server.datasets.versions import resolve_version
from tiebreak.server.policies.store import StoredPolicy, find_policy
from tiebreak.server.releases import approvals, history, promotion, traffic
from tiebreak.server.releases.refusals import command
from tiebreak.server.releases.retired_model import is_undecidable
from tiebreak.server.releases.staleness import staleness
from tiebreak.templates.references import CANARY

_PRICE_SET = "tiebreak price set MODEL --input USD --output USD"


@dataclass
class Standing:
    """Where a gate comparison stands today."""

    stale: list[str] = field(default_factory=list)
    changes: list[DatasetChange] = field(default_factory=list)
    next_tag: str | None = None
    shipped: bool = False
    only_gained_examples: bool = False
    """Whether it is stale for that reason alone."""
    withdrawn: bool = False
    is_canary: bool = False
    short_of_traces: traffic.Staging | None = None


def standing_of(conn: sa.Connection, comparison: Comparison) -> Standing:
    found, commits = Standing(), comparison.plan.candidate.commits
    stored = find_policy(conn, comparison.workspace_id, comparison.release or "") if comparison.is_evidence else None
    if stored is None:
        return found
    if commits and stored.policy.tags:
        found.shipped = _is_live(conn, stored, comparison)
        found.next_tag = promotion.next_tag(conn, stored, commits)
        found.is_canary = history.held_by(conn, stored, CANARY) == commits
    if found.shipped:
        return found
    if found.next_tag in stored.policy.tags[1:]:
        staged = (each for each in traffic.staging(conn, stored) if each.next_tag == found.next_tag)
        found.short_of_traces = next((each for each in staged if each.traces < each.needed), None)
    latest = catalog.attempts_for(conn, stored.workspace_id, stored.release, comparison.candidate_key)[-1]
    found.stale = [f"attempt {latest.attempt} replaced it"] if latest.id != comparison.id else []
    try:
        dataset = resolve_version(conn, stored.workspace_id, stored.policy.dataset)
    except ApiError as error:
        found.stale.append(str(error))
    else:
        changed = staleness(conn, comparison, stored, dataset)
        found.stale += changed.reasons
        found.withdrawn = changed.withdrawn
        found.only_gained_examples = found.stale == [changed.unchecked_critical]
        found.changes = approvals.pending_changes(conn, stored, dataset)
    return found


def _is_live(conn: sa.Connection, stored: StoredPolicy, comparison: Comparison) -> bool:
    """Whether the last tag holds what this comparison shipped, by its promotion or by a rollback to it."""
    tag, commits = stored.policy.tags[-1], comparison.plan.candidate.commits
    if history.held_by(conn, stored, tag) != commits:
        return False
    promotions = history.list_moves(conn, stored.workspace_id, release=stored.release, tag=tag, kind="promote")
    return next((move.comparison_id for move in promotions if move.commits == commits), None) == comparison.id


def what_next(comparison: Comparison, summary: Summary, standing: Standing) -> tuple[str, str | None]:
    """Return a sentence, and the command that it leads up to."""
    release, commits = comparison.release, comparison.plan.candidate.commits
    if release is None or comparison.kind in ("adhoc", "calibration"):
        return "This comparison was not a gate run, so it is not evidence for a release.", None
    compare = command("compare", release, *(("--candidate", history.show(commits)) if commits else ()))
    afresh = f"{compare} --again REASON"
    needs_price = rule_with(summary, "unpriced")
    price = f"Price {', '.join(summary.unpriced_models) or 'the model'} with `{_PRICE_SET}`, per million tokens"
    if comparison.kind == "quick":
        first = f"{price}. " if needs_price else ""
        return f"{first}A quick run is never evidence. For the full comparison:", compare
    if standing.shipped:
        return "This candidate is live. To move back:", command("rollback", release)
    if standing.is_canary and not standing.stale and summary.has_lost:
        return "It has lost, but its canary is still being served. To end that:", command("canary", release, "--stop")
    if standing.withdrawn and summary.verdict == "block":
        return "Nothing ships, and it is no longer being served. Change the candidate, then compare that.", None
    if standing.stale and not (standing.only_gained_examples and summary.verdict == "block"):
        again = afresh if summary.stopped_early or standing.withdrawn else compare
        return f"This is no longer evidence: {'; '.join(standing.stale)}. Compare again:", again
    if comparison.running:
        return "It is still running.", None
    if summary.review and summary.review.judge_at_fault:
        mend = "Nothing ships on a judge that people disagree with. Read where they do, mend it, and compare again"
        return f"{mend}; the outputs and labels are reused:", command("judge", "disagreements", release)
    if summary.verdict == "block":
        return "Nothing ships. Change the candidate, then compare that.", None
    if any(rule.kind == "judge" for rule in summary.rules):
        mend = "Nothing ships on a judge that goes by position. Give the policy a stronger one, or have it call ties"
        if summary.stopped_early:
            return f"{mend}; then start afresh:", f"{command('policy', 'apply')} && {afresh}"
        return f"{mend}; then judge the stored outputs again:", f"{command('policy', 'apply')} && {compare}"
    if is_undecidable(comparison.plan, summary):
        level = "" if summary.goal != "better" else " A model that need only hold its own takes the goal not-worse."
        return (
            f"Nothing ships: production's stored answers do not decide it, and it can give no more.{level} "
            "An owner may also have it compared as a first release:",
            f"{compare} --without-baseline REASON",
        )
    if summary.stopped_early:
        return "Nothing ships, and a stop is final. Change the candidate, then compare that.", None
    if needs_price:
        return f"Nothing ships. {price}; stored runs keep their cost, so then:", afresh
    if summary.missing:
        return "Fix the cause, then fill the holes; no stored call is repeated:", compare
    if rule_with(summary, "unread"):
        add = "a check" if comparison.kind == "emergency" else "a check, or set review = true,"
        return f"Nothing ships. Add {add} in the policy, then:", f"{command('policy', 'apply')} && {compare}"
    if rule_with(summary, "critical_errors"):
        way = "Mend the candidate so that it answers, or mend or remove the example and have an owner approve that"
        return f"Nothing ships while a critical example goes unchecked. {way}. Then:", compare
    if rule_with(summary, "blind"):
        way = "Give the policy a judge, or a check or score, that prefers a real answer to an empty one"
        return f"Nothing ships on ties that could hide harm. {way}, then:", f"{command('policy', 'apply')} && {compare}"
    if any(rule.kind == "variety" and rule.status == "inconclusive" for rule in summary.rules):
        way = "If it is right, give those examples that answer as their reference, or set review = true"
        return f"Nothing ships. Read the answer that the candidate keeps giving. {way}.", None
    if summary.awaits_acceptance:
        accept = command("accept", str(comparison.id), "--reason", "TEXT")
        return "Read the critical examples that it lost. If they are acceptable, say why:", accept
    if any("misplaced" in rule.figures for rule in summary.rules):
        return "Nothing ships. Keep in that split just the examples that reach no prompt, then compare again:", compare
    if any(rule.kind == "evidence" and "errors" in rule.figures for rule in summary.rules):
        broken = "If production really fails these, use the goal 'fix'."
        return f"Nothing ships. {broken} Otherwise mend the cause of the errors, then start afresh:", afresh
    if useless := [rule.name for rule in summary.rules if rule.detail.endswith(NOTHING_PASSES)]:
        return f"Nothing ships. Read why every run fails {useless[0]}, then mend the candidate or the check.", None
    if standing.changes and (summary.verdict == "pass" or any(rule.kind == "approval" for rule in summary.rules)):
        return "An owner must approve the changes to the dataset first:", command("approve", release)
    if summary.verdict == "inconclusive" and summary.review and summary.review.counted >= LOOKS[-1]:
        return "Nothing ships: people found no clear gain. Change the candidate, then compare that.", None
    if summary.verdict == "inconclusive":
        return "Nothing ships. Add examples and compare again; only the new ones are run:", compare
    if summary.verdict == "awaiting_review":
        return "Nothing ships until people have reviewed it. To start, or to invite someone:", command(
            "review", release
        )
    if standing.next_tag is None:
        return "The change may ship.", None
    if short := standing.short_of_traces:
        has = f"{short.traces:,} of the {plural(short.needed, 'error-free trace')} that {short.next_tag} asks for"
        return f"It has {has}. Send traffic to {short.tag}, and watch the count:", command("status", release)
    promote = command("promote", release, history.show(commits))
    if any(rule.status == "needs_reason" for rule in summary.rules):
        read = "Read the critical examples that it lost. If they are acceptable, say why to move"
        return f"{read} {standing.next_tag}:", f"{promote} --reason TEXT"
    return f"To move {standing.next_tag}:", promote
