"""Which matching runs a rule takes. It hangs on a hash, so asking again gives the same answer."""

import hashlib
import json
from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.core.bulk import in_batches
from tiebreak.server.evaluators.rules import Rule
from tiebreak.server.releases.history import list_moves
from tiebreak.server.traces.queries import Run, RunQuery, iter_runs

_LATEST_PROMOTIONS = 100


def sample(conn: sa.Connection, rule: Rule, runs: Sequence[Run]) -> list[Run]:
    settings = rule.settings
    if settings.sampling_rate == 1:
        return list(runs)
    # Rules share their draws, so that a run gets all of its scores or none. One that follows feedback draws afresh.
    salt = rule.id.bytes if rule.follows_feedback else b""
    draws = [(_draw(salt, str(run.thread_id if settings.group_by else run.id)), run) for run in runs]
    raised = settings.promotion_sampling_rate or 0
    fresh = _newly_promoted(conn, rule, [run for draw, run in draws if settings.sampling_rate <= draw < raised])
    return [run for draw, run in draws if draw < settings.sampling_rate or run.key in fresh]


def _draw(salt: bytes, name: str) -> float:
    digest = hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=6, salt=salt).digest()
    return int.from_bytes(digest) / 2**48


def _newly_promoted(conn: sa.Connection, rule: Rule, runs: Sequence[Run]) -> set[int]:
    """Return the runs whose trace used a commit within the rule's hours after that was promoted."""
    window, found = timedelta(hours=rule.settings.promotion_hours), set[int]()
    for move in list_moves(conn, rule.workspace_id, _LATEST_PROMOTIONS, kind="promote") if runs else ():
        soon_after = [run for run in runs if move.created_at <= run.start_time < move.created_at + window]
        using = traces_with(conn, rule.workspace_id, soon_after, ["prompt_commit"], list(move.commits.values()))
        found |= {run.key for run in soon_after if run.trace_id in using}
    return found


def traces_with(
    conn: sa.Connection, workspace_id: UUID, runs: Sequence[Run], keys: list[str], values: list[str]
) -> set[UUID]:
    """Return those of the runs' traces in which any run has one of these values in its metadata."""
    has_one = f"and(in(metadata_key, {json.dumps(keys)}), in(metadata_value, {json.dumps(values)}))"
    return {
        run.trace_id
        for trace_ids in in_batches(list({run.trace_id for run in runs}))
        for run in iter_runs(conn, workspace_id, RunQuery(trace_ids=trace_ids, filter=has_one), with_bodies=False)
    }
