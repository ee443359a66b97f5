"""One thing that a release watch tests: a prompt's errors, or one of its scores, against the old commit's."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import replace

from tiebreak.gate import cusum
from tiebreak.gate.findings import plural
from tiebreak.gate.policy import WatchedScore
from tiebreak.server.monitoring.incidents import Failing
from tiebreak.server.monitoring.tables import counted_traces, sampled_scores

_MOST_BASELINE = 2000
READ_AT_ONCE = 20_000


class Question(Struct, frozen=True):
    """A signal starts afresh when the policy changes any of this."""

    prompt: str
    score: WatchedScore | None
    """None tests the share of traces without an error."""
    drop: float
    project: str | None


class Signal(Struct, frozen=True, kw_only=True):
    question: Question
    baseline_runs: int = 0
    baseline_passes: int = 0
    runs: int = 0
    passes: int = 0
    statistic: float = 0
    read_up_to: int = 0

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
    def state(self) -> str:
        return "alarm" if self.is_alarm else "no_baseline" if not self.test else "steady" if self.runs else "waiting"

    @property
    def summary(self) -> str:
        noun, passed = ("scored trace", "passed") if self.question.score else ("trace", "had no error")
        if self.baseline_runs < cusum.LEAST_BASELINE:
            needed = f"{self.baseline_runs} of the {cusum.LEAST_BASELINE} {noun}s needed"
            return f"too little baseline traffic to test: the old commit has {needed}"
        if not self.baseline_passes:
            return f"cannot be tested: none of the old commit's {noun}s {passed}"
        before = f"{self.baseline_passes / self.baseline_runs:.0%} of {self.baseline_runs:,} before"
        if not self.runs:
            return f"no {noun}s of the new commit yet; {before}"
        return f"{self.passes / self.runs:.0%} of {plural(self.runs, noun)} {passed}, against {before}"


@dataclass(frozen=True)
class Traffic:
    """The production traces that a watch looks at."""

    workspace_id: UUID
    project_key: int | None
    tags: tuple[str, ...]
    since: datetime

    def outcomes(self, question: Question, commit: str) -> sa.Select[Any, Any]:
        """Select each trace's place in the order of arrival, and whether it passed."""
        if score := question.score:
            table, (low, high) = sampled_scores, bounds_of(score)
            passed = sa.and_(
                sa.true() if low is None else table.c.score >= low, sa.true() if high is None else table.c.score <= high
            )
            query = sa.select(table.c.key, passed).where(table.c.name == score.key)
        else:
            table = counted_traces
            query = sa.select(table.c.key, table.c.is_error == sa.false())
        query = query.where(table.c.commit == commit, table.c.prompt == question.prompt, table.c.tag.in_(self.tags))
        query = query.where(table.c.workspace_id == self.workspace_id)
        # Adding zero keeps the query on the index of commits.
        return query if question.project is None else query.where(table.c.project_key + 0 == self.project_key)

    def failing(self, question: Question, commit: str) -> Failing:
        errors = Failing(
            since=self.since, project_key=self.project_key, prompt=question.prompt, commit=commit, tags=self.tags
        )
        if not question.score:
            return errors
        low, high = bounds_of(question.score)
        return replace(errors, measure="score", key=question.score.key, low=low, high=high)


def bounds_of(score: WatchedScore) -> tuple[float | None, float | None]:
    low, high = score.passing
    return low if math.isfinite(low) else None, high if math.isfinite(high) else None


def advance(conn: sa.Connection, traffic: Traffic, signal: Signal, old: str | None, new: str) -> Signal:
    """Read what has arrived. The baseline is fixed once it is large enough, and only then is the new commit read."""
    if old and not signal.test:
        query = traffic.outcomes(signal.question, old)
        newest = conn.execute(query.order_by(query.selected_columns[0].desc()).limit(_MOST_BASELINE)).all()
        signal = replace(signal, baseline_runs=len(newest), baseline_passes=sum(passed for _, passed in newest))
    if signal.is_alarm or not (test := signal.test):
        return signal
    query = traffic.outcomes(signal.question, new)
    table = sampled_scores if signal.question.score else counted_traces
    query = query.where(table.c.key > signal.read_up_to, table.c.start_time >= traffic.since)
    if not (fresh := conn.execute(query.order_by(table.c.key).limit(READ_AT_ONCE)).all()):
        return signal
    statistic, read = test.advance(signal.statistic, (passed for _, passed in fresh))
    passes = signal.passes + sum(passed for _, passed in fresh[:read])
    return replace(signal, runs=signal.runs + read, passes=passes, statistic=statistic, read_up_to=fresh[read - 1][0])
