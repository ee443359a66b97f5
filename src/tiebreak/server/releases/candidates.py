"""Reading which commits a command means."""

import sqlalchemy as sa

from tiebreak.server.comparisons import catalog
from tiebreak.server.comparisons.catalog import Comparison
from tiebreak.server.core.errors import Invalid, NotFound
from tiebreak.server.policies.store import StoredPolicy
from tiebreak.server.prompts import commits
from tiebreak.server.releases.history import Commits, baseline_moves, held_by
from tiebreak.templates.references import assign_references

_SEARCHED_FOR_TWINS = 200


def resolve_commits(conn: sa.Connection, stored: StoredPolicy, text: str) -> Commits:
    """Read "REF", or "name:REF,name:REF" for a set. A prompt that is left out stays on its baseline commit."""
    if not stored.policy.prompts:
        raise Invalid(f"The release {stored.release!r} gates no prompt, so it has no tags to move.")

    def exists(prompt: str, ref: str) -> bool:
        try:
            return bool(commits.resolve(conn, stored.workspace_id, prompt, ref))
        except NotFound:
            return False

    named = assign_references(text, stored.policy.prompts, exists)
    baseline = held_by(conn, stored, stored.policy.tags[-1])
    refs = {prompt: named.get(prompt) or baseline.get(prompt) or "latest" for prompt in stored.policy.prompts}
    return {prompt: commits.resolve(conn, stored.workspace_id, prompt, ref).hash for prompt, ref in refs.items()}


def attempts_of_twin(conn: sa.Connection, stored: StoredPolicy, wanted: Commits) -> list[Comparison]:
    """Return the attempts of the latest candidate that met today's baseline with the same content."""

    def contents(named: Commits) -> dict[str, bytes]:
        found = (commits.find_commit(conn, stored.workspace_id, *pair) for pair in named.items())
        return {each.prompt: commits.content(each.manifest) for each in found if each}

    if not wanted:
        return []
    content, moves = contents(wanted), baseline_moves(conn, stored)
    for each in catalog.list_evidence(conn, stored.workspace_id, _SEARCHED_FOR_TWINS, release=stored.release):
        if each.baseline_moves == moves and contents(each.plan.candidate.commits) == content:
            return catalog.attempts_for(conn, stored.workspace_id, stored.release, each.candidate_key)
    return []
