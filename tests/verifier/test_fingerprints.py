from collections import defaultdict

import numpy as np
import pytest
import soxr
from scipy import ndimage

from sim.speakers import SYNTHETIC_WORDS
from tests.whole_calls import speakers_in
from verifier.fingerprints import (
    REUSED,
    WordSpectrogram,
    best_agreement,
    fingerprints,
    local_mean,
    reuse_score,
    weight_planes,
    word_spectrograms,
)
from verifier.tables import read_table


def words(takes, change=lambda samples: samples):
    return [WordSpectrogram(take.digits, change(take.samples)) for take in takes]


@pytest.fixture(scope="module")
def takes():
    return speakers_in(SYNTHETIC_WORDS)[0].enrol[::5]


def test_a_shift_and_a_gain_hide_nothing(takes):
    known = fingerprints(words(takes))
    assert reuse_score(words(takes[:6], lambda samples: samples[333:] / 10), known) > 3 * REUSED
    assert reuse_score(words(takes[:6]), b"") == 0


def test_a_copy_that_runs_a_little_fast_is_still_known(takes):
    faster = words(takes[:6], lambda samples: soxr.resample(samples, 8020, 8000))
    assert reuse_score(faster, fingerprints(words(takes))) > 2 * REUSED


@pytest.mark.parametrize("size", [(1, 3), (13, 1), (2, 3), (8, 3)])
def test_local_means_are_scipy_s(size):
    values = np.random.default_rng(0).normal(size=(13, 64)).astype(np.float32)
    np.testing.assert_allclose(local_mean(values, *size), ndimage.uniform_filter(values, size), atol=1e-5)


def test_counting_bits_gives_the_weighted_correlation():
    rng = np.random.default_rng(0)
    weights, signs = rng.integers(-7, 8, (9, 64)), rng.choice([-1, 1], (4, 3, 64))
    planes, squares = weight_planes((weights / 7).astype(np.float32), np.ones((9, 64), np.float32))
    known = np.packbits(signs > 0, axis=2).view(np.uint64)[..., 0].T.copy()
    agreement, sizes = best_agreement(np.packbits(planes, axis=2).view(np.uint64), squares, known, 2)
    shifts = [np.pad(weights, ((2, 2), (0, 0)))[middle : middle + 5 : 2] for middle in range(9)]
    assert agreement.tolist() == [(signs * shift).sum(axis=(1, 2)).max() for shift in shifts]
    np.testing.assert_allclose(sizes, [np.linalg.norm(shift) for shift in shifts], rtol=1e-5)


def test_a_fingerprint_keeps_nothing_of_the_spectral_envelope(takes):
    """A filter that would make another vowel of the word leaves most signs as they were."""
    samples = takes[1].samples[800:2400]
    prints = [WordSpectrogram("1", each).fingerprint() for each in (samples, np.diff(samples, prepend=samples[:1]))]
    plain, tilted = (np.unpackbits(np.frombuffer(each[1:], np.uint8)).reshape(5, -1) for each in prints)
    assert len(prints[0]) == 401
    assert (plain == tilted).mean() > 0.8
    assert all(abs(band.mean() - 0.5) < 0.1 for band in np.split(plain, 8, axis=1))


@pytest.mark.parametrize("length", [0, 1, 960, 40_000])
def test_silence_matches_nothing(takes, length):
    silent = WordSpectrogram("0", np.zeros(length, np.float32))
    assert len(silent.fingerprint()) == 401
    assert silent.likeness(words(takes)[0].fingerprint()) < REUSED


def test_fresh_attempts_are_not_taken_for_the_enrolment_or_for_earlier_ones(corpus, verifier):
    fresh = [
        row
        for row in read_table(corpus / "dev" / "trials.csv", ["path"])
        if (row.text("label"), row.text("condition")) == ("target", "same-line")
    ]
    known, scores = defaultdict(bytearray), []
    for row in [*read_table(corpus / "dev" / "enrol.csv", ["path"]), *fresh]:
        heard, earlier = word_spectrograms([verifier.hear(row.samples(), row.digits())]), known[row.text("account")]
        scores.append(reuse_score(heard, bytes(earlier)) if row.get("label") else 0)
        earlier += fingerprints(heard)
    assert np.count_nonzero(scores) == 197
    assert sum(score >= REUSED for score in scores) <= 1
