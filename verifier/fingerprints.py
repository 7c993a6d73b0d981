"""Tells a recording that has been heard before from the same word said again.

Each utterance leaves a speckle in a fine spectrogram, which its speaker cannot repeat, and which mostly survives a
room, noise and a codec. A fingerprint keeps 3,200 signs of that speckle: whether a cell is above its neighbours in
time and frequency. It holds no level, no phase and no spectral envelope, so no speech can be made from it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from verifier.answer import Answer
from verifier.audio import Samples, excerpt
from verifier.features import Frames

_WINDOW, _HOP = 1024, 80
_TAPER = np.hanning(_WINDOW).astype(np.float32)
_BINS = slice(32, 352)  # 250 to 2750 Hz
_ROWS, _ROW_STEP = 10, 4  # a fingerprint takes every fourth frame of a word's loudest 0.4 s
_SPAN = (_ROWS - 1) * _ROW_STEP + 1
_NEIGHBOUR_BINS, _NEIGHBOUR_FRAMES = 3, 17
_FINGERPRINT_BYTES = _ROWS * (_BINS.stop - _BINS.start) // 8
_WORDS_JUDGED = 4
# In standard deviations of chance. The best match of a fresh word, over all shifts and fingerprints, is about 4.
REUSED = 6.0
# Pieces of free speech are many, and all count as one word, so chance matches between them are this much better.
_FREE_SPEECH_MARGIN = 2.5


@dataclass(frozen=True)
class Fingerprint:
    digit: str
    signs: bytes = field(repr=False)


class Speckle:
    """One word's fine spectrogram, less everything that is smooth."""

    def __init__(self, digit: str, samples: Samples) -> None:
        self.digit = digit
        margin = _WINDOW // 2 + max(8 * _HOP, (_SPAN * _HOP - len(samples)) // 2)
        spectra = fft.rfft(sliding_window_view(np.pad(samples, margin), _WINDOW)[::_HOP] * _TAPER)[:, _BINS]
        self._power = np.square(np.abs(spectra))
        self._power += self._power.mean() * np.float32(1e-4) + np.float32(1e-12)
        levels = np.log(self._power)
        ripple = levels - ndimage.uniform_filter1d(levels, _NEIGHBOUR_BINS, axis=1)
        self._cells: Frames = ripple - ndimage.uniform_filter1d(ripple, _NEIGHBOUR_FRAMES, axis=0)

    def fingerprint(self) -> Fingerprint:
        power = self._power.sum(axis=1)
        start = np.convolve(np.log(power + power.mean() / 100), np.ones(_SPAN), "valid").argmax()
        return Fingerprint(self.digit, np.packbits(self._cells[start : start + _SPAN : _ROW_STEP] > 0).tobytes())

    def likeness(self, known: Iterable[Fingerprint]) -> float:
        """To the nearest fingerprint of this digit, at the best shift."""
        signs = b"".join(each.signs for each in known if each.digit == self.digit)
        if not signs:
            return 0
        patterns = np.unpackbits(np.frombuffer(signs, np.uint8)).reshape(-1, 8 * _FINGERPRINT_BYTES)
        # Noise rules the quiet cells, so they count for less.
        local = ndimage.uniform_filter(self._power, (2 * _ROW_STEP, _NEIGHBOUR_BINS)).clip(1e-12)
        weights = np.minimum(local / (np.sqrt(local.mean(axis=0)) * np.sqrt(local.mean())), 1) ** np.float32(0.25)
        cells = np.pad(self._cells.clip(-1, 1) * weights, ((_SPAN // 2, _SPAN // 2), (0, 0)))
        shifts = sliding_window_view(cells, _SPAN, axis=0)[..., ::_ROW_STEP].transpose(0, 2, 1)
        shifts = shifts.reshape(len(shifts), -1)
        sizes = np.sqrt(np.einsum("sc,sc->s", shifts, shifts))
        agreement = shifts @ (2 * patterns.astype(np.float32) - 1).T
        return float((agreement.max(axis=1) / np.maximum(sizes, 0.8 * sizes.max() + 1e-9)).max())


def speckles(answers: Iterable[Answer]) -> list[Speckle]:
    return [Speckle(w.digit, excerpt(answer.samples, w.start, w.end)) for answer in answers for w in answer.words]


def reuse_score(words: Sequence[Speckle], known: Sequence[Fingerprint]) -> float:
    """At least REUSED if the words, or several of them, have been heard before."""
    likenesses = (word.likeness(known) - (0 if word.digit.isdecimal() else _FREE_SPEECH_MARGIN) for word in words)
    return sum(sorted(likenesses)[-_WORDS_JUDGED:]) / _WORDS_JUDGED


def pack_fingerprints(fingerprints: Iterable[Fingerprint]) -> bytes:
    return b"".join(each.digit.encode("ascii") + each.signs for each in fingerprints)


def unpack_fingerprints(data: bytes) -> list[Fingerprint]:
    size = 1 + _FINGERPRINT_BYTES
    return [Fingerprint(chr(data[at]), data[at + 1 : at + size]) for at in range(0, len(data), size)]
