"""How often the whole gate ships, and how many calls early stopping saves, in seeded simulation.

Every trial has a fifth of its verdicts tied, ten slices, a check that never fails and noisy, equal latency. An
example's repetitions are correlated. Calls are counted through the real pipeline on a simulated clock, with its
default concurrency, so those in flight at a stop are included.
"""

import argparse
import asyncio
import math
import random
import selectors
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from functools import partial
from uuid import uuid4

from harness import print_table

from tiebreak.gate.decision import decide
from tiebreak.gate.evidence import SIDES, Case, Evidence, Judgement, Output, Plan, Score, Side, Usage
from tiebreak.gate.messages import Assignment, Example, Run
from tiebreak.gate.policy import read_policy
from tiebreak.runner.crew import Choice, Crew, Pace, Scored
from tiebreak.runner.pipeline import Pipeline

TIES = 0.2


def make_plan(size, seed, **options):
    policy = read_policy({"dataset": "d", "checks": ["m:check"], "judge": "m:judge", "review": False} | options)
    side, cases = Side(kind="function", label=""), tuple(Case(str(n), (f"slice {n % 10}",)) for n in range(size))
    fixed = {"policy": policy, "goal": "better", "versions": {}, "cases": cases}
    return Plan(kind="gate", seed=str(seed), baseline=side, candidate=side, **fixed)


def leaning(rng, share):
    """An example's own chance of a candidate win: a beta distribution that correlates its repetitions by 0.5."""
    return rng.betavariate(share, 1 - share)


def verdict(rng, chance):
    return "tie" if rng.random() < TIES else "candidate" if rng.random() < chance else "baseline"


def ships(share, size, options, seed):
    rng, evidence = random.Random(f"{share} {size} {seed}"), Evidence(make_plan(size, seed, **options))
    for case in evidence.plan.cases:
        chance = leaning(rng, share)
        for repetition in evidence.repetitions:
            place = {"example": case.id, "repetition": repetition}
            for side in SIDES:
                usage = Usage(latency=rng.lognormvariate(0, 0.3))
                evidence.add(
                    [Output(**place, side=side, usage=usage), Score(**place, side=side, scorer="check", value=1)]
                )
            evidence.add(Judgement(**place, first=first, winner=verdict(rng, chance)) for first in SIDES)
    return decide(evidence).verdict == "pass"


class _SkipWaits(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout or 0
        return []


class SimulatedClockLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(_SkipWaits())

    def time(self):
        return self._selector.now


def share_of_calls_made(share, size, seed):
    rng, plan, calls = random.Random(f"calls {share} {seed}"), make_plan(size, seed), 0

    async def wait_for_a_model():
        nonlocal calls
        calls += 1
        await asyncio.sleep(rng.lognormvariate(0, 0.3))

    async def run_once(target, example, side, repetition):
        await wait_for_a_model()
        now = datetime.now(UTC)
        return Run(id=uuid4(), example=example.id, side=side, repetition=repetition, start_time=now, end_time=now)

    async def judge(example, first, second):
        await wait_for_a_model()
        winner = verdict(rng, share)
        return Choice("tie" if winner == "tie" else "first" if winner == first.side else "second")

    async def check(example, run):
        return Scored(1)

    async def discard(results):
        pass

    examples = [Example(case.id, {}) for case in plan.cases]
    assignment = Assignment(id=uuid4(), url="", plan=plan, dataset_id=uuid4(), experiments={}, examples=examples)
    crew = Crew(dict.fromkeys(SIDES, run_once), {"check": check}, judge=judge)
    with asyncio.Runner(loop_factory=SimulatedClockLoop) as runner:
        runner.run(Pipeline(assignment, crew, run_once, discard, Pace()).run())
    return calls / (3 * size)


def percent(values):
    mean = sum(values) / len(values)
    error = math.sqrt(sum((value - mean) ** 2 for value in values)) / len(values)
    return f"{100 * mean:.1f} ± {196 * error:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials = range(parser.parse_args().trials)
    settings = [(0.5, 30, {}), (0.5, 100, {"repetitions": 3}), (0.5, 300, {}), (0.5, 300, {"order": "swap-if-close"})]
    settings += [(0.6, 300, {}), (0.6, 100, {"repetitions": 3})]
    with ProcessPoolExecutor() as pool:
        rows = [
            (
                share,
                size,
                options or "",
                percent(list(pool.map(partial(ships, share, size, options), trials, chunksize=50))),
            )
            for share, size, options in settings
        ]
        print_table(("True win share", "Examples", "Options", "Ships, %"), rows)
        print()
        few = trials[: len(trials) // 5]
        rows = [
            (
                share,
                300,
                percent([1 - made for made in pool.map(partial(share_of_calls_made, share, 300), few, chunksize=10)]),
            )
            for share in (0.3, 0.5, 0.6)
        ]
        print_table(("True win share", "Examples", "Calls saved, %"), rows)


if __name__ == "__main__":
    main()
