import numpy as np
import pytest
from scipy import signal

from verifier.audio.features import FRAMING, POWER_FLOOR, deltas, linear_prediction, lpc_cepstra, short_time_spectra
from verifier.systems.dop.features import FIRST_DELTA, WIDTH, speech_features


def vowel(hertz, seconds=0.5):
    pulses = np.diff(np.floor(np.arange(round(8000 * seconds) + 1) * hertz / 8000))
    sound = signal.lfilter([1], np.poly([0.95 * np.exp(s * 1j * w) for w in (0.4, 1.2) for s in (1, -1)]).real, pulses)
    return (0.1 * sound / sound.std()).astype(np.float32)


def test_short_time_spectra_take_silence_for_what_lies_outside():
    samples, taper, starts = vowel(120, 0.02), np.hanning(200).astype(np.float32), range(-300, 300, 7)
    frames = [np.pad(samples, 500)[500 + start :][:200] * taper for start in starts]
    np.testing.assert_allclose(short_time_spectra(samples, starts, taper), np.fft.rfft(frames), atol=1e-4)


def test_each_power_spectrum_is_of_the_emphasised_samples_around_its_hop():
    samples = vowel(120, 0.105)
    padded = np.pad(samples[1:] - 0.97 * samples[:-1], (61, 200))
    frames = [padded[80 * t :][:200] * np.hamming(200) for t in range(10)]
    expected = np.abs(np.fft.rfft(frames, 256)) ** 2 + POWER_FLOOR
    np.testing.assert_allclose(FRAMING.power(samples), expected, rtol=1e-3, atol=1e-7)


def test_lpc_cepstra_are_those_of_the_all_pole_filter():
    power = FRAMING.power(vowel(120))[10:20]
    response = np.fft.rfft(np.hstack([np.ones((10, 1)), -linear_prediction(power, 10)]), 8192)
    expected = np.fft.irfft(-2 * np.log(np.abs(response)))[:, 1:17]
    np.testing.assert_allclose(lpc_cepstra(power, 10, 16), expected, atol=1e-4)


def test_deltas_are_slopes():
    ramps = np.outer(np.arange(9), [1, -3]).astype(np.float32)
    np.testing.assert_allclose(deltas(ramps)[2:-2], [[1, -3]] * 5)


@pytest.mark.parametrize("hertz", [100, 160, 250])
def test_pitch_is_found_without_its_lowest_harmonics(hertz):
    samples = signal.sosfilt(signal.butter(4, 300, "high", fs=8000, output="sos"), vowel(hertz)).astype(np.float32)
    frames, _ = speech_features(samples, np.zeros(50, np.int32))
    assert np.exp(np.median(frames[:, FIRST_DELTA - 2])) == pytest.approx(hertz, rel=0.03)


def test_a_frames_features_depend_neither_on_the_level_nor_on_which_frames_are_wanted():
    samples, states = vowel(130), np.zeros(50, np.int32)
    whole, _ = speech_features(samples, states)
    states[:7] = states[20:23] = states[31:] = -1
    np.testing.assert_allclose(speech_features(4 * samples, states)[0], whole[states >= 0], atol=2e-3)


def test_silence_gives_finite_features_and_no_words_give_none():
    silence = np.zeros(800, np.float32)
    assert np.isfinite(speech_features(silence, np.zeros(10, np.int32))[0]).all()
    assert speech_features(silence, np.full(10, -1, np.int32))[0].shape == (0, WIDTH)
