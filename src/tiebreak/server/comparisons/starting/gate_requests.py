"""Whether a request for a gate run matches the stored policy and what is live."""

from tiebreak.gate.policy_text import describe_difference
from tiebreak.gate.protocol import ComparisonRequest
from tiebreak.server.access import Permission, Principal
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Conflict, Forbidden, Invalid
from tiebreak.server.policies import StoredPolicy, commits_held_by, format_commits, lock_release, store_policy
from tiebreak.server.prompts import find_commit


def policy_in_force(
    tx: Transaction, who: Principal, release: str, request: ComparisonRequest
) -> tuple[StoredPolicy, str | None]:
    stored = lock_release(tx, who.workspace_id, release, request.policy.prompts)
    if stored is None:
        if not who.can(Permission.ADMINISTER):
            raise Forbidden(f"No policy is stored for {release!r}. An owner stores it with `tiebreak policy apply`.")
        return store_policy(tx, who, release, request.policy)[0], f"Stored the policy of {release} as version 1."
    if stored.policy != request.policy:
        raise Conflict(
            f"The policy of {release!r} in tiebreak.toml (+) differs from version {stored.version} on the server (-):\n"
            f"{describe_difference(stored.policy, request.policy)}\n"
            "An owner stores the change with `tiebreak policy apply`. To try it out first, add --quick."
        )
    return stored, None


def check_sides(tx: Transaction, stored: StoredPolicy, request: ComparisonRequest) -> None:
    policy, baseline, candidate = stored.policy, request.baseline, request.candidate
    if "file" in (candidate.kind, baseline and baseline.kind):
        raise Invalid("A file of outputs is not evidence. Compare it with --quick, or with `tiebreak.compare`.")
    if candidate.commits.keys() != set(policy.prompts):
        raise Invalid(f"The candidate must name a commit for each of: {', '.join(policy.prompts) or 'no prompts'}.")
    for prompt, commit in candidate.commits.items():
        if find_commit(tx.conn, stored.workspace_id, prompt, commit) is None:
            raise Invalid(f"The prompt {prompt!r} has no commit with the full hash {commit!r}.")
    live = commits_held_by(tx.conn, stored, policy.tags[-1]) if policy.prompts else {}
    if (baseline.commits if baseline else {}) != live or (baseline is None and not policy.prompts):
        holder = f"{policy.tags[-1]} holds, {format_commits(live)}" if policy.prompts else "the policy names"
        raise Conflict(f"The baseline must be what {holder}. Run the comparison again.")
    named = (f"experiment:{name}" for name in (baseline.label, baseline.experiment)) if baseline else ()
    if baseline and baseline.experiment and not policy.prompts and policy.baseline not in named:
        raise Invalid(
            f"With no prompt commit to go by, an experiment cannot show that it ran {policy.baseline}. Add --quick."
        )
    if baseline and baseline.identity == candidate.identity:
        what = f"{format_commits(live)} is already {policy.tags[-1]}" if live else "Both sides are the same version"
        raise Invalid(f"{what}, so there is nothing to compare. Name another with --candidate.")
