"""The running application's half of the variable contract. `comparisons.planning` checks the dataset's."""

from collections.abc import Sequence
from contextlib import suppress

import sqlalchemy as sa

from tiebreak.errors import TiebreakError
from tiebreak.server.policies.history import commits_held_by
from tiebreak.server.policies.store import StoredPolicy
from tiebreak.server.prompts import Commits, find_commit, supplied_variables
from tiebreak.templates import read_manifest
from tiebreak.templates.references import SHORT_HASH

VARIABLES_REMEDY = (
    "First deploy an application that passes it to every rendering; the live commit ignores what it does not use."
)


def unsupplied_variables(
    conn: sa.Connection, stored: StoredPolicy, commits: Commits, tags: Sequence[str]
) -> str | None:
    """Say which variable would go missing if one of the tags took these commits, going by connected runtimes."""
    for tag in tags:
        held = commits_held_by(conn, stored, tag)
        for prompt, commit in commits.items():
            if (supplied := supplied_variables(conn, stored.workspace_id, prompt, tag)) is None:
                continue
            # One faulty call that left out what is already needed must not hold up every candidate.
            needed = _required(conn, stored, prompt, commit) - _required(conn, stored, prompt, held.get(prompt, ""))
            if missing := sorted(needed - supplied):
                names = f"the variable{'s' if missing[1:] else ''} {', '.join(map(repr, missing))}"
                application = f"a running application that follows {prompt}:{tag}"
                return f"{prompt}:{commit[:SHORT_HASH]} needs {names}, which {application} does not always supply"
    return None


def _required(conn: sa.Connection, stored: StoredPolicy, prompt: str, commit_hash: str) -> set[str]:
    with suppress(TiebreakError):  # a manifest that only LangChain can render
        if commit := find_commit(conn, stored.workspace_id, prompt, commit_hash):
            return set(read_manifest(commit.manifest).variables.required)
    return set()
