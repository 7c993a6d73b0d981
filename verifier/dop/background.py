"""The impostors' model: a small Gaussian mixture in each HMM state, and the ways in which lines move it."""

from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np
from numpy.typing import NDArray

from verifier.dop.streams import CEPSTRA
from verifier.features import Frames
from verifier.hmm import Indices

Floats = NDArray[np.float32]
# In squared deviations a frame. Nineteen calls in twenty lie below the first, and nearly all below the second.
_ODD_FILTERS = (2, 4)


@dataclass(frozen=True, eq=False)
class Statistics:
    counts: Floats  # (Gaussians,): frames
    sums: Floats  # (Gaussians, features): of those frames' whitened distances from the impostors' mean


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
        counts, sums = _accumulate(frames, states, self.shares(frames, states), self.means)
        return Statistics(counts, (self.whitening @ sums[..., None])[..., 0])


@dataclass(frozen=True, eq=False)
class Eigenchannels:
    directions: Floats  # (channels, Gaussians, features), scaled to a standard normal prior

    @cached_property
    def _overlaps(self) -> Floats:
        by_gaussian = np.ascontiguousarray(self.directions.transpose(1, 0, 2))
        return np.asarray(by_gaussian @ by_gaussian.transpose(0, 2, 1)).reshape(len(by_gaussian), -1)

    def shift(self, heard: Statistics) -> Floats:
        """The most probable effect of one call's line on the means: (Gaussians, features)."""
        flat = self.directions.reshape(len(self.directions), -1)
        precision = (heard.counts @ self._overlaps).reshape(len(flat), -1) + np.eye(len(flat))
        line = np.linalg.solve(precision, flat @ heard.sums.ravel()).astype(np.float32)
        return (line @ flat).reshape(heard.sums.shape)


class Lines:
    """Takes the usual lines' effect out of a call, and that of any fixed filter if it is too strong to be a voice.

    Otherwise all who speak through one odd microphone would be alike.
    """

    def __init__(self, eigenchannels: Floats, mixtures: Mixtures) -> None:
        filters = mixtures.whitening[:, :, :CEPSTRA].transpose(2, 0, 1)  # a filter adds a constant to the cepstra
        self._usual = Eigenchannels(eigenchannels)
        self._any = Eigenchannels(np.concatenate([eigenchannels, filters]))

    def shift(self, heard: Statistics) -> Floats:
        usual = self._usual.shift(heard)
        further = self._any.shift(heard) - usual
        strength = heard.counts @ np.einsum("gf,gf->g", further, further) / (heard.counts.sum() + 1e-6)
        return usual + further * np.float32(np.interp(strength, _ODD_FILTERS, (0, 1)))

    def remove(self, heard: Statistics) -> Statistics:
        return Statistics(heard.counts, heard.sums - heard.counts[:, None] * self.shift(heard))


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
def _accumulate(frames: Frames, states: Indices, shares: Floats, means: Floats) -> tuple[Floats, Floats]:
    state_count, each, width = means.shape
    counts, sums = np.zeros(state_count * each, np.float32), np.zeros((state_count * each, width), np.float32)
    for t, state in enumerate(states):
        for g in range(each):
            counts[state * each + g] += shares[t, g]
            for d in range(width):
                sums[state * each + g, d] += shares[t, g] * (frames[t, d] - means[state, g, d])
    return counts, sums
