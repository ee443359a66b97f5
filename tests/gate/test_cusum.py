import math

import pytest
from scipy.stats import binomtest

from tiebreak import TiebreakError
from tiebreak.gate.policy import read_policy
from tiebreak.gate.policy_text import describe_policy
from tiebreak.gate.statistics.cusum import LIMIT, Cusum

POLICY = {"dataset": "d", "checks": ["checks:polite"]}


@pytest.mark.parametrize(("passes", "runs"), [(450, 500), (500, 500), (1600, 2000), (3, 600)])
def test_the_usual_rate_is_the_lower_wilson_limit(passes, runs):
    test = Cusum.from_baseline(passes, runs)
    assert test.usual == pytest.approx(binomtest(passes, runs).proportion_ci(0.6827, "wilson").low, rel=1e-4)
    assert 0 < test.degraded < test.usual < 1


def test_a_baseline_needs_500_runs_and_a_pass():
    assert Cusum.from_baseline(499, 499) is None
    assert Cusum.from_baseline(0, 500) is None


def test_passes_bank_no_credit_and_reading_stops_at_the_alarm():
    test = Cusum(0.9, 0.8)
    assert test.advance(0, [True] * 1000) == (0, 1000)
    statistic, read = test.advance(0, [False] * 100)
    assert read == math.ceil(LIMIT / math.log(2)) and statistic >= LIMIT


def test_a_watch_table_reads_short_forms_and_shows_as_written():
    watch = {"scores": ["correct", {"key": "toxic", "at_most": 0.2}], "rollback": True}
    policy = read_policy(POLICY | {"watch": watch}, "triage")
    assert [each.passing for each in policy.watch.scores] == [(0.5, math.inf), (-math.inf, 0.2)]
    shown = '{scores = [{key = "correct"}, {key = "toxic", at_most = 0.2}], rollback = true}'
    assert describe_policy(policy)["watch"] == shown


@pytest.mark.parametrize(
    ("watch", "words"),
    [
        ({"rollback": True}, "needs the `scores`"),
        ({"score": "x"}, "Did you mean"),
        ({"errors": "yes"}, '"alert", "rollback" or "off"'),
        ({"hours": 0}, "watch.hours"),
        ({"scores": [{"key": "x", "at_least": 2, "at_most": 1}]}, "no score is both"),
        ({"scores": [{"key": "x", "at_least": math.inf}]}, "finite"),
        (True, "`watch`"),
    ],
)
def test_a_bad_watch_table_is_refused(watch, words):
    with pytest.raises(TiebreakError, match=words):
        read_policy(POLICY | {"watch": watch}, "triage")
