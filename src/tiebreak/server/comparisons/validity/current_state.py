"""Where a gate comparison stands today: shipped, stale, or on its way to a tag."""

from dataclasses import dataclass, field

import sqlalchemy as sa

from tiebreak.gate.report import DatasetChange
from tiebreak.server.comparisons.validity import dataset_changes
from tiebreak.server.comparisons.validity.staleness import staleness_of
from tiebreak.server.datasets import resolve_dataset
from tiebreak.server.errors import ApiError
from tiebreak.server.evidence import Comparison, attempts_for, list_evidence
from tiebreak.server.policies import (
    StagingProgress,
    StoredPolicy,
    commits_held_by,
    find_policy,
    list_moves,
    next_tag,
    staging_progress,
)
from tiebreak.server.prompts import have_same_content
from tiebreak.templates.references import CANARY


@dataclass
class ComparisonState:
    """Where a gate comparison stands today."""

    stale: list[str] = field(default_factory=list)
    changes: list[DatasetChange] = field(default_factory=list)
    next_tag: str | None = None
    shipped: bool = False
    only_gained_examples: bool = False
    """Whether it is stale for that reason alone."""
    withdrawn: bool = False
    is_canary: bool = False
    short_of_traces: StagingProgress | None = None


def comparison_state(conn: sa.Connection, comparison: Comparison) -> ComparisonState:
    found, commits = ComparisonState(), comparison.plan.candidate.commits
    stored = find_policy(conn, comparison.workspace_id, comparison.release or "") if comparison.is_evidence else None
    if stored is None:
        return found
    if commits and stored.policy.tags:
        found.shipped = _is_live(conn, stored, comparison)
        found.next_tag = next_tag(conn, stored, commits)
        found.is_canary = commits_held_by(conn, stored, CANARY) == commits
    if found.shipped:
        return found
    if found.next_tag in stored.policy.tags[1:]:
        staged = (each for each in staging_progress(conn, stored) if each.next_tag == found.next_tag)
        found.short_of_traces = next((each for each in staged if each.traces < each.needed), None)
    latest = attempts_for(conn, stored.workspace_id, stored.release, comparison.candidate_key)[-1]
    found.stale = [f"attempt {latest.attempt} replaced it"] if latest.id != comparison.id else []
    try:
        dataset = resolve_dataset(conn, stored.workspace_id, stored.policy.dataset)
    except ApiError as error:
        found.stale.append(str(error))
    else:
        changed = staleness_of(conn, comparison, stored, dataset)
        found.stale += changed.reasons
        found.withdrawn = changed.withdrawn
        found.only_gained_examples = found.stale == [changed.unchecked_critical]
        found.changes = dataset_changes.pending_dataset_changes(conn, stored, dataset)
    return found


def _is_live(conn: sa.Connection, stored: StoredPolicy, comparison: Comparison) -> bool:
    """Whether the last tag holds what this comparison shipped, by its promotion or by a rollback to it."""
    tag, commits = stored.policy.tags[-1], comparison.plan.candidate.commits
    if commits_held_by(conn, stored, tag) != commits:
        return False
    promotions = list_moves(conn, stored.workspace_id, release=stored.release, tag=tag, kind="promote")
    return next((move.comparison_id for move in promotions if move.commits == commits), None) == comparison.id


def canary_evidence(conn: sa.Connection, comparison: Comparison) -> Comparison | None:
    """Return what the canary was started on, if this comparison is the latest word on the prompt that it serves."""
    workspace_id, commits = comparison.workspace_id, comparison.plan.candidate.commits
    stored = find_policy(conn, workspace_id, comparison.release or "") if comparison.is_evidence else None
    if stored is None or not have_same_content(conn, workspace_id, commits, commits_held_by(conn, stored, CANARY)):
        return None
    (started,) = list_moves(conn, workspace_id, 1, release=stored.release, tag=CANARY, kind="promote")
    (evidence,) = list_evidence(conn, workspace_id, id=started.comparison_id)
    latest = attempts_for(conn, workspace_id, stored.release, comparison.candidate_key)[-1]
    return evidence if latest.id == comparison.id and comparison.sequence >= evidence.sequence else None
