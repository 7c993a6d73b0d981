"""The ways in which lines move the impostors' means, and how to take one call's line out of its statistics."""

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from verifier.dop.features import CEPSTRA
from verifier.dop.ubm import Floats, Mixtures, Statistics

# In squared deviations a frame. Nineteen calls in twenty lie below the first, and nearly all below the second.
_ODD_FILTERS = (2, 4)


class Lines:
    """Takes the usual lines' effect out of a call, and that of any fixed filter if it is too strong to be a voice.

    Otherwise all who speak through one odd microphone would be alike.
    """

    def __init__(self, eigenchannels: Floats, mixtures: Mixtures) -> None:
        """`eigenchannels` is (channels, Gaussians, features), scaled to a standard normal prior."""
        filters = mixtures.whitening[:, :, :CEPSTRA].transpose(2, 0, 1)  # a filter adds a constant to the cepstra
        self._usual = len(eigenchannels)
        self._directions = np.ascontiguousarray(np.concatenate([eigenchannels, filters]).transpose(1, 2, 0))
        self._overlaps = (self._directions.transpose(0, 2, 1) @ self._directions).reshape(len(self._directions), -1)

    def shift(self, heard: Statistics) -> Floats:
        """The most probable effect of one call's line on the means that it met: (Gaussians, features)."""
        precision, pull = _project(heard.counts, heard.sums, self._directions, self._overlaps)
        usual, further = (_solve(precision, pull, count) for count in (self._usual, len(pull)))
        return np.asarray(_blend(heard.counts, usual, further - usual, self._directions))

    def remove(self, heard: Statistics) -> Statistics:
        return Statistics(heard.counts, heard.sums - heard.counts[:, None] * self.shift(heard))


def _solve(precision: NDArray[np.float64], pull: Floats, count: int) -> Floats:
    """The line, if it lies along the first `count` directions."""
    line = np.zeros(len(pull), np.float32)
    line[:count] = lapack.dposv(precision[:count, :count], pull[:count])[1]
    return line


# Memory bounds both of these, so they skip the digits that were not said.
@numba.njit(cache=True, nogil=True, fastmath=True)
def _project(counts: Floats, sums: Floats, directions: Floats, overlaps: Floats) -> tuple[NDArray[np.float64], Floats]:
    gaussians, features, channels = directions.shape
    overlap, pull = np.zeros(channels**2, np.float32), np.zeros(channels, np.float32)
    for g in range(gaussians):
        count = counts[g]
        if count > 0:
            for pair in range(len(overlap)):
                overlap[pair] += count * overlaps[g, pair]
            for d in range(features):
                for c in range(channels):
                    pull[c] += sums[g, d] * directions[g, d, c]
    precision = np.empty((channels, channels))
    for row in range(channels):
        for c in range(channels):
            precision[row, c] = overlap[row * channels + c] + (row == c)
    return precision, pull


@numba.njit(cache=True, nogil=True, fastmath=True)
def _blend(counts: Floats, usual: Floats, further: Floats, directions: Floats) -> Floats:
    gaussians, features, channels = directions.shape
    shift, filtered = np.zeros((gaussians, features), np.float32), np.zeros((gaussians, features), np.float32)
    strength, frames = 0.0, 1e-6
    for g in range(gaussians):
        if counts[g] > 0:
            frames += counts[g]
            for d in range(features):
                by_line = by_filter = np.float32(0)
                for c in range(channels):
                    by_line += usual[c] * directions[g, d, c]
                    by_filter += further[c] * directions[g, d, c]
                shift[g, d], filtered[g, d] = by_line, by_filter
                strength += counts[g] * by_filter**2
    low, high = _ODD_FILTERS
    share = np.float32(min(max((strength / frames - low) / (high - low), 0), 1))
    for g in range(gaussians):
        for d in range(features):
            shift[g, d] += share * filtered[g, d]
    return shift
