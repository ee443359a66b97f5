import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tiebreak.gate.statistics.significance import (
    Mean,
    fisher_p,
    holm_rejections,
    sign_flip_p,
    smallest_detectable_win_share,
)


@given(st.lists(st.integers(-6, 6), min_size=2, max_size=10))
def test_the_sign_flip_test_equals_scipys_permutation_test(differences):
    expected = stats.permutation_test((differences,), np.sum, permutation_type="samples", alternative="greater")
    assert sign_flip_p(differences) == pytest.approx(expected.pvalue, abs=1e-12)


@pytest.mark.parametrize(("wins", "losses"), [(5, 0), (60, 40), (5100, 4900), (3, 9)])
def test_with_one_verdict_each_it_is_the_binomial_test(wins, losses):
    expected = stats.binomtest(wins, wins + losses, alternative="greater").pvalue
    assert sign_flip_p([1] * wins + [-1] * losses + [0] * 7) == pytest.approx(expected, abs=1e-10)


@given(st.integers(0, 10), st.integers(0, 10))
def test_fishers_test_equals_scipys(candidate, baseline):
    expected = stats.fisher_exact([[candidate, 10 - candidate], [baseline, 10 - baseline]], alternative="greater")
    assert fisher_p(candidate, baseline, 10) == pytest.approx(expected.pvalue)


def test_the_padded_mean_is_students_t_with_a_win_and_a_loss_added():
    values = [1, 1, 0, -1, 1 / 3, 1, 0]
    expected = stats.ttest_1samp([*values, 1, -1], -0.1, alternative="greater")
    assert Mean.padded(values).p_above(-0.1) == pytest.approx(expected.pvalue)
    assert Mean.padded(values).bound(0.05) == pytest.approx(expected.confidence_interval().low)


def test_holm_stops_at_the_first_p_that_is_too_large():
    assert holm_rejections({"a": 0.01, "b": 0.03, "c": 0.04}) == {"a"}
    assert holm_rejections({"a": 0.01, "b": 0.02, "c": 0.04}) == {"a", "b", "c"}


def test_the_smallest_detectable_share_is_found_four_times_in_five():
    share, decided = smallest_detectable_win_share(500, 0.2), 400
    fewest_wins = stats.binom.isf(0.05, decided, 0.5)
    assert stats.binom.sf(fewest_wins, decided, share) == pytest.approx(0.8, abs=0.03)
    assert smallest_detectable_win_share(4, 0) is None
