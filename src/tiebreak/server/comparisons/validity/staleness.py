"""What has changed since a comparison that stops it being evidence."""

from dataclasses import dataclass, field

import sqlalchemy as sa

from tiebreak.gate.findings import plural
from tiebreak.server.comparisons import planning
from tiebreak.server.comparisons.validity import earlier_attempts
from tiebreak.server.datasets import PinnedDataset, examples_at, get_dataset, revisions_at
from tiebreak.server.evidence import Comparison, full_plan
from tiebreak.server.policies import StoredPolicy, baseline_moves, commits_held_by, describe_rollback, format_commits


@dataclass
class Staleness:
    outdated: list[str] = field(default_factory=list)
    """Changes after which its outputs say nothing."""
    policy_changed: str | None = None
    unchecked_critical: str | None = None
    withdrawn: bool = False
    """Whether the candidate was taken back, or lost under another hash, so that comparing it again takes a reason."""

    @property
    def reasons(self) -> list[str]:
        return [*self.outdated, *filter(None, (self.policy_changed, self.unchecked_critical))]


def staleness_of(
    conn: sa.Connection, comparison: Comparison, stored: StoredPolicy, dataset: PinnedDataset
) -> Staleness:
    found, policy = Staleness(), stored.policy
    if comparison.policy_version != stored.version:
        found.policy_changed = f"the policy changed from version {comparison.policy_version} to {stored.version}"
    if policy.prompts and comparison.baseline_moves != baseline_moves(conn, stored):
        then = comparison.plan.baseline.commits if comparison.plan.baseline else {}
        now, tag = commits_held_by(conn, stored, policy.tags[-1]), policy.tags[-1]
        where = (
            f"away from {format_commits(then)} and back"
            if then == now
            else f"from {format_commits(then)} to {format_commits(now)}"
        )
        found.outdated.append(f"{tag} moved {where}")
    # From a canary or from staging that leaves the baseline where it was, and a waiting pipeline would promote it.
    rollback = earlier_attempts.last_withdrawal(conn, stored, comparison.plan.candidate.commits)
    if rollback and rollback.after_comparison >= comparison.sequence:
        found.outdated.append(f"{rollback.actor} has since {describe_rollback(rollback)}")
        found.withdrawn = True
    if loss := earlier_attempts.later_loss(conn, stored, comparison):
        found.outdated.append(f"the same prompt has since lost as {format_commits(loss.plan.candidate.commits)}")
        found.withdrawn = True
    if dataset.dataset_id != comparison.dataset_id:
        found.outdated.append(f"the policy now names the dataset {dataset.name!r}")
    elif (
        dataset.as_of != comparison.dataset_version
        or get_dataset(conn, stored.workspace_id, dataset.dataset_id).erasures
    ):
        _compare_examples(conn, comparison, stored, dataset, found)
    return found


def _compare_examples(
    conn: sa.Connection, comparison: Comparison, stored: StoredPolicy, dataset: PinnedDataset, found: Staleness
) -> None:
    cases = full_plan(conn, comparison).cases
    # What nobody touched is as the plan found it. Erasing blanks a revision in place, so after that all must be read.
    erased = get_dataset(conn, stored.workspace_id, dataset.dataset_id).erasures
    old, new = comparison.dataset_version, dataset.as_of
    before = revisions_at(conn, dataset.dataset_id, old, unless_in=None if erased else new)
    after = revisions_at(conn, dataset.dataset_id, new, unless_in=None if erased else old)
    then, now = {str(each.id): each.digest for each in before}, {str(each.id): each for each in after if each.digest}
    touched = cases if erased else [case for case in cases if case.id in then]
    removed = sum(case.id not in now for case in touched)
    edited = sum(case.id in now and now[case.id].digest != then[case.id] for case in touched)
    for count, what in ((edited, "edited"), (removed, "removed")):
        if count:
            found.outdated.append(f"{plural(count, 'compared example')} {'was' if count == 1 else 'were'} {what}")
    critical = {key for key, each in now.items() if not set(each.splits).isdisjoint(stored.policy.critical_splits)}
    unchecked = critical - {case.id for case in cases if case.critical}
    if (slices := set(stored.policy.critical_slices)) and comparison.kind != "emergency":
        counted = {case.id: case.slices for case in cases}
        for each in examples_at(conn, dataset.dataset_id, new, [each.id for each in now.values()]):
            if slices.intersection(planning.slices_of(stored.policy, each)).difference(counted.get(str(each.id), ())):
                unchecked.add(str(each.id))
    if unchecked:
        found.unchecked_critical = f"{plural(len(unchecked), 'new critical example')} must be checked first"
