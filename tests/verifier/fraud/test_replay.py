from collections import defaultdict

import numpy as np
import pytest
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from sim.callers.speakers import SYNTHETIC_WORDS
from tests.whole_calls import speakers_in
from verifier.formats.tables import read_table
from verifier.fraud.replay import REUSED, WordSpectrogram, fingerprints, reuse_score, word_spectrograms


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


# A digit, and a piece of free speech: window, hop, bins, rows, row step, neighbouring frames and other speeds.
GRIDS = {
    "1": (4096, 320, np.arange(128, 768), 5, 3, 13, (0.9975, 1.0025)),
    "?": (1024, 80, np.arange(32, 352), 10, 4, 17, ()),
}


def plain_analysis(digit, samples):
    """The power, the fine structure, and the cells whose signs are kept."""
    window, hop, bins, rows, step, neighbours, _ = GRIDS[digit]
    span = (rows - 1) * step + 1
    padded = np.pad(samples, window // 2 + max(640, (span * hop - len(samples)) // 2))
    power = np.abs(np.fft.rfft(sliding_window_view(padded, window)[::hop] * np.hanning(window))[:, bins]) ** 2
    power += 1e-4 * power.mean()
    ripple = np.log(power) - ndimage.uniform_filter(np.log(power), (1, 3))
    cells = ripple - ndimage.uniform_filter(ripple, (neighbours, 1))
    start = np.convolve(np.log(power.sum(axis=1) + power.sum(axis=1).mean() / 100), np.ones(span), "valid").argmax()
    return power, cells, cells[start : start + span : step]


def plain_likeness(digit, samples, known):
    _, hop, bins, rows, step, _, speeds = GRIDS[digit]
    power, cells, _ = plain_analysis(digit, samples)
    power = ndimage.uniform_filter(power, (640 // hop, 3))
    loudness = np.minimum(power / np.sqrt(power.mean(axis=0) * power.mean()), 1)
    span = (rows - 1) * step + 1
    weights = np.pad(np.rint(7 * cells.clip(-1, 1) * loudness), ((span // 2, span // 2), (0, 0)))
    shifts = np.array([weights[t : t + span : step] for t in range(len(cells))])
    sizes = np.linalg.norm(shifts, axis=(1, 2))

    def at(speed):
        moved = (np.rint(bins * speed).astype(int) - bins[0]).clip(0, len(bins) - 1)
        agreement = np.einsum("srb,krb->ks", shifts[..., moved], np.where(known, 1, -1))
        return (agreement / np.maximum(sizes, 0.8 * sizes.max())).max()

    return max([at(1), *(at(speed) - 0.7 for speed in speeds)])


@pytest.mark.parametrize("digit", GRIDS)
def test_fingerprints_and_their_likeness_agree_with_plain_numpy(takes, digit):
    recordings = [take.samples for take in takes[:3]] + [takes[3].samples[800:1500]]
    known = [WordSpectrogram(digit, samples).fingerprint() for samples in recordings]
    kept = np.array([plain_analysis(digit, samples)[2] for samples in recordings])
    signs = np.unpackbits(np.frombuffer(b"".join(each[1:] for each in known), np.uint8)).reshape(kept.shape)
    assert (signs == (kept > 0))[abs(kept) > 1e-3].all()
    for samples in (takes[4].samples, recordings[0][333:], soxr.resample(recordings[1], 8020, 8000)):
        likeness = WordSpectrogram(digit, samples).likeness(b"".join(known))
        assert likeness == pytest.approx(plain_likeness(digit, samples, signs), abs=0.02)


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
