"""The rules by which labels decide. Every label here is simulated."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from support.evidence import WINNERS, evidence_of
from tiebreak.gate.decision import decide
from tiebreak.gate.evidence import HumanLabels
from tiebreak.gate.preference import tally_preferences
from tiebreak.gate.review_sample import draw_sample
from tiebreak.gate.statistics.agreement import measure

WINNING = "w" * 140 + "l" * 40 + "t" * 20


def under_review(record, **options):
    return evidence_of(record, **{"review": True, "early_stop": False} | options)


def label(evidence, people, calibrated=False, leaving=()):
    """Answer what the gate asks for until it decides. `people` has a letter per example."""
    labels = {}
    evidence.panel = HumanLabels(labels, calibrated)
    while asked := [p for p in decide(evidence).people.asked if p not in labels and p not in leaving]:
        labels |= {pair: {"r": WINNERS[people[int(pair[0])]]} for pair in asked}
    return decide(evidence).people


@pytest.mark.parametrize(
    ("record", "people", "options", "status", "words"),
    [
        (WINNING, WINNING, {}, "pass", "people prefer the candidate"),
        (WINNING, "l" * 200, {}, "block", "people disagree with the judge"),
        (WINNING, "w" * 60 + "t" * 140, {}, "block", "people disagree with the judge"),
        (WINNING, "wl" * 100, {"agreement": 0}, "inconclusive", "no clear preference"),
        (WINNING, "t" * 200, {"agreement": 0, "goal": "not-worse"}, "pass", "no clear preference"),
        (WINNING, "l" * 200, {"agreement": 0, "goal": "not-worse"}, "block", "prefer the baseline"),
        ("w" * 5, "w" * 5, {}, "pass", "from 5 labelled"),
        ("w" * 5, "wwwwt", {}, "inconclusive", "from 5 labelled"),
        ("w" * 40, "l" + "w" * 39, {"cases": {0: {"critical": True}}}, "block", "1 critical example"),
        ("w" * 40, "w" * 40, {"repetitions": 3}, "pass", "from 30 labelled"),
    ],
)
def test_verdicts(record, people, options, status, words):
    rule = label(under_review(record, **options), people).rule
    assert (rule.status, words in rule.detail) == (status, True), rule.detail


def test_every_look_is_proportional_and_its_order_tells_nothing():
    evidence = under_review(WINNING)
    sample = draw_sample(evidence, tally_preferences(evidence).tallies)
    letters = [WINNING[int(example)] for example, _ in sample.order]
    assert [Counter(letters[:look]) for look in sample.looks] == [
        {"w": 7 * tens, "l": 2 * tens, "t": tens} for tens in (3, 6, 10)
    ]
    assert Counter(letters[:6]) != {"w": 2, "l": 2, "t": 2}


def test_a_gap_in_the_sample_holds_the_verdict_whatever_else_is_labelled():
    evidence = under_review(WINNING)
    skipped = draw_sample(evidence, tally_preferences(evidence).tallies).order[7]
    evidence.panel = HumanLabels({(str(n), 0): {"r": "candidate"} for n in range(200) if (str(n), 0) != skipped})
    people = decide(evidence).people
    assert (people.rule.status, people.progress.remaining, people.progress.net) == ("awaiting_review", 1, None)


def test_labels_outside_the_sample_never_move_the_estimate():
    evidence = under_review(WINNING)
    decided = label(evidence, WINNING)
    hostile = {(str(n), 0): {"r": "baseline"} for n in range(200)}
    evidence.panel = HumanLabels(hostile | {pair: evidence.panel.labels[pair] for pair in decided.weights})
    assert decide(evidence).people.rule == decided.rule


def test_critical_examples_come_first_and_must_be_finished():
    evidence = under_review("w" * 200, cases={150: {"critical": True}})
    assert decide(evidence).people.asked[0] == ("150", 0)
    assert label(evidence, "w" * 200, leaving=[("150", 0)]).rule.status == "awaiting_review"


@pytest.mark.parametrize(("contested", "status"), [("t", "pass"), ("l", "block")])
def test_a_calibrated_judge_sends_only_the_contested_and_critical(contested, status):
    evidence = under_review(WINNING, review="auto", cases={0: {"critical": True}})
    assert label(evidence, WINNING.replace("t", contested), calibrated=True).rule.status == status
    assert {example for example, _ in evidence.panel.labels} == {"0", *map(str, range(180, 200))}
    assert label(under_review(WINNING), WINNING, calibrated=True).progress.counted >= 30


def test_nobody_is_asked_about_identical_answers():
    evidence = under_review("w" * 10 + "t" * 90)
    for key, output in evidence.outputs.items():
        evidence.outputs[key] = replace(output, digest=output.side if int(output.example) < 10 else "same")
    people = label(evidence, "w" * 10)
    assert (people.rule.status, people.progress.labelled, people.progress.net) == ("pass", 10, pytest.approx(0.1))


def test_without_a_judge_people_decide_alone():
    evidence = under_review("t" * 12, judge=None, fails=lambda index, side, repetition: side == "baseline")
    evidence.judgements.clear()
    people = label(evidence, "w" * 12)
    assert (people.rule.status, people.progress.agreement) == ("pass", None)


def test_weights_undo_uneven_sampling():
    rng = random.Random(1)
    rated = [([rng.choice("ab")], rng.choice("aab"), 1) for _ in range(50)]
    heavy = [(ones, other, 3 if other == "a" else 1) for ones, other, _ in rated]
    repeated = [(ones, other, 1) for ones, other, weight in heavy for _ in range(weight)]
    assert measure(heavy).rate == pytest.approx(measure(repeated).rate)
    assert measure(heavy).kappa == pytest.approx(measure(repeated).kappa)
    assert measure(heavy).interval[0] < measure(repeated).interval[0]


def level(size, disagreeing):
    """The judge ties every example. People call a share of them, as often for one side as for the other."""
    evidence = under_review("t" * size, goal="not-worse")
    order = [int(example) for example, _ in draw_sample(evidence, tally_preferences(evidence).tallies).order]
    spread = sorted(range(100), key=lambda place: place * 37 % 100)[:disagreeing]
    called = {order[place]: "wl"[turn % 2] for turn, place in enumerate(sorted(spread))}
    return evidence, dict.fromkeys(range(size), "t") | called


@pytest.mark.parametrize(
    ("size", "disagreeing", "status"), [(400, 14, "pass"), (400, 28, "inconclusive"), (100, 28, "pass")]
)
def test_a_pass_that_rests_on_the_judge_needs_agreement_beyond_luck(size, disagreeing, status):
    evidence, people = level(size, disagreeing)
    assert label(evidence, people).rule.status == status


def test_teaching_a_judge_its_mistakes_earns_it_no_trust_on_the_same_labels():
    evidence, people = under_review("w" * 200), "wwwwt" * 40
    first = label(evidence, people)
    taught = frozenset(example for example, _ in first.weights if people[int(example)] == "t")
    evidence.panel = HumanLabels(evidence.panel.labels, taught=taught)
    after = decide(evidence).people
    assert (after.progress.agreement.rate, after.least_agreement) == (1, first.least_agreement)
