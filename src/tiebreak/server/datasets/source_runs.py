"""Filling examples from the runs that they were made from."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID, uuid5

import sqlalchemy as sa

from tiebreak.server.datasets.drafts import Attachment, ExampleWrite
from tiebreak.server.db.bulk import in_batches
from tiebreak.server.traces import Run, RunQuery, run_store


def example_id_of(dataset_id: UUID, run_id: UUID) -> UUID:
    """Return the ID that the server gives a run's example, so that adding the run twice is noticed."""
    return uuid5(dataset_id, f"run/{run_id}")


def target_inputs(run: Run) -> dict[str, Any]:
    """Return what an example must hold for a target to be called as this run was."""
    wrapped = run.inputs.get("inputs")  # as tracing a target that takes `inputs` records them
    return wrapped if isinstance(wrapped, dict) and run.inputs.keys() <= {"inputs", "prompt"} else run.inputs


def fill_from_runs(
    conn: sa.Connection, workspace_id: UUID, drafts: Sequence[ExampleWrite], find_tools: bool
) -> dict[UUID, Any]:
    """Copy in what each draft asks of its source run. Return, by example, the tools that its run was given."""
    linked = [draft for draft in drafts if _copies(draft) or (find_tools and draft.source_run_id)]
    tools = {}
    for batch in in_batches(linked):
        query = RunQuery(ids=[draft.source_run_id for draft in batch if draft.source_run_id])
        runs: dict[UUID | None, Run] = {run.id: run for run in run_store(conn, workspace_id).iter_runs(query)}
        for draft in batch:
            if run := runs.get(draft.source_run_id):
                _fill(conn, draft, run)
                parameters = run.extra.get("invocation_params")
                tools[draft.id] = parameters.get("tools") if isinstance(parameters, dict) else None
            elif draft.source_run_id is None:
                raise draft.invalid("copying from a run needs source_run_id.")
            elif _copies(draft):
                raise draft.invalid(f"there is no run {draft.source_run_id}. If it is new, flush the client first.")
    return tools


def _copies(draft: ExampleWrite) -> bool:
    return draft.use_source_run_io or bool(draft.use_source_run_attachments)


def _fill(conn: sa.Connection, draft: ExampleWrite, run: Run) -> None:
    if draft.use_source_run_io:
        draft.inputs, draft.outputs = draft.inputs or run.inputs, draft.outputs or run.outputs
    if draft.use_source_run_attachments:
        stored = run_store(conn, run.project.workspace_id).read_attachments(run.key)
        files = {file.name: Attachment(file.mime_type, file.data) for file in stored}
        for name in draft.use_source_run_attachments:
            if name not in files:
                raise draft.invalid(f"the run {run.id} has no attachment named {name!r}.")
        draft.attachments = {name: files[name] for name in draft.use_source_run_attachments} | draft.attachments
