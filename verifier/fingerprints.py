"""Tells a recording that has been heard before from the same word said again.

Each utterance leaves a speckle in a fine spectrogram, which its speaker cannot repeat, and which mostly survives a
room, noise and a codec. A fingerprint keeps 3,200 signs of that speckle: whether a cell is above its neighbours in
time and frequency. It holds no level, no phase and no spectral envelope, so no speech can be made from it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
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

Fingerprints = bytes  # for each word, its digit in ASCII plus its grid's mark, and its signs

_Bits = NDArray[np.uint64]

_WEIGHT_BITS = 3
_FINGERPRINT_BYTES = 401
_NEIGHBOUR_BINS = 3
_MARGIN = 640  # samples
_WORDS_JUDGED = 4
# In standard deviations of chance. The best match of a fresh word, over all shifts and fingerprints, is about 4.
REUSED = 6.0
# Pieces of free speech are many, and all count as one word, so chance matches between them are this much better.
_FREE_SPEECH_MARGIN = 2.5
_COST_OF_STRETCH = 0.7  # so that trying other speeds adds few chance matches


@dataclass(frozen=True)
class _Grid:
    """Where a fingerprint's signs lie: on `rows` frames, `row_step` apart, over the loudest part of a word."""

    mark: int
    window: int
    hop: int
    bins: range
    rows: int
    row_step: int
    neighbour_frames: int
    speeds: tuple[float, ...] = ()  # other than 1, at which a copy may have been played

    @property
    def span(self) -> int:
        return (self.rows - 1) * self.row_step + 1

    @cached_property
    def taper(self) -> Samples:
        return np.hanning(self.window).astype(np.float32)

    @cached_property
    def stretches(self) -> list[NDArray[np.intp]]:
        return [np.rint(np.array(self.bins) * speed).astype(np.intp) - self.bins.start for speed in self.speeds]


# 250 to 1500 Hz. A room's echoes die within half a second, so under a window that long they are a fixed filter.
_LONG = _Grid(0x80, 4096, 320, range(128, 768), rows=5, row_step=3, neighbour_frames=13, speeds=(0.9975, 1.0025))
# 250 to 2750 Hz. For free speech, whose pieces a copy has cut at other places. Release 0.1.0 used it for digits too.
_SHORT = _Grid(0, 1024, 80, range(32, 352), rows=10, row_step=4, neighbour_frames=17)


class _Spectrogram:
    def __init__(self, grid: _Grid, samples: Samples) -> None:
        self._grid = grid
        margin = np.zeros(grid.window // 2 + max(_MARGIN, (grid.span * grid.hop - len(samples)) // 2), np.float32)
        windows = sliding_window_view(np.concatenate([margin, samples, margin], dtype=np.float32), grid.window)
        spectra = fft.rfft(windows[:: grid.hop] * grid.taper)[:, grid.bins.start : grid.bins.stop]
        self._power = np.square(np.abs(spectra))
        self._power += self._power.mean() * np.float32(1e-4) + np.float32(1e-12)
        levels = np.log(self._power)
        ripple = levels - local_mean(levels, 1, _NEIGHBOUR_BINS)
        self._cells = ripple - local_mean(ripple, grid.neighbour_frames, 1)

    def signs(self) -> bytes:
        power, grid = self._power.sum(axis=1), self._grid
        start = np.convolve(np.log(power + power.mean() / 100), np.ones(grid.span), "valid").argmax()
        return np.packbits(self._cells[start : start + grid.span : grid.row_step] > 0).tobytes()

    def likeness(self, signs: NDArray[np.uint8]) -> float:
        grid, known = self._grid, signs.view(np.uint64).T.copy()
        planes, squares = weight_planes(self._cells, local_mean(self._power, _MARGIN // grid.hop, _NEIGHBOUR_BINS))

        def at_best_shift(planes: NDArray[np.uint8]) -> float:
            packed = np.packbits(planes, axis=2).view(np.uint64)
            agreement, sizes = best_agreement(packed, squares, known, grid.row_step)
            return float((agreement / np.maximum(sizes, 0.8 * sizes.max() + 1e-9)).max())

        stretched = (at_best_shift(planes.take(bins, axis=2, mode="clip")) for bins in grid.stretches)
        return max([at_best_shift(planes), *(each - _COST_OF_STRETCH for each in stretched)])


class WordSpectrogram:
    """One word's fine spectrogram, less everything that is smooth."""

    def __init__(self, digit: str, samples: Samples) -> None:
        self.digit, self._samples = digit, samples
        self._grid = _LONG if digit.isdecimal() else _SHORT
        self._spectrogram = _Spectrogram(self._grid, samples)

    def fingerprint(self) -> Fingerprints:
        return bytes([ord(self.digit) + self._grid.mark]) + self._spectrogram.signs()

    def likeness(self, known: Fingerprints) -> float:
        """To the nearest fingerprint of this digit, at the best shift."""
        words, best = np.frombuffer(known, np.uint8).reshape(-1, _FINGERPRINT_BYTES), 0.0
        for grid in (_LONG, _SHORT):
            if len(signs := words[words[:, 0] == ord(self.digit) + grid.mark, 1:]):
                spectrogram = self._spectrogram if grid is self._grid else _Spectrogram(grid, self._samples)
                best = max(best, spectrogram.likeness(signs))
        return best


def word_spectrograms(answers: Iterable[Answer]) -> list[WordSpectrogram]:
    return [
        WordSpectrogram(w.digit, excerpt(answer.samples, w.start, w.end)) for answer in answers for w in answer.words
    ]


def fingerprints(words: Iterable[WordSpectrogram]) -> Fingerprints:
    return b"".join(word.fingerprint() for word in words)


def reuse_score(words: Sequence[WordSpectrogram], known: Fingerprints) -> float:
    """At least REUSED if the words, or several of them, have been heard before."""
    likenesses = (word.likeness(known) - (0 if word.digit.isdecimal() else _FREE_SPEECH_MARGIN) for word in words)
    return sum(sorted(likenesses)[-_WORDS_JUDGED:]) / _WORDS_JUDGED


@cache
def warm_up() -> None:
    """Loads the compiled code now, so that the first caller does not wait for it."""
    word = WordSpectrogram("0", np.zeros(_LONG.window, np.float32))
    word.likeness(word.fingerprint())


@numba.njit(cache=True, nogil=True, fastmath=True)
def local_mean(values: Frames, frames: int, bins: int) -> Frames:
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
def weight_planes(cells: Frames, power: Frames) -> tuple[NDArray[np.uint8], Frames]:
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
            loudness = min(power[t, b] / usual[b], one)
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
def best_agreement(planes: _Bits, squares: Frames, known: _Bits, row_step: int) -> tuple[Frames, Frames]:
    """At each shift: the weight that agrees with the nearest of `known` less the rest, and its deviation by chance.

    `planes` are those of `weight_planes`, packed. `known` is packed signs, (rows × blocks, fingerprints).
    """
    length, _, blocks = planes.shape
    agreement, sizes = np.zeros(length, np.float32), np.zeros(length, np.float32)
    rows, against = len(known) // blocks, np.empty(known.shape[1], np.int64)
    for middle in range(length):
        against[:], total = 0, 0
        for row in range(rows):
            t = middle - ((rows - 1) * row_step + 1) // 2 + row * row_step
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
