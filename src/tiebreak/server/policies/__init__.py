"""Each release's stored policy, and the record of what its tags have held."""

from tiebreak.server.policies.datasets import (
    examples_not_held_out,
    held_out_splits,
    policies_on_dataset,
    policy_dataset,
)
from tiebreak.server.policies.events import PolicyStored
from tiebreak.server.policies.feature import FEATURE
from tiebreak.server.policies.history import (
    WATCH_ACTOR,
    MoveKind,
    ReleaseMove,
    baseline_moves,
    commits_held_by,
    describe_rollback,
    format_commits,
    insert_move,
    list_moves,
    live_commits,
    moves_of_tag,
    next_tag,
    regression_reason,
)
from tiebreak.server.policies.schemas import StoredPolicy
from tiebreak.server.policies.serving import (
    VARIABLES_REMEDY,
    ServedCommit,
    StagingProgress,
    live_projects,
    served_commits,
    staged_traces,
    staging_progress,
    unsupplied_variables,
)
from tiebreak.server.policies.store import (
    find_policy,
    get_policy,
    list_policies,
    lock_policy,
    lock_release,
    policy_history,
    policy_of_prompt,
    store_policy,
)
from tiebreak.server.policies.tables import release_moves

__all__ = [
    "FEATURE",
    "VARIABLES_REMEDY",
    "WATCH_ACTOR",
    "MoveKind",
    "PolicyStored",
    "ReleaseMove",
    "ServedCommit",
    "StagingProgress",
    "StoredPolicy",
    "baseline_moves",
    "commits_held_by",
    "describe_rollback",
    "examples_not_held_out",
    "find_policy",
    "format_commits",
    "get_policy",
    "held_out_splits",
    "insert_move",
    "list_moves",
    "list_policies",
    "live_commits",
    "live_projects",
    "lock_policy",
    "lock_release",
    "moves_of_tag",
    "next_tag",
    "policies_on_dataset",
    "policy_dataset",
    "policy_history",
    "policy_of_prompt",
    "regression_reason",
    "release_moves",
    "served_commits",
    "staged_traces",
    "staging_progress",
    "store_policy",
    "unsupplied_variables",
]
