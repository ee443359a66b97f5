"""The verdict: every rule applied to the stored results. Only a pass on all of them ships."""

from dataclasses import dataclass

from tiebreak.gate import measures, review
from tiebreak.gate.completeness import Place, evidence_rule, missing_places
from tiebreak.gate.evidence import Evidence
from tiebreak.gate.findings import Rule, Slice, Verdict, worst
from tiebreak.gate.position import position_rule
from tiebreak.gate.preference import Standing, goal_rule, standing
from tiebreak.gate.slices import judge_slices
from tiebreak.gate.suites import suite_rules
from tiebreak.gate.vetoes import apply_checks


@dataclass(frozen=True)
class Decision:
    rules: list[Rule]
    standing: Standing
    slices: list[Slice]
    missing: list[Place]
    people: review.Review | None = None

    @property
    def verdict(self) -> Verdict:
        return worst([rule.status for rule in self.rules])


def decide(evidence: Evidence) -> Decision:
    plan, judged = evidence.plan, standing(evidence)
    # Critical examples run first, so a break on one is a block even when the judge stops the rest.
    checked = list(dict.fromkeys([*judged.cases, *(case for case in plan.cases if case.critical)]))
    vetoes = apply_checks(evidence, checked)
    missing = missing_places(evidence, judged, set() if judged.stopped else vetoes.to_rerun)
    rules: list[Rule | None] = [evidence_rule(evidence, judged, missing), *vetoes.rules, *suite_rules(evidence)]
    slices: list[Slice] = []
    if not plan.checks_only:
        slices, slices_rule = judge_slices(plan, judged)
        rules.append(position_rule(evidence, judged))
        rules += [measures.fix_rule(evidence) if plan.goal == "fix" else None, goal_rule(evidence, judged), slices_rule]
        if not judged.stopped:
            rules += [measures.score_rule(evidence, scorer, judged.compared) for scorer in plan.scores]
            rules += [measures.metric_rule(evidence, metric) for metric in plan.metrics]
        if judged.complete:
            rules += [measures.usage_rule(evidence, what, judged.compared) for what in ("latency", "cost")]
    people = None
    if review.wants_review(plan) and worst([rule.status for rule in rules if rule]) == "pass":
        people = review.review(evidence, judged.tallies)
        rules.append(people.rule)
    elif review.wants_review(plan):
        rules.append(Rule("review", review.NAME, "skipped", "starts once every other rule passes"))
    return Decision([rule for rule in rules if rule], judged, slices, missing, people)
