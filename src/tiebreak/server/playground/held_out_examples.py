"""Held-out examples measure a prompt only as long as nobody tunes it against them, so the playground has none."""

from contextlib import suppress
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.datasets import StoredExample, last_known_examples
from tiebreak.server.errors import Forbidden
from tiebreak.server.policies import held_out_splits
from tiebreak.server.traces import Run, RunQuery, run_store


def refuse_examples(conn: sa.Connection, workspace_id: UUID, examples: list[StoredExample]) -> None:
    if held_out_splits(conn, workspace_id).hold(split for each in examples for split in each.splits):
        raise Forbidden("Held-out examples cannot be used in the playground.")


def refuse_run(conn: sa.Connection, workspace_id: UUID, run: Run) -> None:
    roots = run_store(conn, workspace_id).find_runs(RunQuery(trace_ids=[run.trace_id], is_root=True), limit=1).runs
    ids = [each.reference_example_id for each in (run, *roots) if each.reference_example_id]
    with suppress(ValueError):  # how an evaluator's trace names its example
        ids.append(UUID(str(run.metadata.get("reference_example_id"))))
    refuse_examples(conn, workspace_id, last_known_examples(conn, workspace_id, ids))
