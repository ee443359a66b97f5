"""Finds the runs that rules pick. Ingestion only leaves a note of what arrived; filters are tested here, afterwards."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.core import clock, jobs
from tiebreak.server.core.bulk import in_batches
from tiebreak.server.core.database import Transaction
from tiebreak.server.core.errors import Invalid
from tiebreak.server.core.jobs import Job
from tiebreak.server.evaluators import rules, sampling, scoring, store, tasks
from tiebreak.server.evaluators.actor import RuleActor
from tiebreak.server.evaluators.definitions import Composite
from tiebreak.server.evaluators.pace import Pace
from tiebreak.server.evaluators.rule_settings import RuleSettings
from tiebreak.server.evaluators.rules import Rule
from tiebreak.server.evaluators.tables import rules as rules_table
from tiebreak.server.evaluators.tasks import Pick
from tiebreak.server.feedback.records import FeedbackSaved
from tiebreak.server.feedback.stats import stats_by_run
from tiebreak.server.traces import threads
from tiebreak.server.traces.ingest import RunsStored
from tiebreak.server.traces.queries import Run, RunQuery, find_runs, iter_runs
from tiebreak.server.traces.selection import select_runs
from tiebreak.server.traces.tables import projects

MATCH_JOB = "rules.match"
BACKFILL_PAGE = 1000
_NOTES_AT_ONCE = 200
_ENVIRONMENT_KEYS = ["environment", "deployment.environment.name", "deployment.environment"]

_rule = rules_table.c
_ANY_RULE = sa.select(_rule.id).where(_rule.workspace_id == sa.bindparam("workspace"), _rule.is_enabled).limit(1)
_WATCHED = (
    sa.select(projects.c.id)
    .where(projects.c.id.in_(sa.bindparam("projects", expanding=True)))
    .where(_ANY_RULE.where(_rule.source_id.in_([projects.c.id, projects.c.reference_dataset_id])).exists())
)


def note_runs(tx: Transaction, event: RunsStored) -> None:
    if not event.finished or isinstance(event.who, RuleActor):  # judging a judge's own traces would never end
        return
    watched = tx.conn.scalars(_WATCHED, {"workspace": event.who.workspace_id, "projects": list(event.finished)})
    if keys := [key for project_id in watched for key in event.finished[project_id]]:
        _leave_note(tx, event.who.workspace_id, {"finished": keys})


def note_feedback(tx: Transaction, event: FeedbackSaved) -> None:
    run_ids = {item.run_id for item in event.items if item.run_id}
    if run_ids and tx.conn.scalar(_ANY_RULE.where(_rule.follows_feedback), {"workspace": event.who.workspace_id}):
        _leave_note(tx, event.who.workspace_id, {"scored": list(run_ids)})


def _leave_note(tx: Transaction, workspace_id: UUID, note: dict[str, Any]) -> None:
    jobs.enqueue(tx, workspace_id, MATCH_JOB, note, lane=f"matching {workspace_id}")


def match_arrivals(job: Job) -> None:
    with job.server.service(Pace).giving_way():
        notes, workspace_id = job.gather(_NOTES_AT_ONCE), job.workspace_id
        keys = [key for note in notes for key in note.get("finished", ())]
        run_ids = list({UUID(each) for note in notes for each in note.get("scored", ())})
        picked: list[tuple[Rule, list[Pick] | Invalid]] = []
        with job.db.read() as conn:
            finished = _by_source(conn, workspace_id, [RunQuery(keys=keys)])
            scored = _by_source(conn, workspace_id, [RunQuery(ids=some) for some in in_batches(run_ids)])
            for source_id in {*finished, *scored}:
                for rule in rules.list_rules(conn, workspace_id, source_id=source_id, is_enabled=True):
                    touched = finished[source_id] + (scored[source_id] if rule.follows_feedback else [])
                    if touched and not rule.settings.transient:
                        picked.append((rule, _picks_or_error(conn, rule, touched, is_backfill=False)))
        with job.finish() as tx:
            picked.sort(key=lambda each: each[0].id)  # so that replicas lock in one order
            changed = [rule for rule, picks in picked if _store(tx, rule, picks, is_backfill=False)]
            for rule in changed:
                tasks.schedule(tx, workspace_id, rule.id)
    if len(notes) <= _NOTES_AT_ONCE:
        job.server.service(Pace).let_runs_gather(workspace_id)


def backfill(job: Job) -> None:
    """One page of old runs. The next page's job is written with this one's picks, so a crash skips none."""
    with job.server.service(Pace).giving_way():
        with job.db.read() as conn:
            if (rule := rules.find_rule(conn, job.workspace_id, UUID(job.payload["rule"]))) is None:
                return
            old = RunQuery(
                project_ids=projects_of(conn, job.workspace_id, rule.settings),
                is_root=rule.settings.query.is_root,
                started_from=clock.from_micros(job.payload["since"]),
            )
            page = find_runs(conn, job.workspace_id, old, BACKFILL_PAGE, job.payload["cursor"], with_bodies=False)
            picks = _picks_or_error(conn, rule, page.runs, is_backfill=True)
        with job.finish() as tx:
            _store(tx, rule, picks, is_backfill=True)
            if page.next_cursor:
                jobs.enqueue(tx, job.workspace_id, job.kind, job.payload | {"cursor": page.next_cursor}, lane=job.lane)
            else:
                rules.note_state(tx, rule.id, is_backfilling=False)
            rules.carry_on(tx, rule)


def projects_of(conn: sa.Connection, workspace_id: UUID, settings: RuleSettings) -> list[UUID]:
    if settings.session_id:
        return [settings.session_id]
    experiments = sa.select(projects.c.id).filter_by(
        workspace_id=workspace_id, reference_dataset_id=settings.dataset_id
    )
    return list(conn.scalars(experiments))


def matching(conn: sa.Connection, workspace_id: UUID, settings: RuleSettings, runs: Sequence[Run]) -> list[Run]:
    """Return the finished runs that the filters accept; for threads, the last turn of each."""
    ended = [run for run in runs if run.end_time and (run.reference_example_id or not settings.dataset_id)]
    query = settings.query
    if query.is_root:
        ended = [run for run in ended if run.parent_run_id is None and (run.thread_id or not settings.group_by)]
    if ended and settings.environment:
        there = sampling.traces_with(conn, workspace_id, ended, _ENVIRONMENT_KEYS, [settings.environment])
        ended = [run for run in ended if run.trace_id in there]
    if ended and settings.group_by:
        keys: list[int] = []
        for thread_ids in in_batches(list({run.thread_id or "" for run in ended})):
            its_turns = replace(query, thread_ids=thread_ids)
            keys += threads.last_turns(
                conn, workspace_id, settings.source_id, its_turns, settings.thread_filter
            ).values()
        return list(iter_runs(conn, workspace_id, RunQuery(keys=keys), with_bodies=False))
    if ended and (query.filter or query.trace_filter or query.tree_filter):
        among = replace(query, project_ids=list({run.project.id for run in ended}), keys=[run.key for run in ended])
        selection = select_runs(conn, workspace_id, among)
        accepted = set(conn.scalars(selection.select(selection.key)))
        return [run for run in ended if run.key in accepted]
    return ended


def _by_source(conn: sa.Connection, workspace_id: UUID, queries: Sequence[RunQuery]) -> dict[UUID, list[Run]]:
    found: dict[UUID, list[Run]] = defaultdict(list)
    for query in queries:
        for run in iter_runs(conn, workspace_id, query, with_bodies=False):
            for source_id in filter(None, (run.project.id, run.project.reference_dataset_id)):
                found[source_id].append(run)
    return found


def _picks_or_error(conn: sa.Connection, rule: Rule, touched: Sequence[Run], is_backfill: bool) -> list[Pick] | Invalid:
    settings, now = rule.settings, clock.now()
    try:
        if settings.looks_at_whole_trace and not is_backfill:  # what just arrived may make its relatives match
            touched = _whole_traces(conn, rule, {run.trace_id for run in touched})
        runs = sampling.sample(conn, rule, _ready(conn, rule, matching(conn, rule.workspace_id, settings, touched)))
    except Invalid as error:
        return error
    if settings.group_by:
        idle = timedelta(seconds=settings.thread_idle_seconds)
        return [Pick(run.key, run.thread_id, run.written_at + idle) for run in runs]
    return [Pick(run.key, None, min(run.written_at, now) if is_backfill else now) for run in runs]


def _whole_traces(conn: sa.Connection, rule: Rule, trace_ids: Collection[UUID]) -> list[Run]:
    queries = [RunQuery(trace_ids=some, is_root=rule.settings.query.is_root) for some in in_batches(list(trace_ids))]
    return _by_source(conn, rule.workspace_id, queries)[rule.source_id]


def _ready(conn: sa.Connection, rule: Rule, runs: list[Run]) -> list[Run]:
    """A composite waits for all of its parts. The last to arrive brings the run here again."""
    if not (runs and rule.evaluator_id and rule.follows_feedback):
        return runs
    definition = store.get_evaluator(conn, rule.workspace_id, rule.evaluator_id).definition
    if not isinstance(definition, Composite):
        return runs
    stats: dict[UUID, Any] = {}
    for some in in_batches([run.id for run in runs]):
        stats |= stats_by_run(conn, rule.workspace_id, some)
    return [run for run in runs if not scoring.missing_parts(definition, stats.get(run.id, {}))]


def _store(tx: Transaction, rule: Rule, picks: list[Pick] | Invalid, is_backfill: bool) -> bool:
    if isinstance(picks, Invalid):
        rules.note_state(tx, rule.id, last_error=f"Its filter failed: {picks}", last_error_at=clock.now())
    elif picks and rules.hold_rule(tx, rule):
        tasks.add(tx, rule.id, picks, is_backfill)
        return True
    return False
