import numpy as np
import pytest

from sim.speakers import SYNTHETIC_WORDS
from tests.whole_calls import speakers_in
from verifier.fingerprints import REUSED, Speckle, pack_fingerprints, reuse_score, unpack_fingerprints


def words(takes, change=lambda samples: samples):
    return [Speckle(take.digits, change(take.samples)) for take in takes]


@pytest.fixture(scope="module")
def takes():
    return speakers_in(SYNTHETIC_WORDS)[0].enrol[::5]


def test_a_shift_and_a_gain_hide_nothing(takes):
    known = unpack_fingerprints(pack_fingerprints(word.fingerprint() for word in words(takes)))
    assert reuse_score(words(takes[:6], lambda samples: samples[333:] / 10), known) > 3 * REUSED
    assert reuse_score(words(takes[:6]), []) == 0


def test_a_fingerprint_keeps_nothing_of_the_spectral_envelope(takes):
    """A filter that would make another vowel of the word leaves most signs as they were."""
    samples = takes[1].samples[800:2400]
    prints = [Speckle("1", each).fingerprint() for each in (samples, np.diff(samples, prepend=samples[:1]))]
    plain, tilted = (np.unpackbits(np.frombuffer(each.signs, np.uint8)).reshape(10, -1) for each in prints)
    assert len(prints[0].signs) == 400
    assert (plain == tilted).mean() > 0.8
    assert all(abs(band.mean() - 0.5) < 0.1 for band in np.split(plain, 8, axis=1))


@pytest.mark.parametrize("length", [0, 1, 960, 40_000])
def test_silence_matches_nothing(takes, length):
    silent = Speckle("0", np.zeros(length, np.float32))
    assert len(silent.fingerprint().signs) == 400
    assert silent.likeness([words(takes)[0].fingerprint()]) < REUSED
