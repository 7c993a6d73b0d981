import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llreval.cllr import cllr, min_cllr
from llreval.pav_rocch import PAV, ROCCH
from scipy import optimize, special, stats
from sklearn.metrics import roc_curve

from verifier.metrics import (
    ScoreSet,
    from_own_thresholds,
    mahalanobis,
    mcnemar,
    speaker_specific_eer,
    targeted_distance,
)


def scored(genuine, impostor, accounts=None):
    is_genuine = np.arange(len(genuine) + len(impostor)) < len(genuine)
    accounts = np.array(list(accounts or "a" * len(is_genuine)))
    return ScoreSet(np.array([*genuine, *impostor], float), is_genuine, accounts, np.where(is_genuine, accounts, ""))


@st.composite
def score_sets(draw):
    """Rounded scores, so that many are tied."""
    rng, places = np.random.default_rng(draw(st.integers(0, 1 << 30))), draw(st.integers(0, 3))
    sides = (rng.normal(mean, 1.5, draw(st.integers(1, 200))) for mean in (draw(st.floats(0, 6)), -1))
    return scored(*(side.round(places) for side in sides))


@given(score_sets())
def test_rates_agree_with_scikit_learn(trials):
    weights = np.random.default_rng(0).integers(1, 4, len(trials.scores)).astype(float)
    accepts, passes, thresholds = roc_curve(
        trials.genuine, trials.scores, sample_weight=weights, drop_intermediate=False
    )
    errors = trials.errors(weights)
    np.testing.assert_array_equal(errors.thresholds[::-1], thresholds)
    np.testing.assert_allclose(errors.false_accepts[::-1], accepts, atol=1e-12)
    np.testing.assert_allclose(errors.false_rejects[::-1], 1 - passes, atol=1e-12)
    steps = np.arange(len(passes))
    crossing = optimize.brentq(lambda at: np.interp(at, steps, accepts + passes - 1), 0, steps[-1])
    assert errors.equal_error_rate == pytest.approx(np.interp(crossing, steps, accepts), abs=1e-9)
    assert errors.zero_false_reject_rate == pytest.approx(accepts[passes == 1].min())
    assert errors.zero_false_accept_rate == pytest.approx(1 - passes[accepts == 0].max())


@given(score_sets())
def test_costs_agree_with_llreval(trials):
    pav = PAV(trials.scores, trials.genuine.astype(int))
    assert trials.cllr() == pytest.approx(cllr(trials.scores[trials.genuine], trials.scores[~trials.genuine]))
    assert trials.min_cllr() == pytest.approx(min_cllr(pav), abs=1e-6)
    for prior in (0.01, 0.5, 0.9):
        expected = ROCCH(pav).Bayes_error_rate(special.logit(prior)) / min(prior, 1 - prior)
        assert trials.errors().min_dcf(prior) == pytest.approx(expected, abs=1e-9)


def test_two_normal_curves_give_the_textbook_figures():
    quantiles = stats.norm.ppf((np.arange(30_000) + 0.5) / 30_000)
    trials = scored(quantiles + 4, quantiles)
    assert trials.equal_error_rate() == pytest.approx(stats.norm.cdf(-2), abs=1e-4)
    assert trials.errors().equal_error_threshold == pytest.approx(2, abs=1e-2)
    assert mahalanobis(trials) == pytest.approx(16, abs=1e-2)
    top_third = 3 * stats.norm.pdf(stats.norm.ppf(2 / 3))
    assert targeted_distance(trials) == pytest.approx(100 * 2 * (2 - top_third) / 4, abs=1e-2)


def test_a_trial_without_a_score_fails_at_any_threshold():
    trials = scored([-np.inf, 3, 4, 5], [-np.inf, 0, 1, 2])
    assert trials.equal_error_rate() == 0.25
    assert trials.errors().zero_false_accept_rate == 0.25
    assert mahalanobis(trials) == pytest.approx(9)


def test_own_thresholds_part_speakers_whom_one_threshold_cannot():
    trials = scored([2, 3, 12, 13], [0, 1, 10, 11], "aabbaabb")
    assert (trials.equal_error_rate(), speaker_specific_eer(trials)) == (0.5, 0)
    assert from_own_thresholds(trials).scores.tolist() == [0.5, 1.5, 0.5, 1.5, -1.5, -0.5, -1.5, -0.5]


def test_mcnemar_gives_table_5_13():
    def accepting(chosen):
        return scored([-5] * 3 + [1] * 417, np.where(np.isin(np.arange(2100), chosen), 2, -1))

    test = mcnemar(accepting([*range(5), *range(10, 12)]), accepting([*range(5), *range(20, 32)]))
    assert (test.false_rejects, test.only_first, test.only_second, test.both) == (3, 2, 12, 5)
    assert round(test.p, 3) == 0.013
    assert test.p == pytest.approx(stats.binomtest(2, 14).pvalue)
    assert mcnemar(accepting([1]), accepting([1])).p == 1


def test_intervals_count_speakers_and_not_trials():
    rng = np.random.default_rng(0)
    genuine, impostor = rng.normal(2, 1, 20), rng.normal(0, 1, 20)
    names = [f"s{i}" for i in range(20)]
    once = scored(genuine, impostor, names * 2)
    repeated = scored(np.tile(genuine, 50), np.tile(impostor, 50), names * 100)
    low, high = once.interval(once.equal_error_rate)
    assert low < once.equal_error_rate() < high
    assert repeated.interval(repeated.equal_error_rate) == pytest.approx((low, high))
