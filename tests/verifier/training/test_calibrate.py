import numpy as np
import pytest

from verifier.calibration import LOOKS, Floor
from verifier.decision import OperatingPoint
from verifier.errors import InputError
from verifier.training.calibrate import fit_calibration, fit_logistic, same_voices
from verifier.training.rehearsal import Trials

NAMES = [f"s{number}" for number in range(12)]
NO_FLOOR = Floor(1e-9, 100)


def running_means(rng, centre, calls):
    return ((centre + rng.normal(0, 3, (calls, LOOKS[-1]))).cumsum(axis=1) / np.arange(1, LOOKS[-1] + 1))[
        :, LOOKS[0] - 1 :
    ]


def trials(rng, alike=()):
    return [
        Trials(a, b, np.ones(150, bool), running_means(rng, 4 * (a == b or {a, b} in alike), 150))
        for a in NAMES
        for b in NAMES
    ]


def test_the_logistic_fit_finds_the_true_ratio_of_two_normal_curves():
    rng = np.random.default_rng(0)
    genuine, impostor = (
        np.stack([rng.normal(mean, 1, count), np.ones(count)], 1) for mean, count in ((2, 9000), (0, 40000))
    )
    np.testing.assert_allclose(fit_logistic(genuine, impostor), [2, -2], atol=0.08)


@pytest.mark.parametrize("point", [OperatingPoint(0.01), OperatingPoint(0.001), OperatingPoint(0.01, 4, 24)])
def test_the_threshold_gives_the_rate_per_call_with_every_look_counted(point):
    rng = np.random.default_rng(1)
    calibration = fit_calibration(trials(rng), NO_FLOOR)
    ratios = calibration.ratio(running_means(rng, 0, 100_000), np.array(LOOKS))
    best = ratios[:, LOOKS.index(point.min_digits) : LOOKS.index(point.max_digits) + 1].max(axis=1)
    assert 0.5 < (best >= calibration.threshold(point)).mean() / point.false_accept_rate < 2


def test_a_corpus_of_one_voice_is_explained():
    one_voice = trials(np.random.default_rng(3), [{"s0", name} for name in NAMES] + [{"s1", name} for name in NAMES])
    with pytest.raises(InputError, match="no impostors"):
        fit_calibration(one_voice, NO_FLOOR)


def test_one_person_under_several_names_does_not_set_the_threshold():
    repeated = trials(np.random.default_rng(2), [{"s1", "s2"}, {"s2", "s3"}])
    assert same_voices(repeated) == [{"s1", "s2", "s3"}]
    thresholds = [
        fit_calibration(each, NO_FLOOR).threshold(OperatingPoint())
        for each in (repeated, trials(np.random.default_rng(2)))
    ]
    assert thresholds[0] == pytest.approx(thresholds[1], abs=0.5)
