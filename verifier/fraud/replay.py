"""Tells a recording that has been heard before from the same word said again.

Each utterance has a fine structure in a narrowband spectrogram, which its speaker cannot repeat, and which mostly
survives a room, noise and a codec. A fingerprint keeps 3,200 signs of it: whether a cell is above its neighbours in
time and frequency. It holds no level, no phase and no spectral envelope, so no speech can be made from it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from verifier.audio import Samples, excerpt
from verifier.audio.features import Frames, Spectra, short_time_spectra
from verifier.types import Answer

Fingerprints = bytes  # for each word, its digit in ASCII plus its grid's mark, and its signs
_Bits = NDArray[np.uint64]

_WEIGHT_BITS = 3
# Multiplying the lowest bits of eight bytes by _GATHER lines them up in the top byte.
_LOW_BITS, _GATHER = np.uint64(0x0101010101010101), np.uint64(0x8040201008040201)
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
    speeds: tuple[float, ...] = (1,)  # 1, and then others at which a copy may have been played

    @property
    def span(self) -> int:
        return (self.rows - 1) * self.row_step + 1

    @cached_property
    def taper(self) -> Samples:
        return np.hanning(self.window).astype(np.float32)

    @cached_property
    def stretches(self) -> NDArray[np.uint16]:
        """Where each bin has moved to at each speed, counted from the first: (speeds, bins)."""
        moved = np.rint(np.outer(self.speeds, self.bins)) - self.bins.start
        return np.asarray(moved.clip(0, len(self.bins) - 1), np.uint16)


# 250 to 1500 Hz. A room's echoes die within half a second, so under a window that long they are a fixed filter.
_LONG = _Grid(0x80, 4096, 320, range(128, 768), rows=5, row_step=3, neighbour_frames=13, speeds=(1, 0.9975, 1.0025))
# 250 to 2750 Hz. For free speech, whose pieces a copy has cut at other places. Release 0.1.0 used it for digits too.
_SHORT = _Grid(0, 1024, 80, range(32, 352), rows=10, row_step=4, neighbour_frames=17)


class _Spectrogram:
    """A word's power on one grid, and its fine structure: the log power less all that is smooth. (frames, bins)"""

    def __init__(self, grid: _Grid, samples: Samples) -> None:
        self._grid = grid
        margin = max(_MARGIN, (grid.span * grid.hop - len(samples)) // 2)
        starts = range(-margin - grid.window // 2, len(samples) + margin - grid.window // 2 + 1, grid.hop)
        self._power = _band_power(short_time_spectra(samples, starts, grid.taper), grid.bins.start, grid.bins.stop)
        self._cells = np.log(self._power)
        self._cells -= _local_mean(self._cells, 1, _NEIGHBOUR_BINS)
        self._cells -= _local_mean(self._cells, grid.neighbour_frames, 1)

    def signs(self) -> bytes:
        grid = self._grid
        power = self._power.sum(axis=1)
        start = np.correlate(np.log(power + power.sum() / len(power) / 100), np.ones(grid.span)).argmax()
        return np.packbits(self._cells[start : start + grid.span : grid.row_step] > 0).tobytes()

    def likeness(self, signs: NDArray[np.uint8]) -> float:
        grid = self._grid
        codes, squares = _weigh(self._cells, _local_mean(self._power, _MARGIN // grid.hop, _NEIGHBOUR_BINS))
        known = signs.view(np.uint64).T.copy()
        matches = [_best_match(_bit_planes(codes, bins), squares, known, grid.row_step) for bins in grid.stretches]
        return float(max([matches[0], *(stretched - _COST_OF_STRETCH for stretched in matches[1:])]))


class WordSpectrogram:
    """One spoken word, ready to be fingerprinted, and to be matched with the fingerprints of earlier ones."""

    def __init__(self, digit: str, samples: Samples) -> None:
        self.digit = digit
        self._samples = samples
        self._grid = _LONG if digit.isdecimal() else _SHORT
        self._spectrogram = _Spectrogram(self._grid, samples)

    def fingerprint(self) -> Fingerprints:
        return bytes([ord(self.digit) + self._grid.mark]) + self._spectrogram.signs()

    def likeness(self, known: Fingerprints) -> float:
        """The correlation with the nearest fingerprint of this digit, in standard deviations of chance."""
        marks = known[::_FINGERPRINT_BYTES]
        best = 0.0
        for grid in (_LONG, _SHORT):
            if (mark := ord(self.digit) + grid.mark) in marks:
                words = np.frombuffer(known, np.uint8).reshape(-1, _FINGERPRINT_BYTES)
                spectrogram = self._spectrogram if grid is self._grid else _Spectrogram(grid, self._samples)
                best = max(best, spectrogram.likeness(words[words[:, 0] == mark, 1:]))
        return best


def word_spectrograms(answers: Iterable[Answer]) -> list[WordSpectrogram]:
    return [
        WordSpectrogram(word.digit, excerpt(answer.samples, word.start, word.end))
        for answer in answers
        for word in answer.words
    ]


def fingerprints(words: Iterable[WordSpectrogram]) -> Fingerprints:
    return b"".join(word.fingerprint() for word in words)


def reuse_score(words: Sequence[WordSpectrogram], known: Fingerprints) -> float:
    """The mean of the words' best likenesses: at least REUSED if several of them have been heard before."""
    likenesses = (word.likeness(known) - (0 if word.digit.isdecimal() else _FREE_SPEECH_MARGIN) for word in words)
    return sum(sorted(likenesses)[-_WORDS_JUDGED:]) / _WORDS_JUDGED


@cache
def warm_up() -> None:
    """Loads the compiled code now, so that the first caller does not wait for it."""
    word = WordSpectrogram("0", np.zeros(_LONG.window, np.float32))
    word.likeness(word.fingerprint())


@numba.njit(cache=True, nogil=True, fastmath=True)
def _band_power(spectra: Spectra, low: int, high: int) -> Frames:
    """The power in bins `low` to `high`, over a floor 40 dB below its mean."""
    power = np.empty((len(spectra), high - low), np.float32)
    for t in range(len(power)):
        band = spectra[t, low:high]
        for b in range(len(band)):
            power[t, b] = band[b].real ** 2 + band[b].imag ** 2
    return power + np.float32(1e-4 * power.sum() / power.size + 1e-12)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _local_mean(values: Frames, frames: int, bins: int) -> Frames:
    """The mean around each cell, as from `scipy.ndimage.uniform_filter`, which takes several times as long."""
    length, width = values.shape
    means = np.zeros_like(values)
    sums = np.empty(width + bins - 1, np.float32)
    inner = sums[bins // 2 : bins // 2 + width]
    share = np.float32(1 / (frames * bins))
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
def _weigh(cells: Frames, power: Frames) -> tuple[NDArray[np.uint8], Frames]:
    """Each cell's weight, with its sign as the next bit, and each frame's sum of squared weights.

    Noise rules the quiet cells, so they weigh less.
    """
    length, width = cells.shape
    usual = np.zeros(width, np.float32)
    for t in range(length):
        for b in range(width):
            usual[b] += power[t, b] / np.float32(length)
    usual = np.sqrt(usual) * np.float32(np.sqrt(usual.mean()))
    codes = np.empty((length, width), np.uint8)
    squares = np.empty(length, np.float32)
    one = np.float32(1)
    for t in range(length):
        total = np.float32(0)
        for b in range(width):
            share = min(abs(cells[t, b]), one) * min(power[t, b] / usual[b], one)
            weight = np.floor(share * np.float32(2**_WEIGHT_BITS - 1) + np.float32(0.5))
            codes[t, b] = np.int32(weight + np.float32(2**_WEIGHT_BITS) * (cells[t, b] > 0))
            total += weight * weight
        squares[t] = total
    return codes, squares


@numba.njit(cache=True, nogil=True)
def _bit_planes(codes: NDArray[np.uint8], bins: NDArray[np.uint16]) -> _Bits:
    """Each bit of the codes at `bins`, packed as by np.packbits: (frames, bits, blocks of 64 bins)."""
    planes = np.empty((len(codes), _WEIGHT_BITS + 1, len(bins) // 8), np.uint8)
    row = np.empty(len(bins), np.uint8)
    eights = row.view(np.uint64)
    for t in range(len(codes)):
        for b in range(len(bins)):
            row[b] = codes[t, bins[b]]
        for bit in range(_WEIGHT_BITS + 1):
            for n in range(len(eights)):
                planes[t, bit, n] = (eights[n] >> np.uint64(bit) & _LOW_BITS) * _GATHER >> np.uint64(56)
    return planes.view(np.uint64)


def _population_count(_: object, word: Any) -> Any:
    return numba.int64(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


_count_ones: Any = intrinsic(_population_count)


@numba.njit(cache=True, nogil=True)
def _best_match(planes: _Bits, squares: Frames, known: _Bits, row_step: int) -> float:
    """The weight that agrees less the rest, over its deviation by chance, at the best shift and the best of `known`.

    `known` is packed signs, (rows × blocks, fingerprints). Counting bits takes the place of multiplying.
    """
    length, _, blocks = planes.shape
    rows = len(known) // blocks
    agreement = np.zeros(length, np.float32)
    variance = np.zeros(length, np.float32)
    against = np.empty(known.shape[1], np.int64)
    for middle in range(length):
        against[:] = total = 0
        for row in range(rows):
            t = middle - ((rows - 1) * row_step + 1) // 2 + row * row_step
            if t < 0 or t >= length:
                continue
            variance[middle] += squares[t]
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
    # The floor keeps shifts at which the two barely overlap from winning by chance.
    return float((agreement / np.sqrt(np.maximum(variance, 0.64 * variance.max() + 1e-18))).max())
