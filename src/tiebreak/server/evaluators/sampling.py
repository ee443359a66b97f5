"""Which matching runs a rule takes. It hangs on a hash, so asking again gives the same answer."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

import msgspec
import sqlalchemy as sa

from tiebreak.server import clock
from tiebreak.server.evaluators.rules import Rule
from tiebreak.server.policies import list_moves
from tiebreak.server.traces import RunQuery, run_store

_LATEST_PROMOTIONS = 100


class FinishedRun(msgspec.Struct, gc=False):
    """The little that it takes to pick among many runs. IDs are bytes, and times are microseconds."""

    key: int
    project_key: int
    id: bytes
    trace_id: bytes
    reference_example_id: bytes | None
    start_time: int
    written_at: int
    thread_id: str | None


def finished_runs(conn: sa.Connection, workspace_id: UUID, query: RunQuery) -> list[FinishedRun]:
    return run_store(conn, workspace_id).list_as(FinishedRun, replace(query, has_ended=True))


def sample(conn: sa.Connection, rule: Rule, runs: Sequence[FinishedRun]) -> list[FinishedRun]:
    settings = rule.settings
    if settings.sampling_rate == 1:
        return list(runs)
    # Rules share their draws, so that a run gets all of its scores or none. One that follows feedback draws afresh.
    salt = rule.id.bytes if rule.follows_feedback else b""
    draws = [(_draw(salt, ascii(run.thread_id).encode() if settings.group_by else run.id), run) for run in runs]
    raised = settings.promotion_sampling_rate or 0
    fresh = _newly_promoted(conn, rule, [run for draw, run in draws if settings.sampling_rate <= draw < raised])
    return [run for draw, run in draws if draw < settings.sampling_rate or run.key in fresh]


def _draw(salt: bytes, name: bytes) -> float:
    digest = hashlib.blake2b(name, digest_size=6, salt=salt).digest()
    return int.from_bytes(digest) / 2**48


def _newly_promoted(conn: sa.Connection, rule: Rule, runs: Sequence[FinishedRun]) -> set[int]:
    """Return the runs whose trace used a commit within the rule's hours after that was promoted."""
    window, found = rule.settings.promotion_hours * 3600e6, set[int]()
    for move in list_moves(conn, rule.workspace_id, _LATEST_PROMOTIONS, kind="promote") if runs else ():
        promoted_at = clock.to_micros(move.created_at)
        soon_after = [run for run in runs if 0 <= run.start_time - promoted_at < window]
        using = traces_with(conn, rule.workspace_id, soon_after, ["prompt_commit"], list(move.commits.values()))
        found |= {run.key for run in soon_after if run.trace_id in using}
    return found


def traces_with(
    conn: sa.Connection, workspace_id: UUID, runs: Sequence[FinishedRun], keys: list[str], values: list[str]
) -> set[bytes]:
    """Return those of the runs' traces in which any run has one of these values in its metadata."""
    has_one = f"and(in(metadata_key, {json.dumps(keys)}), in(metadata_value, {json.dumps(values)}))"
    one_of_each = list({run.trace_id: run.key for run in runs}.values())
    query = RunQuery(keys=one_of_each, tree_filter=has_one)
    return {run.trace_id for run in finished_runs(conn, workspace_id, query)} if runs else set()
