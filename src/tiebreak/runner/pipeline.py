"""Fills a comparison's holes. Each result is scored, judged and stored as soon as it can be."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar

from tiebreak.errors import TiebreakError
from tiebreak.gate import preference
from tiebreak.gate.completeness import Place, missing_results
from tiebreak.gate.evidence import (
    SIDES,
    Case,
    Evidence,
    Hole,
    Judgement,
    Metric,
    Score,
    SideName,
    Usage,
    Winner,
    draw,
    ignored_prompt,
    other,
    unusable_score,
)
from tiebreak.gate.messages import Assignment, Example, Run
from tiebreak.gate.policy import Callee
from tiebreak.gate.vetoes import apply_checks
from tiebreak.llm.errors import ModelError, ModelMisconfigured, classify
from tiebreak.runner.calls import describe
from tiebreak.runner.crew import Crew, Pace, Target
from tiebreak.runner.limits import Endpoint, GaveUp, Halted
from tiebreak.runner.recording import Recorder, Store
from tiebreak.templates import MissingVariables

Ending = Literal["complete", "futility", "budget", "failing", "interrupted"]
RunOnce = Callable[[Target, Example, SideName, int], Awaitable[Run]]
"""Makes one try, returning a run; it raises `ApplicationError` if the application did."""

Done = TypeVar("Done")

_FAILURES_IN_A_ROW = 25
_IGNORED_BEFORE_GIVING_UP = 8
_NO_PRICE = (
    "Stopped, as the budget cannot be kept: {} calls a model with no price. Give it one with `tiebreak price set` "
    "(0 if it is free), or run without a budget."
)
_TOO_SLOW = "No answer within {:g} seconds. Lower `concurrency` if calls queue at the model, or raise `timeout`."
IGNORED_PROMPT = (
    "the target did not use the prompt. Call `prompt.format(…)` on its `prompt` argument or on `Prompts().get(…)`, or "
    "over HTTP echo `prompt_commit`. Turn off any cache of answers. Put inputs that rightly reach no prompt in a "
    "split, and name it as `promptless_split`"
)


class ApplicationError(Exception):
    """Carries the run to store if this try turns out to be the last."""

    def __init__(self, run: Run) -> None:
        self.run = run


@dataclass
class Progress:
    stage: str = "Comparing"
    done: int = 0
    total: int = 0
    wins: int = 0
    losses: int = 0
    ties: int = 0
    holes: int = 0
    cost: float = 0
    at_once: int = 1
    first_done_at: float = 0

    @property
    def seconds_left(self) -> float | None:
        """The first results pay for imports and for filling the pipeline, so the rate is taken after them."""
        if self.done <= self.at_once:
            return None
        return (time.monotonic() - self.first_done_at) / (self.done - 1) * (self.total - self.done)


class Pipeline:
    def __init__(
        self,
        assignment: Assignment,
        crew: Crew,
        run_once: RunOnce,
        store: Store,
        pace: Pace,
        watch: Callable[[Progress], None] = lambda progress: None,
        tracing: Callable[[bool], AbstractContextManager[Any]] = nullcontext,
    ) -> None:
        """`tracing` wraps each call, and is told whether that involves a held-out example."""
        self._tracing, self._held_out = tracing, {case.id for case in assignment.plan.cases if case.held_out}
        self._plan, self._crew, self._run_once, self._pace, self._watch = assignment.plan, crew, run_once, pace, watch
        self._examples = {example.id: example for example in assignment.examples}
        self._runs = {(run.example, run.side, run.repetition): run for run in assignment.stored.runs}
        self.evidence = Evidence(assignment.plan)
        self.evidence.add(assignment.stored.as_evidence(assignment.plan))
        self._futility = preference.FutilityWatch(self.evidence)
        self._recorder = Recorder(store, self._fail)
        self._halt = asyncio.Event()
        self._application = Endpoint(pace.concurrency, self._halt)
        self._checks = Endpoint(pace.concurrency, self._halt)
        self._judge = Endpoint(pace.judge_concurrency, self._halt)
        self._ending: Ending = "complete"
        self._failure: Exception | None = None
        self._failures_in_a_row: dict[str, int] = {}
        self._ignored_prompts = 0
        stored = assignment.stored
        spent = (
            each.usage.cost or 0 for results in (stored.runs, stored.scores, stored.judgements) for each in results
        )
        self._progress = Progress(cost=sum(spent), at_once=self._examples_at_once())

    def stop(self, ending: Ending) -> None:
        """Make no more calls. Those under way finish and are stored."""
        if not self._halt.is_set():
            self._ending = ending
            self._halt.set()

    async def run(self) -> Ending:
        self._check_budget()
        try:
            await self._stages()
        finally:
            await self._recorder.flush()
        if self._ignored_prompts and not self._prompt_was_used():
            raise TiebreakError(f"Cannot compare: {IGNORED_PROMPT}.")
        if self._failure:
            raise self._failure
        return self._ending

    async def _stages(self) -> None:
        cases = self._plan.cases
        if self._crew.probe_candidate:
            await self._produce(self._plan.compared[0], "candidate", 0)
        await self._fill("Critical examples", [case for case in cases if case.critical], may_stop=False)
        await self._fill("Comparing", [case for case in cases if not case.critical])
        if not self._halt.is_set() and preference.standing(self.evidence).swapped:
            await self._fill("Judging in the other order", cases, swapped=True)
        if not self._halt.is_set():
            to_rerun = apply_checks(self.evidence, cases).to_rerun
            await self._fill("Rerunning what got worse", [case for case in cases if case in to_rerun], rerun=True)
        await asyncio.gather(*(self._summarize(metric, side) for metric in self._plan.metrics for side in SIDES))

    async def _fill(
        self, stage: str, cases: Sequence[Case], swapped: bool = False, rerun: bool = False, may_stop: bool = True
    ) -> None:
        repetitions = self.evidence.reruns if rerun else self.evidence.repetitions
        unfinished = [case for case in cases if any(missing_results(self.evidence, case, repetitions, swapped))]
        progress, waiting = self._progress, iter(unfinished)
        progress.stage, progress.done, progress.total = stage, 0, len(unfinished)

        async def work_through() -> None:
            while not self._halt.is_set():
                if may_stop and self._futility.advance() is not None:
                    self.stop("futility")
                elif case := next(waiting, None):
                    await asyncio.gather(*(self._fill_pair(case, each, swapped) for each in repetitions))
                    self._count(case, judged_before=swapped or rerun)
                else:
                    return

        await asyncio.gather(*(work_through() for _ in range(progress.at_once)))

    def _examples_at_once(self) -> int:
        """Enough to keep both endpoints busy, and no more: a stop wastes whatever has been started."""
        repetitions = self._plan.policy.repetitions
        busy = (
            self._pace.concurrency / (len(self._plan.sides) * repetitions) + self._pace.judge_concurrency / repetitions
        )
        return math.ceil(max(1.5 * busy, self._pace.concurrency / repetitions)) + 1

    async def _fill_pair(self, case: Case, repetition: int, swapped: bool) -> None:
        # Neither side always goes first, which would favour one in latency.
        sides = self._plan.sides[:: 1 if draw(self._plan.seed, "runs", case.id, repetition) % 2 else -1]
        await asyncio.gather(*(self._produce(case, side, repetition) for side in sides))
        places = [place for place in missing_results(self.evidence, case, [repetition], swapped) if place[3]]
        await asyncio.gather(*(self._assess(place) for place in places))

    async def _produce(self, case: Case, side: SideName, repetition: int) -> None:
        target = self._crew.targets.get(side)
        if target is None or (case.id, side, repetition) in self.evidence.outputs:
            return
        place = (case.id, side, repetition, "")

        async def run_to_the_end() -> Run:
            try:
                attempt = partial(self._run_once, target, self._examples[case.id], side, repetition)
                return await self._application.call(attempt, retry_errors=False)
            except ApplicationError as failure:
                if isinstance(failure.__cause__, MissingVariables) and not self._prompt_was_used(side):
                    missing = ", ".join(map(repr, failure.__cause__.names))
                    self._fail(TiebreakError(f"The {side}'s prompt needs {missing}, which the target does not supply."))
                    raise Halted from None
                return failure.run

        if not (run := await self._or_hole(place, run_to_the_end())):
            return
        output = run.as_output(self._plan.side(side))
        if ignored_prompt(self._plan.side(side), output) and not (case.promptless and not run.commits):
            self._ignored_prompts += 1
            self._leave_hole(place, IGNORED_PROMPT)
            if self._ignored_prompts == _IGNORED_BEFORE_GIVING_UP and not self._prompt_was_used():
                self.stop("failing")
            return
        self._runs[case.id, side, repetition] = run
        self.evidence.add([output])
        self._recorder.add(run, output.length)
        self._spend(place, run.usage)

    def _prompt_was_used(self, side: SideName | None = None) -> bool:
        outputs = self.evidence.outputs.values()
        return any(each.used and each.error is None and side in (None, each.side) for each in outputs)

    async def _assess(self, place: Place) -> None:
        judge = self._plan.judge
        assess = self._judge_pair if judge and place[3] == judge.name else self._score
        if result := await self._or_hole(place, assess(*place)):
            self.evidence.add([result])
            self._recorder.add(result)
            self._spend(place, result.usage)

    async def _score(self, example: str, side: SideName, repetition: int, name: str) -> Score | Judgement:
        policy, run = self._plan.policy, self._runs[example, side, repetition]
        callee = next(callee for callee in policy.scorers if callee.name == name)

        async def attempt() -> Score:
            async with asyncio.timeout(policy.timeout):
                scored = await self._crew.scorers[name](self._examples[example], run)
            if problem := unusable_score(policy, callee, scored.value):
                raise TiebreakError(problem)
            return Score(
                example=example, side=side, repetition=repetition, run_id=str(run.id), scorer=name, **vars(scored)
            )

        return await (self._checks if callee in policy.checks else self._judge).call(attempt, retry_errors=True)

    async def _judge_pair(self, example: str, first: SideName, repetition: int, _: str) -> Score | Judgement:
        judge, runs = self._crew.judge, [self._runs[example, side, repetition] for side in (first, other(first))]
        assert judge, "a plan with a judge comes with one"

        async def attempt() -> Judgement:
            async with asyncio.timeout(self._plan.policy.timeout):
                choice = await judge(self._examples[example], *runs)
            winners: dict[str, Winner] = {"first": first, "second": other(first), "tie": "tie"}
            verdict: dict[str, Any] = vars(choice) | {
                "winner": winners[choice.winner],
                "run_ids": tuple(str(run.id) for run in runs),
            }
            return Judgement(example=example, repetition=repetition, first=first, **verdict)

        return await self._judge.call(attempt, retry_errors=True)

    async def _summarize(self, metric: Callee, side: SideName) -> None:
        keys = [(case.id, side, repetition) for case in self._plan.cases for repetition in self.evidence.repetitions]
        if (metric.name, side) in self.evidence.metrics or not all(key in self._runs for key in keys):
            return
        examples, runs = [self._examples[key[0]] for key in keys], [self._runs[key] for key in keys]

        async def attempt() -> Metric:
            value = await self._crew.metrics[metric.name](examples, runs)
            if problem := unusable_score(self._plan.policy, metric, value):
                raise TiebreakError(problem)
            return Metric(name=metric.name, side=side, value=value)

        if result := await self._or_hole(("", side, 0, metric.name), self._checks.call(attempt, retry_errors=True)):
            self.evidence.add([result])
            self._recorder.add(result)

    async def _or_hole(self, place: Place, work: Awaitable[Done]) -> Done | None:
        try:
            with self._tracing(place[0] in self._held_out if place[0] else bool(self._held_out)):
                return await work
        except Halted:
            pass
        except ModelMisconfigured as error:
            self._fail(TiebreakError(f"{place[3] or 'The application'} cannot call its model: {error}"))
        except GaveUp as failure:
            cause = failure.cause
            self._leave_hole(place, self._explain(cause), getattr(cause, "raw", None))
            in_a_row = self._failures_in_a_row[place[3]] = self._failures_in_a_row.get(place[3], 0) + 1
            if in_a_row == _FAILURES_IN_A_ROW and isinstance(classify(cause), ModelError):
                self.stop("failing")
        return None

    def _explain(self, cause: Exception) -> str:
        if isinstance(cause, ApplicationError) and cause.run.error:
            return cause.run.error
        if isinstance(cause, TimeoutError) and not cause.args:  # ours, which has no text
            return _TOO_SLOW.format(self._plan.policy.timeout)
        return str(cause) if isinstance(cause, TiebreakError) else describe(cause)

    def _leave_hole(self, place: Place, message: str, raw: object = None) -> None:
        example, side, repetition, scorer = place
        reply = raw if isinstance(raw, str) else None
        self._recorder.add(
            Hole(example=example, side=side, repetition=repetition, scorer=scorer, message=message, raw=reply)
        )
        self._progress.holes += 1

    def _spend(self, place: Place, usage: Usage) -> None:
        self._failures_in_a_row[place[3]] = 0
        self._progress.cost += usage.cost or 0
        if usage.unpriced and self._pace.budget is not None:
            self._fail(TiebreakError(_NO_PRICE.format(place[3] or f"the {place[1]}")))
        self._check_budget()

    def _check_budget(self) -> None:
        if self._pace.budget is not None and self._progress.cost >= self._pace.budget:
            self.stop("budget")

    def _count(self, case: Case, judged_before: bool) -> None:
        progress = self._progress
        progress.done += 1
        if progress.done == 1:
            progress.first_done_at = time.monotonic()
        if not (judged_before or self._plan.checks_only) and (tally := preference.tally(self.evidence, case)):
            progress.wins += tally.lead > 0
            progress.losses += tally.lead < 0
            progress.ties += tally.lead == 0
        self._watch(progress)

    def _fail(self, error: Exception) -> None:
        self._failure = self._failure or error
        self.stop("failing")
