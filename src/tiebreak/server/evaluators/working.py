"""The job that takes one batch of a rule's tasks. All that it did is stored in one transaction, or none of it is."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server import clock
from tiebreak.server.context import Server
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Busy
from tiebreak.server.evaluators import actions, recording, rules, scoring, store, tasks
from tiebreak.server.evaluators.definitions import ModelEvaluator
from tiebreak.server.evaluators.pace import Pace
from tiebreak.server.evaluators.results import Result, Trouble
from tiebreak.server.evaluators.rules import Rule
from tiebreak.server.evaluators.spend import NOBODY, Account
from tiebreak.server.evaluators.store import Evaluator
from tiebreak.server.evaluators.subjects import Subject, subjects_of
from tiebreak.server.evaluators.tasks import Task
from tiebreak.server.jobs import Job, LeaseLost
from tiebreak.server.traces import RunQuery, run_store

MOST_ATTEMPTS = 3
CALLS_AT_ONCE = 16
_CALLS_AFTER_A_SETBACK = 2
_RUNS_AT_ONCE = 200
_LONGEST_REST = 300
_UNSCORED = "A run could not be scored."
_UNFILED = "A run could not be added to the queue or the dataset."


def work(job: Job) -> None:
    rule_id = UUID(job.payload["rule"])
    try:
        with job.server.service(Pace).giving_way():
            _work(job, rule_id)
    except (LeaseLost, Busy):
        raise
    except Exception as error:  # the job is tried again; meanwhile the rule must not look well
        with job.db.write() as tx:
            rules.note_error(tx, rule_id, f"Internal error: {type(error).__name__}", clock.now())
        raise


def _work(job: Job, rule_id: UUID) -> None:
    with job.db.read() as conn:
        if (rule := rules.find_rule(conn, job.workspace_id, rule_id)) is None:
            return
        batch = _Batch(job.server, rule)
        if rule.is_enabled:
            batch.take(conn)
    batch.score()
    with job.finish() as tx:
        if rules.hold_rule(tx, rule):
            batch.store(tx)
            rules.carry_on(tx, rule)
        else:
            batch.settle(tx)


@dataclass
class _Batch:
    server: Server
    rule: Rule
    evaluator: Evaluator | None = None
    taken: dict[int, Task] = field(default_factory=dict)
    subjects: dict[int, Subject] = field(default_factory=dict)
    postponed: list[Task] = field(default_factory=list)
    gone: list[int] = field(default_factory=list)
    results: dict[int, Result | None] = field(default_factory=dict)
    """Of the runs that needed scoring."""
    prompt_commit: str | None = None

    def __post_init__(self) -> None:
        self.account = Account(self.rule.workspace_id, self.rule.evaluator_id or NOBODY, self.rule.id)

    def take(self, conn: sa.Connection) -> None:
        rule, as_threads, size = self.rule, bool(self.rule.settings.group_by), _RUNS_AT_ONCE
        self.evaluator = store.get_evaluator(conn, rule.workspace_id, rule.evaluator_id) if rule.evaluator_id else None
        if as_threads or (self.evaluator and isinstance(self.evaluator.definition, ModelEvaluator)):
            size = _CALLS_AFTER_A_SETBACK if rule.setbacks else CALLS_AT_ONCE
        due = {task.run_key: task for task in tasks.newest(conn, rule.id, "pending", size, due=True)}
        page = run_store(conn, rule.workspace_id).find_runs(RunQuery(keys=list(due)), size)
        self.gone = [] if page.next_cursor else list(due.keys() - {run.key for run in page.runs})
        for subject in subjects_of(conn, page.runs, as_threads):
            task = due[subject.run.key]
            idle = timedelta(seconds=rule.settings.thread_idle_seconds)
            if subject.turns and (quiet_at := max(turn.written_at for turn in subject.turns) + idle) > clock.now():
                task.due_at = quiet_at
                self.postponed.append(task)
            else:
                self.taken[task.run_key], self.subjects[task.run_key] = task, subject
        self.account.is_backfill = all(task.is_backfill for task in self.taken.values())
        if evaluator := self.evaluator:
            known = tasks.scored_by_siblings(conn, evaluator.id, evaluator.version, [*self.taken.values()], as_threads)
            self.results = dict.fromkeys(key for key in self.taken if key not in known)

    def score(self) -> None:
        if self.evaluator and self.results:
            subjects = [self.subjects[key] for key in self.results]
            scored = scoring.score(self.server, self.account, self.evaluator.name, self.evaluator.definition, subjects)
            self.results = dict(zip(self.results, scored.results, strict=True))
            self.prompt_commit = scored.prompt_commit

    def settle(self, tx: Transaction) -> None:
        results = [result for result in self.results.values() if result]
        troubles = [result.trouble for result in results]
        self.account.settle(
            tx, sum(each.cost for each in results), troubles.count(None), troubles.count(Trouble.OVER_CAP)
        )

    def store(self, tx: Transaction) -> None:
        rule, now = self.rule, clock.now()
        present = tasks.still_pending(tx, rule.id, self.taken)
        reached = [task for key, task in self.taken.items() if key in present and self.results.get(key, True)]
        results = {task.run_key: result for task in reached if (result := self.results.get(task.run_key))}
        if self.evaluator:
            self._save_scores(tx, self.evaluator, results)
        refused = actions.act(
            self.server, tx, rule, [self.subjects[task.run_key] for task in reached if not task.has_acted]
        )
        troubles = {result.trouble for result in results.values()}
        is_setback = bool(troubles & {Trouble.OUTAGE, Trouble.STUCK}) and None not in troubles
        asked_for = max((result.retry_after for result in results.values()), default=0)
        rest = timedelta(seconds=min(max(asked_for, 2 ** min(rule.setbacks, 20) * is_setback), _LONGEST_REST))
        for task in reached:
            task.has_acted = task.run_key not in refused
            self._conclude(task, results.get(task.run_key), refused.get(task.run_key), now, rest, is_setback)
        tasks.save(tx, rule.id, [*reached, *self.postponed])
        if self.gone:
            tasks.forget(tx, [rule.id], self.gone)
        self.settle(tx)
        if self.results and not any(self.results.values()):  # all are waiting for money that other calls hold
            rest = timedelta(seconds=0.5)
        self._note_health(tx, reached, now, rule.setbacks + 1 if is_setback else 0, rest)

    def _save_scores(self, tx: Transaction, evaluator: Evaluator, results: dict[int, Result]) -> None:
        ran = [(self.subjects[key], each) for key, each in results.items() if each.completion or not each.trouble]
        for key, why in recording.save_scores(tx, self.rule, evaluator, self.prompt_commit, ran).items():
            results[key].problem, results[key].trouble = why, Trouble.FINAL
        if self.rule.settings.extend_evaluator_trace_retention:
            actions.extend_retention(tx, self.rule, [subject for subject, result in ran if not result.trouble])

    def _conclude(
        self, task: Task, result: Result | None, refusal: str | None, now: datetime, rest: timedelta, is_setback: bool
    ) -> None:
        trouble = result and result.trouble
        task.problem, task.due_at = (result and result.problem) or refusal, now
        if self.evaluator and not trouble:
            task.scored_version = self.evaluator.version
        if trouble in (Trouble.OUTAGE, Trouble.PASSING):
            # While no call succeeds the run is not to blame, and waits for as long as that lasts.
            task.attempts += trouble is Trouble.PASSING or not (is_setback or (result and result.retry_after))
            if task.attempts < MOST_ATTEMPTS:
                task.due_at = now + 1.5 * rest + timedelta(seconds=task.attempts)  # so that others are tried first
                return
        task.state = "skipped" if trouble is Trouble.OVER_CAP else "failed" if task.problem else "done"

    def _note_health(self, tx: Transaction, reached: list[Task], now: datetime, setbacks: int, rest: timedelta) -> None:
        state: dict[str, object] = {"resting_until": now + rest if rest else None}
        if reached:
            state["setbacks"] = setbacks
        if key := next((task.run_key for task in reached if task.problem), None):
            result = self.results.get(key)
            summary = (result.summary or _UNSCORED) if result and result.problem else _UNFILED
            rules.note_error(tx, self.rule.id, summary, now, key)
        if any(task.state == "done" for task in reached):
            state["last_success_at"] = now
        rules.note_state(tx, self.rule.id, **state)
