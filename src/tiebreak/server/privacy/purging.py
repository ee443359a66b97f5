"""Removing or blanking traces, with what other features hold about them."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from uuid import UUID

import sqlalchemy as sa

from tiebreak.llm.reported_usage import dig
from tiebreak.server import jobs
from tiebreak.server.access import Principal, Role, restrictions_lifted
from tiebreak.server.comparisons import assessments
from tiebreak.server.datasets import ExamplesPurging
from tiebreak.server.db import bulk, scrubbing
from tiebreak.server.db.bulk import in_batches
from tiebreak.server.db.columns import unescape_text
from tiebreak.server.db.database import Transaction
from tiebreak.server.evaluators import (
    RULE_SOURCE_TYPE,
    blank_rule_tasks,
    deliveries_carrying,
    forget_delivered_runs,
    forget_deliveries,
    payload_names_any,
    rule_tasks,
    rules_table,
)
from tiebreak.server.evidence import comparison_holes, holes_quoting, runs_on_examples
from tiebreak.server.feedback import feedback
from tiebreak.server.privacy import identities, worked_examples
from tiebreak.server.privacy.identities import QUOTED_RUN_KEYS
from tiebreak.server.privacy.tables import extended_runs
from tiebreak.server.reviews import review_items
from tiebreak.server.traces import (
    Project,
    ProjectDeleting,
    RunQuery,
    TracesDeleting,
    list_projects,
    remove_traces,
    run_store,
)
from tiebreak.server.webhooks import VERDICT_EVENT

SCRUB_JOB = "core.scrub"
_SCRUB_DELAY = timedelta(seconds=3)  # so that a script deleting one example after another shares a scrub
_NO_TEXT = dict.fromkeys(("comment", "correction", "value", "label", "extra", "source_metadata", "thread_id"))


def purge_traces(
    tx: Transaction, who: Principal, project: Project, trace_ids: Sequence[UUID], is_expiry: bool = False
) -> None:
    """Threads that this leaves empty lose their feedback and queue items too."""
    workspace_id = who.workspace_id
    removed = remove_traces(tx, who, project, trace_ids, is_expiry)
    for some in in_batches([*trace_ids, *(UUID(bytes=row.id) for row in removed)]):
        tx.conn.execute(
            extended_runs.delete().where(extended_runs.c.run_id.in_(some)).filter_by(workspace_id=workspace_id)
        )
    for threads in in_batches(list({unescape_text(row.thread_id) for row in removed if row.thread_id})):
        living = run_store(tx.conn, workspace_id).existing_threads(project, threads)
        forget_threads(tx, workspace_id, project.id, set(threads) - living)


def forget_threads(tx: Transaction, workspace_id: UUID, project_id: UUID | None, threads: Collection[str]) -> None:
    if not threads:
        return
    where = {"workspace_id": workspace_id} | ({"project_id": project_id} if project_id else {})
    for table in (feedback, review_items):
        tx.conn.execute(table.delete().filter_by(**where, run_id=None).where(table.c.thread_id.in_(threads)))
    its_rules = sa.select(rules_table.c.id).filter_by(workspace_id=workspace_id)
    its_rules = its_rules.filter_by(source_id=project_id) if project_id else its_rules
    tx.conn.execute(rule_tasks.delete().where(rule_tasks.c.rule_id.in_(its_rules), rule_tasks.c.thread_id.in_(threads)))


@restrictions_lifted()
def blank_traces(tx: Transaction, workspace_id: UUID, trace_ids: Collection[UUID]) -> None:
    """Take the content out of traces, of their feedback and of evaluators' traces of them. IDs and scores stay."""
    store = run_store(tx, workspace_id)
    seen: set[UUID] = set()
    while trace_ids := set(trace_ids) - seen:
        seen |= trace_ids
        found = store.trace_members(trace_ids)
        run_ids = [UUID(bytes=row.id) for row in found]
        trace_ids = evaluator_traces_of(tx.conn, workspace_id, run_ids)
        store.blank_runs(found)
        keys = [row.key for row in found]
        forget_delivered_runs(tx, workspace_id, RunQuery(keys=keys))
        blank_rule_tasks(tx, workspace_id, bulk.among(rule_tasks.c.run_key, keys))
        for some in in_batches(run_ids):
            theirs = feedback.update().where(feedback.c.run_id.in_(some)).filter_by(workspace_id=workspace_id)
            tx.conn.execute(theirs.values(_NO_TEXT))


def blank_threads(tx: Transaction, workspace_id: UUID, project_id: UUID, threads: Collection[str]) -> None:
    """Take the text out of what evaluators made of whole threads, which may quote a turn that is being erased."""
    for some in in_batches(list(threads)):
        place = {
            "workspace_id": workspace_id,
            "project_id": project_id,
            "run_id": None,
            "source_type": RULE_SOURCE_TYPE,
        }
        theirs = feedback.update().filter_by(**place).where(feedback.c.thread_id.in_(some))
        tx.conn.execute(theirs.values(comment=None, value=None, label=None))
        its_rules = rule_tasks.c.rule_id.in_(sa.select(rules_table.c.id).filter_by(source_id=project_id))
        blank_rule_tasks(tx, workspace_id, its_rules & rule_tasks.c.thread_id.in_(some))
        turns = RunQuery(project_ids=[project_id], thread_ids=some, is_root=True)
        _blank_quotations(tx, workspace_id, turns, ["scored_run_id"])


def traces_deleting(tx: Transaction, event: TracesDeleting) -> None:
    """Once a run has gone, nothing would tell an erasure whose the copies of it are. So they go with it."""
    workspace_id = event.who.workspace_id
    if _quoted_runs(tx.conn, workspace_id, limit=1):
        _blank_quotations(tx, workspace_id, RunQuery(project_ids=[event.project_id], trace_ids=list(event.trace_ids)))


def project_deleting(tx: Transaction, event: ProjectDeleting) -> None:
    """As for its traces. The copies of an experiment's runs are found by their example."""
    workspace_id, quoted = event.who.workspace_id, []
    for value in () if event.project.is_experiment else _quoted_runs(tx.conn, workspace_id):
        with suppress(ValueError):
            quoted.append(UUID(value))
    for some in in_batches(quoted):
        _blank_quotations(tx, workspace_id, RunQuery(project_ids=[event.project.id], ids=some))


def _blank_quotations(
    tx: Transaction, workspace_id: UUID, quoted: RunQuery, keys: Sequence[str] = QUOTED_RUN_KEYS
) -> None:
    run_ids = [run.id for run in run_store(tx.conn, workspace_id).iter_runs(quoted, with_bodies=False)]
    blank_traces(tx, workspace_id, _traces_naming(tx.conn, workspace_id, keys, run_ids))


def evaluator_traces_of(conn: sa.Connection, workspace_id: UUID, run_ids: Sequence[UUID]) -> set[UUID]:
    """Return the traces of the evaluators that scored these runs, which quote them."""
    found = _traces_naming(conn, workspace_id, QUOTED_RUN_KEYS, run_ids)
    for some in in_batches(run_ids):
        sources = sa.select(feedback.c.source_metadata).where(feedback.c.run_id.in_(some))
        sources = sources.where(feedback.c.role != Role.APPLICATION)  # end users could name any trace
        for source in conn.scalars(sources.filter_by(workspace_id=workspace_id)):
            with suppress(ValueError):
                found.add(UUID(str(dig(source, "__run", "run_id"))))
    return found - set(run_ids)


def traces_on_examples(conn: sa.Connection, workspace_id: UUID, dataset_id: UUID, ids: Sequence[UUID]) -> set[UUID]:
    """Every run on an example holds a copy of its inputs."""
    trace_ids = runs_on_examples(conn, workspace_id, dataset_id, ids)
    trace_ids |= _traces_naming(conn, workspace_id, ["reference_example_id"], ids)
    for some in in_batches(ids):
        query = RunQuery(reference_example_ids=some)
        trace_ids |= {run.trace_id for run in run_store(conn, workspace_id).iter_runs(query, with_bodies=False)}
    return trace_ids


def examples_purging(tx: Transaction, event: ExamplesPurging) -> None:
    workspace_id, ids = event.who.workspace_id, event.example_ids
    blank_traces(tx, workspace_id, traces_on_examples(tx.conn, workspace_id, event.dataset_id, ids))
    _blank_verdicts(tx, workspace_id, event.dataset_id, ids)
    erase_worked_examples(
        tx, event.who, worked_examples.turns_of(tx.conn, workspace_id, worked_examples.source_digests(ids))
    )
    identities.forget_examples(tx, event.dataset_id, ids)
    scrub_later(tx, workspace_id, _SCRUB_DELAY)


def _blank_verdicts(tx: Transaction, workspace_id: UUID, dataset_id: UUID, example_ids: Sequence[UUID]) -> None:
    """A verdict's reasons quote the error of a call that gave no result, which may quote what the call was given."""
    for quoting in holes_quoting(tx.conn, workspace_id, dataset_id, example_ids):
        comparison_ids = tx.conn.scalars(sa.select(comparison_holes.c.comparison_id).where(quoting).distinct()).all()
        saved = sa.select(*assessments.c["comparison_id", "summary"])
        for key, summary in tx.conn.execute(saved.where(assessments.c.comparison_id.in_(comparison_ids))).all():
            # No revision is -1, so readers decide afresh. The verdict tells whether the next one is news.
            outdated = {"revision": -1, "summary": {"verdict": summary["verdict"]}, "outcomes": []}
            tx.conn.execute(assessments.update().filter_by(comparison_id=key).values(outdated))
        if comparison_ids:
            forget_deliveries(
                tx,
                deliveries_carrying(
                    tx.conn, workspace_id, VERDICT_EVENT, partial(payload_names_any, ids=comparison_ids)
                ),
            )


def erase_worked_examples(tx: Transaction, who: Principal, turns: set[str]) -> None:
    """The traces of a judge's calls quote its worked examples."""
    if changed := worked_examples.erase_from_prompts(tx, who, turns):
        keys = ["evaluator_prompt_commit", "prompt_commit"]
        blank_traces(tx, who.workspace_id, _traces_naming(tx.conn, who.workspace_id, keys, changed))


def _traces_naming(
    conn: sa.Connection, workspace_id: UUID, keys: Sequence[str], ids: Collection[UUID | str]
) -> set[UUID]:
    digests = identities.digests_for(keys, [str(each) for each in ids])
    return run_store(conn, workspace_id).traces_labelled(_tracing_projects(conn, workspace_id), digests)


def _tracing_projects(conn: sa.Connection, workspace_id: UUID) -> list[int]:
    return [project.key for project in list_projects(conn, workspace_id, is_experiment=False, with_hidden=True)]


def _quoted_runs(conn: sa.Connection, workspace_id: UUID, limit: int | None = None) -> Sequence[str]:
    project_keys = _tracing_projects(conn, workspace_id)
    return run_store(conn, workspace_id).metadata_values(project_keys, QUOTED_RUN_KEYS, limit=limit)


def scrub_later(tx: Transaction, workspace_id: UUID, delay: timedelta) -> None:
    jobs.enqueue(tx, workspace_id, SCRUB_JOB, None, delay, lane=SCRUB_JOB)


def scrub_in_job(job: jobs.Job) -> None:
    job.gather(10_000)
    scrubbing.scrub(job.db)
