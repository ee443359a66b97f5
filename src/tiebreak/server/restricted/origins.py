"""Notes where a dataset's examples and a judge's worked examples came from, so that restrictions follow them."""

from collections.abc import Collection
from contextlib import suppress
from uuid import UUID

import sqlalchemy as sa

from tiebreak.gate.messages import QUOTING_PROJECTS
from tiebreak.server.access import restrictions
from tiebreak.server.core.bulk import in_batches
from tiebreak.server.core.database import Transaction
from tiebreak.server.datasets.events import ExamplesWriting
from tiebreak.server.datasets.examples import homes_of
from tiebreak.server.privacy.purging import QUOTED_RUN_KEYS
from tiebreak.server.prompts.tables import prompt_commits
from tiebreak.server.reviews.tables import judge_lessons
from tiebreak.server.reviews.teaching import JudgeTaught
from tiebreak.server.traces.queries import RunQuery, iter_runs


def examples_writing(tx: Transaction, event: ExamplesWriting) -> None:
    workspace_id = event.who.workspace_id
    if run_ids := {draft.source_run_id for draft in event.drafts if draft.source_run_id}:
        restrictions.note_copy(tx, workspace_id, event.dataset_id, _sources(tx.conn, workspace_id, run_ids))


def judge_taught(tx: Transaction, event: JudgeTaught) -> None:
    workspace_id, subjects = event.workspace_id, [subject for subject, _ in event.turns]
    lessons = sa.select(judge_lessons.c.commit_hash).filter_by(workspace_id=workspace_id)
    taught = prompt_commits.c.hash.in_(lessons.where(judge_lessons.c.subject.in_([str(each) for each in subjects])))
    judges = sa.select(prompt_commits.c.prompt_id).filter_by(workspace_id=workspace_id).where(taught).distinct()
    sources = _sources(tx.conn, workspace_id, subjects)
    for prompt_id in tx.conn.scalars(judges).all():
        restrictions.note_copy(tx, workspace_id, prompt_id, sources)


@restrictions.lifted()
def _sources(conn: sa.Connection, workspace_id: UUID, ids: Collection[UUID]) -> set[UUID]:
    """Return the projects and datasets of these runs or examples, and of what a playground's or judge's run quotes."""
    sources, seen = set[UUID](), set[UUID]()
    while ids := set(ids) - seen:
        seen |= ids
        sources |= {dataset_id for dataset_id, *_ in homes_of(conn, workspace_id, ids).values()}
        quoting = []
        for some in in_batches(list(ids)):
            for run in iter_runs(conn, workspace_id, RunQuery(ids=some), with_bodies=False):
                sources.add(run.project.reference_dataset_id or run.project.id)
                quoting += [run.trace_id] if run.project.name in QUOTING_PROJECTS else []
        ids = _quoted_by(conn, workspace_id, quoting)
    return sources


def _quoted_by(conn: sa.Connection, workspace_id: UUID, trace_ids: list[UUID]) -> set[UUID]:
    quoted = set()
    for some in in_batches(trace_ids):
        for root in iter_runs(conn, workspace_id, RunQuery(trace_ids=some, is_root=True)):
            named = (root.metadata.get(key) for key in (*QUOTED_RUN_KEYS, "reference_example_id"))
            for each in (root.reference_example_id, *named):
                with suppress(ValueError):
                    quoted.add(UUID(str(each)))
    return quoted
