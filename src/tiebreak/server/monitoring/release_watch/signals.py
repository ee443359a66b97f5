"""One thing that a release watch tests: a prompt's errors, or one of its scores, against the old commit's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import replace

from tiebreak.gate.findings import plural
from tiebreak.gate.policy import WatchedScore
from tiebreak.gate.statistics import cusum
from tiebreak.server.monitoring.alerts.incidents import FailingTraces
from tiebreak.server.monitoring.schemas import SignalState
from tiebreak.server.monitoring.tables import counted_traces, sampled_scores

_MOST_BASELINE = 2000
_READ_AT_ONCE = 20_000
_LATEST_SCORES = 500


class SignalQuestion(Struct, frozen=True):
    """A signal starts afresh when the policy changes any of this."""

    prompt: str
    score: WatchedScore | None
    """None tests the share of traces without an error."""
    drop: float
    project: str | None
    scorer: str = ""
    """Each version of each evaluator is tested apart, since one may be stricter than another."""


class Signal(Struct, frozen=True, kw_only=True):
    question: SignalQuestion
    baseline_runs: int = 0
    baseline_passes: int = 0
    runs: int = 0
    passes: int = 0
    statistic: float = 0
    read_up_to: int = 0
    is_behind: bool = False
    counts_untagged: bool = True
    """The SDK's `pull_prompt` leaves no tag on a run. Nor does a developer who pulls a commit by its hash."""
    is_like_for_like: bool = False
    """Whether the baseline's scores are all the same scorer's. If not, an alarm may be the scorer's doing."""
    has_other_source: bool = False

    @property
    def name(self) -> str:
        return self.question.score.key if self.question.score else "errors"

    @property
    def test(self) -> cusum.Cusum | None:
        return cusum.Cusum.from_baseline(self.baseline_passes, self.baseline_runs, self.question.drop)

    @property
    def is_alarm(self) -> bool:
        return self.statistic >= cusum.LIMIT

    @property
    def state(self) -> SignalState:
        return "alarm" if self.is_alarm else "no_baseline" if not self.test else "steady" if self.runs else "waiting"

    @property
    def summary(self) -> str:
        noun, passed = ("scored trace", "passed") if self.question.score else ("trace", "had no error")
        if self.baseline_runs < cusum.LEAST_BASELINE:
            needed = f"{self.baseline_runs} of the {cusum.LEAST_BASELINE} {noun}s needed"
            return f"too little baseline traffic to test: the old commit has {needed}{self._about_source}"
        if not self.baseline_passes:
            return f"cannot be tested: none of the old commit's {noun}s {passed}"
        before = f"{self.baseline_passes / self.baseline_runs:.0%} of {self.baseline_runs:,} before"
        if not self.is_like_for_like:
            before += ", which another evaluator or version scored"
        if not self.runs:
            return f"no {noun}s of the new commit yet; {before}"
        return f"{self.passes / self.runs:.0%} of {plural(self.runs, noun)} {passed}, against {before}"

    @property
    def _about_source(self) -> str:
        if not (self.has_other_source and (score := self.question.score)):
            return ""
        if score.source == "team":
            return '; to count the scores of applications and feedback links, set source = "application"'
        return '; to count the scores of evaluators and your team, leave out source = "application"'


@dataclass(frozen=True)
class Traffic:
    """The production traces that a watch looks at."""

    workspace_id: UUID
    project_key: int | None
    tags: tuple[str, ...]
    since: datetime

    def outcomes(self, question: SignalQuestion, commit: str) -> sa.Select[*tuple[Any, ...]]:
        """Select each trace's `key`, which is its place in the order of arrival, `tag`, `scorer` and `passed`."""
        if score := question.score:
            table, (low, high) = sampled_scores, bounds_of(score)
            passed = sa.and_(
                sa.true() if low is None else table.c.score >= low, sa.true() if high is None else table.c.score <= high
            )
            query = sa.select(*table.c["key", "tag", "scorer"], passed.label("passed"))
            query = query.where(table.c.name == score.key, table.c.source == score.source)
        else:
            table = counted_traces
            passed = table.c.is_error == sa.false()
            query = sa.select(*table.c["key", "tag"], sa.literal("").label("scorer"), passed.label("passed"))
        query = query.where(table.c.commit == commit, table.c.prompt == question.prompt)
        query = query.where(table.c.workspace_id == self.workspace_id, table.c.tag.in_([*self.tags, ""]))
        # Adding zero keeps the query on the index of commits.
        return query if question.project is None else query.where(table.c.project_key + 0 == self.project_key)

    def newest(self, conn: sa.Connection, question: SignalQuestion, commit: str, count: int) -> Sequence[Any]:
        query = self.outcomes(question, commit)
        return conn.execute(query.order_by(query.selected_columns.key.desc()).limit(count)).all()

    def failing(self, signal: Signal, commit: str) -> FailingTraces:
        question, tags = signal.question, (*self.tags, "") if signal.counts_untagged else self.tags
        errors = FailingTraces(
            since=self.since, project_key=self.project_key, prompt=question.prompt, commit=commit, tags=tags
        )
        if not (score := question.score):
            return errors
        low, high = bounds_of(score)
        return replace(errors, measure="score", key=score.key, source=score.source, low=low, high=high)


def bounds_of(score: WatchedScore) -> tuple[float | None, float | None]:
    low, high = score.passing
    return low if math.isfinite(low) else None, high if math.isfinite(high) else None


def for_each_scorer(
    conn: sa.Connection, traffic: Traffic, question: SignalQuestion, known: Sequence[Signal], old: str | None, new: str
) -> list[Signal]:
    """Ask this of each scorer of the new commit or, before it has any, of the old one's last."""
    same = {each.question.scorer: each for each in known if replace(each.question, scorer="") == question}
    scorers = {scorer for scorer, each in same.items() if each.runs}
    if question.score:
        latest = traffic.newest(conn, question, new, _LATEST_SCORES) or traffic.newest(conn, question, old or "", 1)
        scorers |= {row.scorer for row in latest}
    return [same.get(each) or Signal(question=replace(question, scorer=each)) for each in sorted(scorers or {""})]


def advance(conn: sa.Connection, traffic: Traffic, signal: Signal, old: str | None, new: str) -> Signal:
    """Read what has arrived. The new commit is read only once there is a baseline, and afresh if that gets better."""
    question = signal.question
    if old and not (signal.test and signal.is_like_for_like):
        fresh_start = _with_baseline(conn, traffic, question, old)
        signal = fresh_start if fresh_start.is_like_for_like or not signal.test else signal
    if signal.is_alarm or not (test := signal.test):
        return signal
    table = sampled_scores if question.score else counted_traces
    query = traffic.outcomes(question, new).where(table.c.key > signal.read_up_to, table.c.start_time >= traffic.since)
    if not (fresh := conn.execute(query.order_by(table.c.key).limit(_READ_AT_ONCE)).all()):
        return replace(signal, is_behind=False)
    outcomes = [row.passed for row in fresh if row.scorer == question.scorer and (row.tag or signal.counts_untagged)]
    statistic, read = test.advance(signal.statistic, outcomes)
    counted = replace(signal, runs=signal.runs + read, passes=signal.passes + sum(outcomes[:read]), statistic=statistic)
    is_behind = len(fresh) == _READ_AT_ONCE and not counted.is_alarm
    return replace(counted, read_up_to=fresh[-1].key, is_behind=is_behind)


def _with_baseline(conn: sa.Connection, traffic: Traffic, question: SignalQuestion, old: str) -> Signal:
    """Take the likest of the old commit's latest traces that are enough to test against."""
    rows = traffic.newest(conn, question, old, _MOST_BASELINE)
    alike = [row for row in rows if row.scorer == question.scorer]
    is_like_for_like = len(alike) >= cusum.LEAST_BASELINE
    rows = alike if is_like_for_like else rows
    tagged = [row for row in rows if row.tag]
    counts_untagged = len(tagged) < cusum.LEAST_BASELINE or 2 * len(tagged) < len(rows)
    rows = rows if counts_untagged else tagged
    has_other_source = False
    if (score := question.score) and not rows:
        other = replace(score, source="application" if score.source == "team" else "team")
        has_other_source = bool(traffic.newest(conn, replace(question, score=other), old, 1))
    return Signal(
        question=question,
        baseline_runs=len(rows),
        baseline_passes=sum(row.passed for row in rows),
        counts_untagged=counts_untagged,
        is_like_for_like=is_like_for_like,
        has_other_source=has_other_source,
    )
