"""Reading which commits a command means."""

import sqlalchemy as sa

from tiebreak.server.core.errors import Invalid, NotFound
from tiebreak.server.policies.history import held_by
from tiebreak.server.policies.store import StoredPolicy
from tiebreak.server.prompts import commits
from tiebreak.server.prompts.commits import Commits
from tiebreak.templates.references import assign_references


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
