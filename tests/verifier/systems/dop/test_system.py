"""Each step of `dop` against its plain reference, on the bundled voices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from sim.callers.speakers import SYNTHETIC_WORDS
from tests.verifier.systems.dop import reference as plain
from tests.whole_calls import speakers_in
from verifier.audio.channel import LineKind
from verifier.local_cohort import LocalCohort, localised
from verifier.systems.dop.features import speech_features
from verifier.systems.dop.system import AttemptStatistics, Observation

FLOAT16 = {"rtol": 1e-3, "atol": 2e-4}  # what is stored is rounded to 11 bits


def ringing(strength):
    return lambda samples, rng: signal.lfilter([0.5], [1, *[0] * 8, strength], samples)


def hissing(signal_to_noise):
    return lambda samples, rng: LineKind(None, (signal_to_noise,) * 2).draw(rng).carry(np.pad(samples, 800), rng)


LINES = {
    "clean": lambda samples, rng: samples,
    "very quiet": hissing(60),
    "fairly quiet": hissing(36),
    "noisy": hissing(15),
    "a weak filter": ringing(0.3),
    "a strong filter": ringing(0.8),
}


@pytest.fixture(scope="module")
def reference(verifier):
    return plain.Reference(verifier.model.system.arrays)


@pytest.fixture(scope="module")
def holder():
    return speakers_in(SYNTHETIC_WORDS)[0]


@pytest.fixture(scope="module")
def voiceprint(verifier, holder):
    return verifier.enrol(holder.enrol)


@pytest.fixture(scope="module")
def calls(verifier, holder):
    rng, takes = np.random.default_rng(0), holder.test[::5]
    return {
        name: [verifier.hear(line(take.samples, rng).astype(np.float32), take.digits) for take in takes]
        for name, line in LINES.items()
    }


def frames_of(answers):
    return map(np.concatenate, zip(*(speech_features(each.samples, each.states) for each in answers), strict=True))


def attempt_of(reference, answers):
    return reference.attempt(*frames_of(answers), [each.quality.signal_to_noise for each in answers])


def statistics_of(voiceprint):
    arrays = {name: array.astype(float) for name, array in voiceprint.arrays.items()}
    return arrays["counts"] + arrays["adapted_counts"], arrays["sums"] + arrays["adapted_sums"]


def test_the_inputs_bring_every_cost_and_filter_into_play(reference, calls, voiceprint):
    attempts = [attempt_of(reference, answers) for answers in calls.values()]
    strengths = [reference.shift(*frames_of(answers))[1] for answers in calls.values()]
    assert set(np.digitize(strengths, [2, 4])) == {0, 1, 2}
    assert set(np.digitize([each.quiet_cost for each in attempts], [1e-9, 0.02])) == {0, 1, 2}
    assert min(each.distance_cost for each in attempts) > 0.005
    assert plain.speaker_cost(*statistics_of(voiceprint)) > 0.005


def test_features(calls):
    answer = calls["noisy"][0]
    expected = [plain.features(answer.samples, t) for t in np.flatnonzero(answer.states >= 0)]
    assert_allclose(answer.observation["frames"], expected, atol=2e-4)


@pytest.mark.parametrize("line", LINES)
def test_an_attempts_statistics_and_scores(verifier, reference, voiceprint, calls, line):
    system, answers = verifier.model.system, calls[line]
    evidence, expected = verifier.measure(answers), attempt_of(reference, answers)
    measured = AttemptStatistics.read(evidence.arrays)
    assert_allclose(measured.heard.counts, expected.counts, atol=1e-4)
    assert_allclose(measured.heard.sums, expected.sums, rtol=1e-3, atol=1e-3)
    assert_allclose(measured.damped_counts, expected.damped_counts, atol=1e-4)
    assert_allclose(measured.weighted_sums(), expected.weighted_sums, **FLOAT16)
    assert measured.normaliser == pytest.approx(reference.normaliser(expected), abs=1e-5)
    raw = system.scores([voiceprint.arrays], [evidence.arrays])[0, 0]
    assert raw == pytest.approx(reference.score(*statistics_of(voiceprint), expected), abs=2e-5)
    by_frame = np.concatenate(system.frame_scores(voiceprint.arrays, [each.observation for each in answers]))
    assert_allclose(by_frame, reference.frame_scores(*statistics_of(voiceprint), *frames_of(answers)), atol=1e-3)


def test_nearness_to_the_ubm_earns_nothing(verifier, reference, calls):
    system, (frames, states) = verifier.model.system, frames_of(calls["noisy"])
    frames = (0.3 * frames + 0.7 * reference.means[2 * states]).astype(np.float32)
    evidence = system.measure([Observation(frames, states, np.ones(len(states), bool), 0).arrays()])
    voiceprint = system.voiceprint_from(evidence)
    attempt, speaker = reference.attempt(frames, states, [20]), (voiceprint["counts"], voiceprint["sums"].astype(float))
    assert attempt.distance_cost == plain.speaker_cost(*speaker) == 0
    assert system.scores([voiceprint], [evidence])[0, 0] == pytest.approx(reference.score(*speaker, attempt), abs=1e-4)


def test_each_digit_is_scored_as_an_attempt_of_its_own(verifier, voiceprint, calls):
    alone = [verifier.score(voiceprint, verifier.measure([answer])) for answer in calls["noisy"]]
    assert_allclose(verifier.digit_scores(voiceprint, calls["noisy"]), alone, atol=1e-4)


def test_a_voiceprint_is_the_mean_over_ten_lines_of_which_two_have_gsm(verifier, reference, calls):
    takes = [(answer.samples, answer.states) for answer in calls["clean"][:3]]
    copies, states = plain.enrolment_copies(takes)
    counts, sums = zip(*(reference.statistics(*speech_features(copy, states)) for copy in copies), strict=True)
    enrolled = verifier.model.system.enrol(takes)
    assert_allclose(enrolled["counts"], np.mean(counts, axis=0), **FLOAT16)
    assert_allclose(enrolled["sums"], np.mean(sums, axis=0), **FLOAT16)


def test_adaptation_adds_an_attempt_up_to_half_the_enrolments_weight(verifier, reference, voiceprint, calls):
    evidence, attempt = verifier.measure(calls["noisy"]), attempt_of(reference, calls["noisy"])
    enrolled_counts, enrolled_sums = statistics_of(voiceprint)
    counts, sums = np.zeros(plain.G), np.zeros((plain.G, plain.D))
    for _ in range(3):
        voiceprint = verifier.adapt_to(voiceprint, evidence)
        counts, sums = counts + attempt.counts, sums + attempt.sums
        excess = np.maximum(counts / (0.5 * (enrolled_counts + plain.RELEVANCE)), 1)
        counts, sums = counts / excess, sums / excess[:, None]
    assert excess.max() > 1
    assert_allclose(voiceprint.arrays["adapted_sums"], sums, rtol=3e-3, atol=1e-3)
    raw = verifier.model.system.scores([voiceprint.arrays], [evidence.arrays])[0, 0]
    assert raw == pytest.approx(reference.score(enrolled_counts + counts, enrolled_sums + sums, attempt), abs=5e-5)


def test_a_local_cohort_supplies_half_of_the_normaliser(verifier, reference, voiceprint, calls):
    other = speakers_in(SYNTHETIC_WORDS)[1]
    words = [verifier.hear(take.samples, take.digits) for take in other.test]
    voices = [verifier.voiceprint_from(verifier.measure(words[first::3])) for first in range(3)]
    voices += [verifier.voiceprint_from(verifier.measure(words[first::10])) for first in range(3)]
    evidence, attempt = verifier.measure(calls["noisy"]), attempt_of(reference, calls["noisy"])
    nearest = sorted(attempt.similarity(plain.offsets(*statistics_of(each))) for each in voices)[-2:]
    expected = (
        reference.score(*statistics_of(voiceprint), attempt) - (np.mean(nearest) - reference.normaliser(attempt)) / 2
    )
    system = localised(verifier, LocalCohort([voiceprint, *voices]), 0).model.system  # it must leave out the holder
    assert system.scores([voiceprint.arrays], [evidence.arrays])[0, 0] == pytest.approx(expected, abs=1e-3)


def test_the_stored_arrays_keep_their_names_and_types(verifier, voiceprint, calls):
    def layout(derived):
        return {name: (array.dtype.name, array.shape) for name, array in derived.arrays.items()}

    counts, sums = ("float16", (160,)), ("float16", (160, 42))
    assert layout(voiceprint) == {"counts": counts, "sums": sums, "adapted_counts": counts, "adapted_sums": sums}
    assert layout(verifier.measure(calls["clean"])) == {
        "counts": ("float32", (160,)),
        "sums": sums,
        "damped_counts": ("float32", (160,)),
        "weights": ("float32", (160, 2)),
        "handicap": ("float32", ()),
        "digits": ("int64", ()),
    }
