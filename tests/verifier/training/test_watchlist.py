from statistics import NormalDist

import numpy as np
import pytest

from sim.callers.speakers import SYNTHETIC_WORDS
from verifier.training.calibrate import compare_calls, fit_watchlist, marked_calls
from verifier.training.corpus import digit_speech, read_corpus
from verifier.training.recogniser import realign
from verifier.training.rehearsal import Trials, rehearse


def test_the_fit_finds_the_true_ratio_and_thresholds_against_speakers_of_one_sex():
    rng, names = np.random.default_rng(0), [f"{sex}{number}" for sex in "fm" for number in range(20)]

    def pairs(account, speaker):
        centre = 3 if account == speaker else 0 if account[0] == speaker[0] else -3
        terms = rng.normal([centre, 0, 0, 1], [1, 1, 1, 0], (300, 4))
        return Trials(account, speaker, np.ones(300, bool), terms)

    fitted = fit_watchlist([pairs(account, speaker) for account in names for speaker in names])
    others = NormalDist(-4.5, 3)  # the true log ratio is 3 x − 4.5
    np.testing.assert_allclose(fitted.weights, [3, 0, 0, -4.5], atol=0.15)
    assert fitted.usual_quartile == pytest.approx(others.inv_cdf(0.75), abs=0.2)
    for rate in (0.01, 0.001):
        assert fitted.threshold(rate) == pytest.approx(others.inv_cdf(1 - rate), abs=0.2)


def test_rehearsed_calls_match_their_own_speakers_marked_calls_alone(verifier):
    model, rng = verifier.model, np.random.default_rng(0)
    speech = digit_speech(realign(read_corpus([SYNTHETIC_WORDS], model.recogniser.vocabulary), model.recogniser))
    alike = {name.partition("-")[2]: own for name, own in speech.items()}  # from one source
    callers = rehearse(alike, model.recogniser, (), rng, calls=2, digits=12)
    trials = list(compare_calls(model.system, callers, marked_calls(callers, model.recogniser, (), rng)))
    assert [each.scores.shape for each in trials] == 4 * [(16, 4)]
    for each in trials:
        matched = np.median(each.scores @ model.watchlist.weights) > model.watchlist.threshold(0.01)
        assert matched == (each.account == each.speaker)
