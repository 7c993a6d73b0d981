"""The universal background model (UBM) of impostors, and a recording's Baum-Welch statistics under it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np

from verifier.audio.features import Frames, Indices
from verifier.systems.dop.features import Array32

RELEVANCE = 6  # r, the relevance factor of MAP adaptation: this many frames weigh as much as the UBM's mean


@dataclass(frozen=True, eq=False)
class Statistics:
    """Zeroth- and first-order statistics, centred on the UBM and whitened. A Gaussian that met no frame has zeros."""

    counts: Array32  # (G,): N_g = Σ_t p_tg
    sums: Array32  # (G, D): F_g = Σ_t p_tg W_g (x_t − μ_g)

    @staticmethod
    def mean(copies: Sequence["Statistics"]) -> "Statistics":
        counts, sums = [each.counts for each in copies], [each.sums for each in copies]
        return Statistics(np.mean(counts, axis=0), np.mean(sums, axis=0))

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.counts + other.counts, self.sums + other.sums)

    def scaled(self, weights: Array32 | float) -> "Statistics":
        """By one weight, or by one for each Gaussian."""
        return Statistics(self.counts * weights, (self.sums.T * weights).T)

    def offsets(self) -> Array32:
        """The speaker's MAP-adapted means less the UBM's, whitened: m_g = F_g / (N_g + r), (G, D)."""
        return self.sums / (self.counts + RELEVANCE)[:, None]


@dataclass(frozen=True, eq=False)
class Ubm:
    """K Gaussians in each HMM state. Gaussian k of state q is number g = q K + k."""

    log_weights: Array32  # (states, K): ln of the mixture weight, with the Gaussian's normalising constant
    means: Array32  # (states, K, D): μ
    precisions: Array32  # (states, K, D): λ, diagonal, since they only share out a state's frames
    whitening: Array32  # (G, D, D): W, with WᵀW = Σ⁻¹; lower triangular, so Δ holds only what the cepstra do not

    def posteriors(self, frames: Frames, states: Indices) -> Array32:
        """p_tk ∝ exp(log_weight_k − ½ Σ_d λ_kd (x_td − μ_kd)²), among the Gaussians of frame t's state: (T, K)."""
        return np.asarray(_posteriors(frames, states, self.log_weights, self.means, self.precisions))

    def statistics(self, frames: Frames, states: Indices) -> Statistics:
        """Of frames, (T, D), whose states the recogniser has fixed, (T,)."""
        return Statistics(*_accumulate(frames, states, self.posteriors(frames, states), self.means, self.whitening))


@numba.njit(cache=True, nogil=True, fastmath=True)
def _posteriors(frames: Frames, states: Indices, log_weights: Array32, means: Array32, precisions: Array32) -> Array32:
    posteriors = np.empty((len(frames), means.shape[1]), np.float32)
    for t, state in enumerate(states):
        best = np.float32(-1e30)
        for k in range(means.shape[1]):
            distance = np.float32(0)
            for d in range(frames.shape[1]):
                distance += (frames[t, d] - means[state, k, d]) ** 2 * precisions[state, k, d]
            posteriors[t, k] = log_weights[state, k] - distance / 2
            best = max(best, posteriors[t, k])
        total = 0.0
        for k in range(means.shape[1]):
            posteriors[t, k] = np.exp(posteriors[t, k] - best)
            total += posteriors[t, k]
        for k in range(means.shape[1]):
            posteriors[t, k] /= total
    return posteriors


@numba.njit(cache=True, nogil=True, fastmath=True)
def _accumulate(
    frames: Frames, states: Indices, posteriors: Array32, means: Array32, whitening: Array32
) -> tuple[Array32, Array32]:
    """Whitening is linear, so it is applied once to each sum, and not to each frame."""
    gaussians, per_state, width = len(whitening), means.shape[1], means.shape[2]
    counts, sums = np.zeros(gaussians, np.float32), np.zeros((gaussians, width), np.float32)
    for t, state in enumerate(states):
        for k in range(per_state):
            g = state * per_state + k
            counts[g] += posteriors[t, k]
            for d in range(width):
                sums[g, d] += posteriors[t, k] * (frames[t, d] - means[state, k, d])
    whitened = np.zeros((gaussians, width), np.float32)
    for g in range(gaussians):
        if counts[g] > 0:
            for d in range(width):
                total = np.float32(0)
                for e in range(width):
                    total += whitening[g, d, e] * sums[g, e]
                whitened[g, d] = total
    return counts, whitened
