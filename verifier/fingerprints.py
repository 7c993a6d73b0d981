"""Tells a recording that has been heard before from the same word said again.

Each utterance leaves a speckle in a fine spectrogram, which its speaker cannot repeat, and which mostly survives a
room, noise and a codec. A fingerprint keeps 3,200 signs of that speckle: whether a cell is above its neighbours in
time and frequency. It holds no level, no phase and no spectral envelope, so no speech can be made from it.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from verifier.answer import Answer
from verifier.audio import Samples, excerpt
from verifier.features import Frames

Fingerprints = bytes  # for each word, its digit in ASCII and its signs
_Bits = NDArray[np.uint64]

_WINDOW, _HOP = 1024, 80
_TAPER = np.hanning(_WINDOW).astype(np.float32)
_BINS = slice(32, 352)  # 250 to 2750 Hz
_ROWS, _ROW_STEP = 10, 4  # a fingerprint takes every fourth frame of a word's loudest 0.4 s
_SPAN = (_ROWS - 1) * _ROW_STEP + 1
_NEIGHBOUR_BINS, _NEIGHBOUR_FRAMES = 3, 17
FINGERPRINT_BYTES = 1 + _ROWS * (_BINS.stop - _BINS.start) // 8
_WEIGHT_BITS = 3
_WORDS_JUDGED = 4
# In standard deviations of chance. The best match of a fresh word, over all shifts and fingerprints, is about 4.
REUSED = 6.0
# Pieces of free speech are many, and all count as one word, so chance matches between them are this much better.
_FREE_SPEECH_MARGIN = 2.5


class Speckle:
    """One word's fine spectrogram, less everything that is smooth."""

    def __init__(self, digit: str, samples: Samples) -> None:
        self.digit = digit
        margin = np.zeros(_WINDOW // 2 + max(8 * _HOP, (_SPAN * _HOP - len(samples)) // 2), np.float32)
        windows = sliding_window_view(np.concatenate([margin, samples, margin], dtype=np.float32), _WINDOW)[::_HOP]
        self._power = np.square(np.abs(fft.rfft(windows * _TAPER)[:, _BINS]))
        self._power += self._power.mean() * np.float32(1e-4) + np.float32(1e-12)
        levels = np.log(self._power)
        ripple = levels - _local_mean(levels, 1, _NEIGHBOUR_BINS)
        self._cells: Frames = ripple - _local_mean(ripple, _NEIGHBOUR_FRAMES, 1)

    def fingerprint(self) -> Fingerprints:
        power = self._power.sum(axis=1)
        start = np.convolve(np.log(power + power.mean() / 100), np.ones(_SPAN), "valid").argmax()
        return self.digit.encode("ascii") + np.packbits(self._cells[start : start + _SPAN : _ROW_STEP] > 0).tobytes()

    def likeness(self, known: Fingerprints) -> float:
        """To the nearest fingerprint of this digit, at the best shift."""
        words = np.frombuffer(known, np.uint8).reshape(-1, FINGERPRINT_BYTES)
        signs = words[words[:, 0] == ord(self.digit), 1:].view(np.uint64)
        if not len(signs):
            return 0
        planes, squares = _planes(self._cells, _local_mean(self._power, 2 * _ROW_STEP, _NEIGHBOUR_BINS))
        agreement, sizes = _best_agreement(np.packbits(planes, axis=2).view(np.uint64), squares, signs.T.copy())
        return float((agreement / np.maximum(sizes, 0.8 * sizes.max() + 1e-9)).max())


def speckles(answers: Iterable[Answer]) -> list[Speckle]:
    return [Speckle(w.digit, excerpt(answer.samples, w.start, w.end)) for answer in answers for w in answer.words]


def fingerprints(words: Iterable[Speckle]) -> Fingerprints:
    return b"".join(word.fingerprint() for word in words)


def reuse_score(words: Sequence[Speckle], known: Fingerprints) -> float:
    """At least REUSED if the words, or several of them, have been heard before."""
    likenesses = (word.likeness(known) - (0 if word.digit.isdecimal() else _FREE_SPEECH_MARGIN) for word in words)
    return sum(sorted(likenesses)[-_WORDS_JUDGED:]) / _WORDS_JUDGED


@cache
def warm_up() -> None:
    """Loads the compiled code now, so that the first caller does not wait for it."""
    word = Speckle("0", np.zeros(_WINDOW, np.float32))
    word.likeness(word.fingerprint())


@numba.njit(cache=True, nogil=True, fastmath=True)
def _local_mean(values: Frames, frames: int, bins: int) -> Frames:
    """As `scipy.ndimage.uniform_filter`, which takes several times as long."""
    length, width = values.shape
    means, sums = np.zeros_like(values), np.empty(width + bins - 1, np.float32)
    inner, share = sums[bins // 2 : bins // 2 + width], np.float32(1 / (frames * bins))
    for t in range(length):
        inner[:] = 0
        for near in range(t - frames // 2, t - frames // 2 + frames):
            row = values[min(max(near, -near - 1), 2 * length - near - 1)]
            for b in range(width):
                inner[b] += row[b]
        for b in range(bins // 2):
            sums[bins // 2 - b - 1], sums[bins // 2 + width + b] = inner[b], inner[width - b - 1]
        for offset in range(bins):
            mean, moved = means[t], sums[offset : offset + width]
            for b in range(width):
                mean[b] += moved[b] * share
    return means


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _planes(cells: Frames, power: Frames) -> tuple[NDArray[np.uint8], Frames]:
    """Each bit of the cells' weights and then their signs, (frames, planes, bins), and each frame's squared weights.

    Noise rules the quiet cells, so they weigh less.
    """
    length, width = cells.shape
    usual = np.zeros(width, np.float32)
    for t in range(length):
        for b in range(width):
            usual[b] += power[t, b] / np.float32(length)
    usual = np.sqrt(usual) * np.float32(np.sqrt(usual.mean()))
    planes, squares = np.empty((length, _WEIGHT_BITS + 1, width), np.uint8), np.empty(length, np.float32)
    weights, one, most = np.empty(width, np.int32), np.float32(1), np.float32(2**_WEIGHT_BITS - 1)
    for t in range(length):
        total = 0
        for b in range(width):
            loudness = np.sqrt(np.sqrt(min(power[t, b] / usual[b], one)))
            weights[b] = min(abs(cells[t, b]), one) * loudness * most + one / np.float32(2)
            total += weights[b] * weights[b]
        squares[t] = total
        for bit in range(_WEIGHT_BITS):
            for b in range(width):
                planes[t, bit, b] = weights[b] >> bit & 1
        for b in range(width):
            planes[t, _WEIGHT_BITS, b] = cells[t, b] > 0
    return planes, squares


def _population_count(_: object, word: Any) -> Any:
    return numba.int64(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


_count_ones: Any = intrinsic(_population_count)


@numba.njit(cache=True, nogil=True)
def _best_agreement(planes: _Bits, squares: Frames, known: _Bits) -> tuple[Frames, Frames]:
    """At each shift: the weight that agrees with the nearest of `known` less the rest, and its deviation by chance."""
    length, _, blocks = planes.shape
    agreement, sizes = np.zeros(length, np.float32), np.zeros(length, np.float32)
    against = np.empty(known.shape[1], np.int64)
    for middle in range(length):
        against[:], total = 0, 0
        for row in range(_ROWS):
            t = middle - _SPAN // 2 + row * _ROW_STEP
            if t < 0 or t >= length:
                continue
            sizes[middle] += squares[t]
            for block in range(blocks):
                ones, twos, fours, signs = planes[t, :, block]
                total += _count_ones(ones) + 2 * _count_ones(twos) + 4 * _count_ones(fours)
                others = known[row * blocks + block]
                for each in range(len(others)):
                    wrong = others[each] ^ signs
                    against[each] += (
                        _count_ones(wrong & ones) + 2 * _count_ones(wrong & twos) + 4 * _count_ones(wrong & fours)
                    )
        agreement[middle] = total - 2 * against.min()
    return agreement, np.sqrt(sizes)
