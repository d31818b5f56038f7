import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from reports.stats.estimates import MEASURED_SEED_FREEDOM, estimate, holm, paired


def test_one_seed_gives_the_paired_t_test():
    first, second = np.random.default_rng(0).normal(size=(2, 7, 1))
    ours, theirs = paired(first, second), scipy.stats.ttest_rel(first[:, 0], second[:, 0])
    assert (ours.low, ours.high, ours.p) == pytest.approx((*theirs.confidence_interval(), theirs.pvalue))


def test_two_subjects_give_no_interval():
    assert np.isnan(estimate(np.array([1.0, 2.0])).low)


def test_equal_scores_give_no_evidence_of_a_difference():
    scores = np.random.default_rng(0).normal(size=(7, 1))
    assert paired(scores, scores).p == 1


@pytest.mark.parametrize(
    ("subjects", "seeds", "seed_sd"), [(3, 1, 0), (6, 1, 0), (6, 3, 0), (6, 3, 0.5), (24, 3, 0.2), (24, 5, 1)]
)
def test_intervals_cover_the_truth(subjects, seeds, seed_sd):
    rng = np.random.default_rng(0)
    draws = (
        rng.normal(size=(4000, subjects, 1))
        + seed_sd * rng.normal(size=(4000, 1, seeds))
        + 0.3 * rng.normal(size=(4000, subjects, seeds))
    )
    found = [estimate(values) for values in draws]
    assert 0.93 < np.mean([one.low < 0 < one.high for one in found]) < 0.975


def test_intervals_cover_the_truth_with_fixed_strata_of_unequal_spread():
    strata = np.repeat([0, 1, 2], 2)
    draws = (
        np.array([-5, 0, 5])[strata] + np.random.default_rng(0).normal(size=(4000, 6)) * np.array([0.7, 1, 1.4])[strata]
    )
    found = [estimate(values, strata) for values in draws]
    assert 0.93 < np.mean([one.low < 0 < one.high for one in found]) < 0.97
    assert np.mean([one.high - one.low for one in found]) < 3


def test_holm_on_a_worked_example_and_under_the_null():
    np.testing.assert_allclose(holm([0.01, np.nan, 0.04, 0.03, 0.005]), [0.03, np.nan, 0.06, 0.06, 0.02])
    assert np.mean([(holm(p) < 0.05).any() for p in np.random.default_rng(0).random((4000, 10))]) < 0.06


@given(st.lists(st.floats(0, 1), min_size=1, max_size=20))
def test_holm_lies_between_no_correction_and_bonferronis(p):
    assert (np.array(p) <= holm(p)).all()
    assert (holm(p) <= np.array(p) * len(p) + 1e-12).all()


def test_one_seed_with_a_spread_measured_elsewhere_covers_the_truth():
    rng = np.random.default_rng(0)
    draws = 0.1 * rng.normal(size=(4000, 12, 1)) + 0.3 * rng.normal(size=(4000, 1, 1))
    measured = 0.3**2 * rng.chisquare(MEASURED_SEED_FREEDOM, 4000) / MEASURED_SEED_FREEDOM
    with_spread = [estimate(values, seed_variance=variance) for values, variance in zip(draws, measured, strict=True)]
    assert 0.93 < np.mean([one.low < 0 < one.high for one in with_spread]) < 0.97
    assert np.mean([one.low < 0 < one.high for one in map(estimate, draws)]) < 0.3
