import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ivr.admin.tuning.own_calls import CrossScores, easily_imitated
from ivr.admin.tuning.study import ImpostorTrials, ScoredAttempts, WeightedTrials, path_of
from verifier.decision import OperatingPoint

points = st.builds(
    lambda rate, digits: OperatingPoint(rate, *sorted(digits)),
    st.floats(1e-5, 0.1),
    st.tuples(st.integers(4, 24), st.integers(4, 24)),
)


@given(points, st.lists(st.floats(-7, 9), min_size=21, max_size=21))
def test_a_replay_decides_as_a_call_does(verifier, point, scores):
    looks = list(enumerate(scores, 4))
    digits, decision = next(
        (digits, decision) for digits, score in looks if (decision := verifier.decide(score, digits, point)) != "unsure"
    )
    attempts = ScoredAttempts(path_of(looks)[None], np.array([24]), np.array([0]), np.ones(1))
    decided = attempts.decide(point, verifier.model.calibration.threshold(point))
    assert (decided.accepted[0], decided.unsure[0], decided.digits[0]) == (decision == "accept", False, digits)


def test_an_impostors_one_look_allows_for_the_others_that_a_call_would_give(verifier):
    calibration, several, one = verifier.model.calibration, OperatingPoint(0.05), OperatingPoint(0.05, 6, 6)
    for point, expected in ((several, [True, True]), (one, [False, True])):
        scores = calibration.threshold(point) + np.array([-0.1, 0.1])
        assert ImpostorTrials(scores, *np.full((3, 2), 6)).accepted(calibration, point).tolist() == expected


@pytest.mark.parametrize("hits", [0, 1, 17, 100])
def test_with_independent_trials_the_interval_is_clopper_and_pearsons(hits):
    figure = WeightedTrials(np.ones(100), (np.arange(100),)).share(np.arange(100) < hits)
    assert (figure.low, figure.high) == pytest.approx(tuple(stats.binomtest(hits, 100).proportion_ci()))


def test_many_calls_by_one_person_are_worth_one():
    assert WeightedTrials(np.ones(1000), (np.zeros(1000, int),)).share(np.zeros(1000, bool)).high == pytest.approx(
        0.975
    )


def test_intervals_hold_the_truth_when_some_voices_are_easier_to_imitate():
    rng, (accounts, speakers) = np.random.default_rng(0), np.indices((60, 60)).reshape(2, -1)
    sample, truth = WeightedTrials(np.ones(3600), (accounts, speakers)), stats.norm.sf(2 / np.sqrt(1.5))
    covered = naively = 0
    for _ in range(200):
        hits = rng.normal(0, 0.5, 60)[accounts] + rng.normal(0, 0.5, 60)[speakers] + rng.normal(size=3600) > 2
        figure, naive = sample.share(hits), WeightedTrials(np.ones(3600), (np.arange(3600),)).share(hits)
        covered, naively = covered + (figure.low < truth < figure.high), naively + (naive.low < truth < naive.high)
    assert covered >= 180 > 140 > naively


def test_a_voice_stands_out_only_if_several_callers_come_close(verifier):
    accounts, speakers = np.indices((3, 20, 4)).reshape(3, -1)[:2]
    close = ((accounts == 0) & (speakers < 4)) | ((accounts == 1) & (speakers == 0))
    impostors = ImpostorTrials(np.where(close, 9.0, -9.0), np.full(len(close), 6), accounts, speakers)
    found = easily_imitated(CrossScores(impostors, ["many", "one", "none"]), verifier.model.calibration)
    assert [(concern.account, concern.count, concern.of) for concern in found] == [("many", 4, 20)]
