import numpy as np
import pytest
from scipy import linalg

from benchmarks.papers.thesis import VARIANTS
from verifier.audio.features import linear_prediction
from verifier.errors import InputError
from verifier.model import SHIPPED_MODEL, read_model
from verifier.systems.hasas.scoring import Scorer, digit_weights
from verifier.systems.hasas.settings import HasasSettings
from verifier.systems.hasas.streams import HASAS_FRAMING, Speech, word_features
from verifier.systems.hasas.system import Hasas
from verifier.systems.hasas.words import SILENCE, WordModels
from verifier.types import Voiceprint


@pytest.fixture(scope="module")
def shipped():
    return read_model(SHIPPED_MODEL, "hasas").system


@pytest.fixture(scope="module")
def pooled(shipped):
    return WordModels(shipped.arrays["impostor_weights"][:, :2].copy(), shipped.arrays["impostor_moments"])


def measured(system, take):
    return system.measure([system.observe(*take)])


def test_lpc_agrees_with_a_toeplitz_solver(voices):
    samples = voices["m"][1][0]
    power = HASAS_FRAMING.power(samples)
    frame = power.sum(axis=1).argmax()
    emphasised = np.append(0, samples[1:] - 0.97 * samples[:-1].astype(float))
    window = emphasised[frame * 120 - 20 :][:160] * np.hamming(160)
    lags = np.correlate(window, window, "full")[159:175]
    np.testing.assert_allclose(
        linear_prediction(power, 15)[frame], linalg.solve_toeplitz(lags[:-1], lags[1:]), atol=2e-3
    )


def test_words_are_cut_where_the_front_end_says():
    nine, oh, too_short = np.repeat(72 + np.arange(8), 3), np.repeat(80 + np.arange(8), 3), np.arange(6)
    states = np.concatenate([[-1] * 30, nine, nine, [-1] * 30, oh, too_short]).astype(np.int32)
    found = word_features(np.zeros(80 * len(states), np.float32), states)
    assert found["digits"].tolist() == [9, 9]
    assert found["lengths"].tolist() == [4 + 16, 16 + 4]
    assert found["features"].shape == (40, 4, 12)


@pytest.mark.parametrize(("from_flat", "prior"), [(True, 1e-9), (False, 1e-9), (False, 5)])
def test_reestimation_never_lowers_the_likelihood(shipped, pooled, voices, from_flat, prior):
    speech = Speech.read(measured(shipped, voices["f"][0]), "word_")
    seed = models = WordModels.flat(pooled.weights[SILENCE]) if from_flat else pooled
    likelihoods = []
    for _ in range(10):
        counts = models.counts(speech)
        likelihoods.append(counts.likelihood)
        models = models.reestimated(counts, seed, prior, prior)
    assert np.diff(likelihoods).min() > -1e-3
    assert likelihoods[-1] > likelihoods[0] + 100
    np.testing.assert_allclose(models.weights.sum(axis=2), 1, atol=1e-5)
    # The streams share one segmentation, so each state gets the same frames in both.
    np.testing.assert_allclose(*counts.codewords.sum(axis=2).T, rtol=1e-4)


def test_scores_follow_the_thesiss_equations(shipped, pooled, voices):
    enrolment, call = (Speech.read(measured(shipped, take), "word_") for take in voices["m"])
    client = pooled.trained(enrolment, 2, 2, 2)

    def score(weights=(1,) * 12, **choices):
        scorer = Scorer(HasasSettings(**choices), pooled, pooled)
        return scorer.compare(call, client, [pooled]).scores(np.array([weights], float))[0]

    def logs(models, segmenter):
        rows = segmenter.segment(call).rows
        return np.log((call.likelihoods * models.weights[rows]).sum(axis=2))[rows != SILENCE]

    def fused(values):
        return pytest.approx(values.mean(axis=0) @ [0.3, 0.7], abs=1e-4)

    own, other = logs(client, client), logs(pooled, client)
    assert score(score="client") == fused(own)
    assert score() == fused(own - other)
    assert score(segmentation="impostor") == fused(logs(client, pooled) - logs(pooled, pooled))
    assert score(score="cim") == fused(own - logs(pooled, pooled).mean(axis=0))
    assert score(weights=[2] + [0] * 11) == fused((own - other)[: client.segment(call).stays[0].sum()])
    floor, is_poor = -4, np.maximum(own, other) < -3
    robust = np.ma.masked_array(np.maximum(own, floor) - np.maximum(other, floor), is_poor)
    assert is_poor.any()
    assert score(frames="robust") == pytest.approx(robust.mean(axis=0).data @ [0.3, 0.7], abs=1e-4)
    stays = client.segment(call).stays
    durations = [client.durations[6 * digit + i, stays[w, i]] for w, digit in enumerate(call.digits) for i in range(6)]
    assert score(duration_weight=0.25) == pytest.approx(0.75 * score() + 0.25 * np.mean(durations))


def test_digit_weights_give_table_4_2():
    assert digit_weights(np.array([9.9, 11.9, 14.1, 21.6]), 0.5).round(2).tolist() == [1, 0.91, 0.82, 0.5]


@pytest.mark.parametrize("voices", ["synthetic"], indirect=True)
@pytest.mark.parametrize("name", VARIANTS)
def test_every_variant_prefers_the_holder(shipped, voices, name):
    system = Hasas(shipped.arrays, VARIANTS[name].settings)
    call = measured(system, voices["m"][1])
    holder, other = (system.score(system.enrol([voices[who][0]]), call) for who in ("m", "f"))
    assert holder > other


def test_a_jackknifed_threshold_lies_between_the_holder_and_others(shipped, voices):
    system = Hasas(shipped.arrays, HasasSettings(own_threshold=1))
    voiceprint = system.enrol([voices["f"][0]])
    assert voiceprint["threshold"] != 0
    accepted = [name for name, (_, call) in voices.items() if system.score(voiceprint, measured(system, call)) > 0]
    assert accepted == ["f"]


def test_a_voiceprint_fits_in_10_kb_even_after_adaptation(shipped, voices):
    voiceprint = shipped.adapt(shipped.enrol([voices["f"][0]]), measured(shipped, voices["f"][1]))
    assert voiceprint["weights"].dtype == np.uint8
    assert len(Voiceprint("hasas-0123456789abcdef", voiceprint).to_bytes()) <= 10_000


@pytest.mark.parametrize(
    "choices",
    [{"score": "best"}, {"streams": {"pitch": 1}}, {"own_threshold": 2}, {"score": "cim", "frames": "robust"}],
)
def test_bad_settings_are_refused(choices):
    with pytest.raises(InputError):
        HasasSettings(**choices)
