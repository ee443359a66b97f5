"""Which side each example favours, and whether that meets the goal."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from tiebreak.gate.evidence import SIDES, Case, Evidence, Plan, Winner
from tiebreak.gate.findings import Count, Rule, Status, plural, show_p
from tiebreak.gate.statistics import ALPHA, Futility, Mean, examples_to_show_above, harm_p, sign_flip_p

NOT_WORSE_MARGIN = 0.10
# Swap-if-close looks twice, and splits the 5% between the looks.
_CLEAR_WIN, _NOT_CLOSE, _AFTER_SWAP = 0.005, 0.3, 0.045


@dataclass(frozen=True, slots=True)
class Tally:
    """One example's verdicts, over its repetitions and orders."""

    case: Case
    verdicts: tuple[Winner, ...]
    lead: int
    """The candidate's wins minus the baseline's."""

    @property
    def net(self) -> float:
        return self.lead / len(self.verdicts)

    @property
    def contested(self) -> bool:
        return len(set(self.verdicts)) > 1

    @property
    def winner(self) -> Winner:
        return _winner(0, self.lead)


def _winner(baseline: float, candidate: float) -> Winner:
    return "tie" if baseline == candidate else "candidate" if candidate > baseline else "baseline"


def tally(evidence: Evidence, case: Case, swapped: bool = False) -> Tally | None:
    """Return None while any of the example's verdicts is missing."""
    if case.promptless:
        return None
    verdicts: list[Winner] = []
    for repetition in evidence.repetitions:
        baseline, candidate = (evidence.outputs.get((case.id, side, repetition)) for side in SIDES)
        if baseline is None or candidate is None:
            return None
        for first in evidence.plan.orders(case, repetition, swapped) if evidence.plan.judge else SIDES[:1]:
            if baseline.error is not None or candidate.error is not None:
                verdict: Winner | None = _winner(baseline.error is None, candidate.error is None)
            elif evidence.plan.judge:
                judgement = evidence.judgements.get((case.id, repetition, first))
                verdict = judgement.winner if judgement else None
            else:
                verdict = _by_scores(evidence, case, repetition)
            if verdict is None:
                return None
            verdicts.append(verdict)
    return Tally(case, tuple(verdicts), verdicts.count("candidate") - verdicts.count("baseline"))


def _by_scores(evidence: Evidence, case: Case, repetition: int) -> Winner | None:
    """With no judge, the side that passes more checks and scores higher wins the pair."""
    totals = []
    for side in SIDES:
        failures = [evidence.failed(check, case.id, side, repetition) for check in evidence.plan.policy.checks]
        scores = [evidence.scaled(scorer, case.id, side, repetition) for scorer in evidence.plan.scores]
        if None in failures or None in scores:
            return None
        totals.append(round(sum(filter(None, scores)) - failures.count(True), 9))
    return _winner(*totals)


def count(tallies: Sequence[Tally]) -> Count:
    if not tallies:
        return Count()
    nets = [each.net for each in tallies]
    mean = Mean.padded(nets)
    wins, losses = sum(net > 0 for net in nets), sum(net < 0 for net in nets)
    net = fmean(nets)
    # Padding pulls the interval towards zero; it must still hold the figure that it describes.
    interval = (max(-1.0, min(net, mean.bound(0.025))), min(1.0, max(net, mean.bound(0.975))))
    return Count(wins=wins, losses=losses, ties=len(nets) - wins - losses, net=net, interval=interval)


class FutilityWatch:
    """Reads examples in the planned order as they complete. The runner and the verdict stop at the same one."""

    def __init__(self, evidence: Evidence) -> None:
        plan = evidence.plan
        self._evidence = evidence
        self._cases = plan.compared
        self._futility = Futility(len(self._cases), NOT_WORSE_MARGIN if plan.goal == "not-worse" else 0)
        self.active = plan.policy.early_stop and plan.goal != "fix" and not plan.checks_only
        self.stopped_after: int | None = None

    def advance(self) -> int | None:
        cases = self._cases
        while self.active and self.stopped_after is None and self._futility.seen < len(cases):
            if (next_tally := tally(self._evidence, cases[self._futility.seen])) is None:
                break
            if self._futility.hopeless_after(next_tally.net):
                self.stopped_after = self._futility.seen
        return self.stopped_after


@dataclass(frozen=True)
class Standing:
    """The examples that count, and the judge's view of those that are complete."""

    cases: Sequence[Case]
    tallies: Sequence[Tally]
    stopped: bool = False
    swapped: bool = False
    """Whether one order came out close, so that every pair needs both."""

    @property
    def compared(self) -> list[Case]:
        return [case for case in self.cases if not case.promptless]

    @property
    def complete(self) -> bool:
        return len(self.tallies) == len(self.compared) and not self.stopped


def standing(evidence: Evidence) -> Standing:
    plan = evidence.plan
    if plan.checks_only:
        return Standing(plan.cases, ())
    stopped_after = FutilityWatch(evidence).advance()
    cases = plan.cases if stopped_after is None else plan.compared[:stopped_after]
    first_look = Standing(cases, _tallies(evidence, cases, swapped=False), stopped=stopped_after is not None)
    if _looks_twice(plan) and first_look.complete and _CLEAR_WIN < _goal_p(plan, first_look.tallies) <= _NOT_CLOSE:
        return Standing(cases, _tallies(evidence, cases, swapped=True), swapped=True)
    return first_look


def _tallies(evidence: Evidence, cases: Iterable[Case], swapped: bool) -> list[Tally]:
    return [each for case in cases if (each := tally(evidence, case, swapped))]


def _looks_twice(plan: Plan) -> bool:
    return plan.policy.order == "swap-if-close" and plan.judge is not None and plan.goal != "fix"


def _goal_p(plan: Plan, tallies: Sequence[Tally]) -> float:
    if plan.goal == "better":
        return sign_flip_p(each.lead for each in tallies)
    return Mean.padded([each.net for each in tallies]).p_above(-NOT_WORSE_MARGIN)


def goal_rule(evidence: Evidence, standing: Standing) -> Rule:
    plan, tallies = evidence.plan, standing.tallies
    name = {"better": "Better", "not-worse": "Not worse", "fix": "No harm"}[plan.goal]
    record = count(tallies)
    if standing.stopped:
        detail = f"stopped after {len(tallies):,} of {len(plan.compared):,} examples, as it cannot pass: {record}"
        return Rule("goal", name, "inconclusive", f"{detail} (a stopped count looks worse than it is)")
    if not standing.complete:
        return Rule(
            "goal", name, "inconclusive", f"only {len(tallies):,} of {len(plan.compared):,} examples are judged"
        )

    mean = Mean.padded([each.net for each in tallies])
    p, harm, floor = _goal_p(plan, tallies), harm_p(each.lead for each in tallies), mean.bound(ALPHA)
    figures: dict[str, float | None] = {"p": p, "harm_p": harm, "lower_bound": floor}
    # A baseline that cannot run some examples here loses them unjudged, which must not pay for worse answers.
    runs = evidence.repetitions
    erred = {each.example for each in evidence.outputs.values() if each.error is not None and each.repetition in runs}
    answered = [each for each in tallies if each.case.id not in erred]
    status: Status
    if harm <= ALPHA:
        status, detail = "block", f"the baseline is preferred: {record} ({show_p(harm)})"
    elif len(answered) < len(tallies) and (hidden := harm_p(each.lead for each in answered)) <= ALPHA:
        status, detail = "block", f"the baseline is preferred where both answered: {count(answered)} ({show_p(hidden)})"
    elif plan.goal == "fix":
        status, detail = "pass", f"{record}; harm up to {max(0, -floor):.2f} net losses per example is not excluded"
    else:
        met = p <= (_AFTER_SWAP if standing.swapped else _CLEAR_WIN if _looks_twice(plan) else ALPHA)
        threshold = 0 if plan.goal == "better" else -NOT_WORSE_MARGIN
        measure = show_p(p) if plan.goal == "better" else f"at worst {floor:+.2f} per example, limit {threshold:+.2f}"
        status, detail = "pass" if met else "inconclusive", f"{record} ({measure})"
        if not met:
            more = figures["more_examples"] = examples_to_show_above([each.net for each in tallies], threshold)
            detail += f"; about {plural(more, 'more example')} would decide it" if more else "; no sign of a lead"
    return Rule("goal", name, status, detail, figures)
