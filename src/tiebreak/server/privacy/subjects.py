"""Whose data is where: the traces and examples that belong to a user or a thread."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak import jsoncodec
from tiebreak.server.core import bulk, dialects
from tiebreak.server.core.bulk import in_batches
from tiebreak.server.core.database import Transaction
from tiebreak.server.datasets.events import DatasetDeleting, ExamplesWriting
from tiebreak.server.datasets.examples import bodies, last_revisions, revisions, with_bodies
from tiebreak.server.privacy.tables import example_subjects
from tiebreak.server.traces.labels import Label, label, labels_of
from tiebreak.server.traces.queries import RunQuery, example_of_each_run, iter_runs
from tiebreak.server.traces.rows import THREAD_KEYS
from tiebreak.server.traces.tables import run_labels, runs

USER_KEYS = ("user_id", "userId", "user", "user.id", "enduser.id")


def digests_for(keys: Collection[str], values: Collection[str]) -> set[int]:
    return {label(key, value).digest for key in keys for value in values}


def carries(metadata: dict[str, Any] | None, digests: set[int]) -> bool:
    return any(each.digest in digests for each in _labels(metadata))


def traces_labelled(conn: sa.Connection, project_keys: Collection[int], digests: set[int]) -> set[UUID]:
    labelled = sa.select(runs.c.trace_id).join_from(run_labels, runs, runs.c.key == run_labels.c.run_key)
    wanted = (bulk.among(run_labels.c.project_key, project_keys), bulk.among(run_labels.c.digest, digests))
    return set(conn.scalars(labelled.where(*wanted)))


def examples_of(conn: sa.Connection, workspace_id: UUID, digests: set[int], run_ids: set[UUID]) -> list[UUID]:
    """Look through every version of every example, deleted ones too."""
    noted = sa.select(example_subjects.c.example_id).filter_by(workspace_id=workspace_id)
    found = set(conn.scalars(noted.where(bulk.among(example_subjects.c.digest, digests))))
    history = sa.select(revisions.example_id, revisions.source_run_id, bodies.metadata).select_from(with_bodies)
    history = history.where(revisions.workspace_id == workspace_id, revisions.digest != b"")
    for example_id, source_run_id, metadata in conn.execute(history.execution_options(yield_per=2000)):
        if source_run_id in run_ids or (metadata != b"{}" and carries(jsoncodec.loads(metadata), digests)):
            found.add(example_id)
    return sorted(found)


def note_origins(tx: Transaction, event: ExamplesWriting) -> None:
    """Call before masking, which may take the user's ID out of an example's metadata."""
    workspace_id = event.who.workspace_id
    for drafts in in_batches([draft for draft in event.drafts if draft.source_run_id]):
        of_run = _identities_of_runs(
            tx.conn, workspace_id, [each.source_run_id for each in drafts if each.source_run_id]
        )
        noted = [
            {"example_id": draft.id, "digest": digest, "dataset_id": event.dataset_id, "workspace_id": workspace_id}
            for draft in drafts
            for digest in of_run.get(draft.source_run_id, set()) | _identities(draft.metadata)
        ]
        if noted:
            tx.conn.execute(dialects.insert(tx.conn, example_subjects).on_conflict_do_nothing(), noted)


def origins_of(conn: sa.Connection, workspace_id: UUID, subject: UUID) -> tuple[set[UUID], set[int]]:
    """Return the IDs that a run's or an example's content goes by, and the digests of its users and threads."""
    of_trace = RunQuery(trace_ids=[run.trace_id for run in iter_runs(conn, workspace_id, RunQuery(ids=[subject]))])
    ids = {subject, *example_of_each_run(conn, workspace_id, of_trace).values()}
    noted = sa.select(example_subjects.c.digest).filter_by(workspace_id=workspace_id)
    return ids, set(conn.scalars(noted.where(example_subjects.c.example_id.in_(ids)))).union(
        *_identities_of_runs(conn, workspace_id, [subject]).values(),
        *(_identities(example.metadata) for example in last_revisions(conn, workspace_id, list(ids))),
    )


def _identities_of_runs(conn: sa.Connection, workspace_id: UUID, ids: list[UUID]) -> dict[UUID | None, set[int]]:
    """A run has those of its trace's root too."""
    own = {
        run.id: (run.trace_id, _identities(run.metadata)) for run in iter_runs(conn, workspace_id, RunQuery(ids=ids))
    }
    query = RunQuery(trace_ids=[trace_id for trace_id, _ in own.values()], is_root=True)
    roots = {run.trace_id: _identities(run.metadata) for run in iter_runs(conn, workspace_id, query)}
    return {run_id: digests | roots.get(trace_id, set()) for run_id, (trace_id, digests) in own.items()}


def forget_examples(tx: Transaction, dataset_id: UUID, ids: Collection[UUID]) -> None:
    for some in in_batches(list(ids)):
        theirs = example_subjects.c.example_id.in_(some)
        tx.conn.execute(example_subjects.delete().where(theirs).filter_by(dataset_id=dataset_id))


def forget_dataset(tx: Transaction, event: DatasetDeleting) -> None:
    tx.conn.execute(example_subjects.delete().filter_by(dataset_id=event.dataset_id))


def _labels(metadata: dict[str, Any] | None) -> set[Label]:
    return labels_of({"extra": {"metadata": metadata}})


def _identities(metadata: dict[str, Any] | None) -> set[int]:
    return {each.digest for each in _labels(metadata) if each.name in USER_KEYS + THREAD_KEYS}
