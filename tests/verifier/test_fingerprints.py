from collections import defaultdict

import numpy as np
import pytest

from sim.speakers import SYNTHETIC_WORDS
from tests.whole_calls import speakers_in
from verifier.fingerprints import REUSED, Speckle, fingerprints, reuse_score, speckles
from verifier.tables import read_table


def words(takes, change=lambda samples: samples):
    return [Speckle(take.digits, change(take.samples)) for take in takes]


@pytest.fixture(scope="module")
def takes():
    return speakers_in(SYNTHETIC_WORDS)[0].enrol[::5]


def test_a_shift_and_a_gain_hide_nothing(takes):
    known = fingerprints(words(takes))
    assert reuse_score(words(takes[:6], lambda samples: samples[333:] / 10), known) > 3 * REUSED
    assert reuse_score(words(takes[:6]), b"") == 0


def test_a_fingerprint_keeps_nothing_of_the_spectral_envelope(takes):
    """A filter that would make another vowel of the word leaves most signs as they were."""
    samples = takes[1].samples[800:2400]
    prints = [Speckle("1", each).fingerprint() for each in (samples, np.diff(samples, prepend=samples[:1]))]
    plain, tilted = (np.unpackbits(np.frombuffer(each[1:], np.uint8)).reshape(10, -1) for each in prints)
    assert len(prints[0]) == 401
    assert (plain == tilted).mean() > 0.8
    assert all(abs(band.mean() - 0.5) < 0.1 for band in np.split(plain, 8, axis=1))


@pytest.mark.parametrize("length", [0, 1, 960, 40_000])
def test_silence_matches_nothing(takes, length):
    silent = Speckle("0", np.zeros(length, np.float32))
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
        heard, earlier = speckles([verifier.hear(row.samples(), row.digits())]), known[row.text("account")]
        scores.append(reuse_score(heard, bytes(earlier)) if row.get("label") else 0)
        earlier += fingerprints(heard)
    assert np.count_nonzero(scores) == 197
    assert sum(score >= REUSED for score in scores) <= 1
