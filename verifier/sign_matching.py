"""The compiled loops of `verifier.fingerprints`, which correlate weighted signs by counting bits."""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from verifier.features import Frames

_Bits = NDArray[np.uint64]
_WEIGHT_BITS = 3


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
