"""The impostors' model: a small Gaussian mixture in each HMM state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numba
import numpy as np
from numpy.typing import NDArray

from verifier.derived import Arrays
from verifier.features import Frames
from verifier.hmm import Indices

Floats = NDArray[np.float32]
RELEVANCE = 6  # frames of a caller's speech that weigh as much as the impostors' mean


@dataclass(frozen=True, eq=False)
class Statistics:
    counts: Floats  # (Gaussians,): frames
    sums: Floats  # (Gaussians, features): of those frames' whitened distances from the impostors' mean

    @classmethod
    def read(cls, arrays: Arrays, prefix: str = "") -> Self:
        return cls(*(np.asarray(arrays[prefix + name], np.float32) for name in ("counts", "sums")))

    @classmethod
    def mean(cls, copies: Sequence["Statistics"]) -> Self:
        return cls(np.mean([each.counts for each in copies], axis=0), np.mean([each.sums for each in copies], axis=0))

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.counts + other.counts, self.sums + other.sums)

    def scaled(self, weights: Floats | float) -> "Statistics":
        """By one weight, or by one for each Gaussian."""
        return Statistics(self.counts * weights, (self.sums.T * weights).T)

    def offsets(self) -> Floats:
        """The steps from the impostors' means to the speaker's, by maximum a posteriori adaptation."""
        return self.sums / (self.counts + RELEVANCE)[:, None]


@dataclass(frozen=True, eq=False)
class Mixtures:
    log_weights: Floats  # (states, Gaussians in each), with each one's normalising constant
    means: Floats  # (states, Gaussians in each, features)
    precisions: Floats  # the same shape; diagonal, since they only share out a state's frames
    whitening: Floats  # (Gaussians, features, features); lower triangular, so Δ holds only what cepstra do not

    def shares(self, frames: Frames, states: Indices) -> Floats:
        """How much of each frame belongs to each Gaussian of its state: (frames, Gaussians in each)."""
        return np.asarray(_shares(frames, states, self.log_weights, self.means, self.precisions))

    def statistics(self, frames: Frames, states: Indices) -> Statistics:
        return Statistics(*_accumulate(frames, states, self.shares(frames, states), self.means, self.whitening))


@numba.njit(cache=True, nogil=True, fastmath=True)
def _shares(frames: Frames, states: Indices, log_weights: Floats, means: Floats, precisions: Floats) -> Floats:
    shares = np.empty((len(frames), means.shape[1]), np.float32)
    for t, state in enumerate(states):
        best = np.float32(-1e30)
        for g in range(means.shape[1]):
            distance = np.float32(0)
            for d in range(frames.shape[1]):
                distance += (frames[t, d] - means[state, g, d]) ** 2 * precisions[state, g, d]
            shares[t, g] = log_weights[state, g] - distance / 2
            best = max(best, shares[t, g])
        total = 0.0
        for g in range(means.shape[1]):
            shares[t, g] = np.exp(shares[t, g] - best)
            total += shares[t, g]
        for g in range(means.shape[1]):
            shares[t, g] /= total
    return shares


@numba.njit(cache=True, nogil=True, fastmath=True)
def _accumulate(
    frames: Frames, states: Indices, shares: Floats, means: Floats, whitening: Floats
) -> tuple[Floats, Floats]:
    state_count, each, width = means.shape
    counts, sums = np.zeros(state_count * each, np.float32), np.zeros((state_count * each, width), np.float32)
    for t, state in enumerate(states):
        for g in range(each):
            counts[state * each + g] += shares[t, g]
            for d in range(width):
                sums[state * each + g, d] += shares[t, g] * (frames[t, d] - means[state, g, d])
    whitened = np.zeros((len(counts), width), np.float32)
    for g in range(len(counts)):
        if counts[g] > 0:
            for d in range(width):
                total = np.float32(0)
                for k in range(width):
                    total += whitening[g, d, k] * sums[g, k]
                whitened[g, d] = total
    return counts, whitened
