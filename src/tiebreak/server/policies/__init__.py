"""Each release's stored policy, and the record of what its tags have held."""

from tiebreak.server.policies.feature import FEATURE
from tiebreak.server.policies.held_out import examples_not_held_out, held_out_splits
from tiebreak.server.policies.history import (
    WATCH_ACTOR,
    MoveKind,
    ReleaseMove,
    baseline_moves,
    commits_held_by,
    describe_rollback,
    format_commits,
    list_moves,
    move_numbers,
    next_tag,
    regression_reason,
)
from tiebreak.server.policies.store import (
    PolicyStored,
    StoredPolicy,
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
from tiebreak.server.policies.traffic import (
    ServedCommit,
    StagingProgress,
    live_projects,
    served_commits,
    staged_traces,
    staging_progress,
)
from tiebreak.server.policies.variables import VARIABLES_REMEDY, unsupplied_variables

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
    "list_moves",
    "list_policies",
    "live_projects",
    "lock_policy",
    "lock_release",
    "move_numbers",
    "next_tag",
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
