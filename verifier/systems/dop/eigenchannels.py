"""Eigenchannel compensation: estimates how one recording's channel moves the UBM's means, and takes that out."""

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from verifier.systems.dop.features import CEPSTRA, Array32
from verifier.systems.dop.ubm import Statistics, Ubm

# The filter's strength at which its removal begins, and is complete. Nineteen calls in twenty lie below the first.
_STRONG_FILTER = (2, 4)


class Eigenchannels:
    """The channel adds U_g y to each whitened mean. With a standard normal prior, its MAP factors are

        y = (I + Σ_g N_g U_gᵀ U_g)⁻¹ Σ_g U_gᵀ F_g

    This is solved twice. The C trained directions give the shift h_g = U_g y. Those and 20 more, one for a constant
    added to each cepstrum, which is what any fixed filter does, give h'_g. A voice looks a little like a filter, so the
    second counts only where it is too strong to be one. Without it, all who share an odd microphone would be alike.

        strength = Σ_g N_g |h'_g − h_g|² / Σ_g N_g
        shift_g  = h_g + clip((strength − 2) / (4 − 2), 0, 1) (h'_g − h_g)
    """

    def __init__(self, trained: Array32, ubm: Ubm) -> None:
        """`trained` is (C, G, D)."""
        filters = ubm.whitening[:, :, :CEPSTRA].transpose(2, 0, 1)
        self._trained = len(trained)
        self._directions = np.ascontiguousarray(np.concatenate([trained, filters]).transpose(1, 2, 0))  # U
        self._grams = (self._directions.transpose(0, 2, 1) @ self._directions).reshape(len(self._directions), -1)

    def shift(self, heard: Statistics) -> Array32:
        """(G, D), and zero for the Gaussians that met no frame."""
        precision, projection = _normal_equations(heard.counts, heard.sums, self._directions, self._grams)
        usual = _solve(precision, projection, self._trained)
        with_filter = _solve(precision, projection, len(projection))
        return np.asarray(_blend(heard.counts, usual, with_filter - usual, self._directions))

    def compensate(self, heard: Statistics) -> Statistics:
        """F_g − N_g shift_g in place of F_g."""
        return Statistics(heard.counts, heard.sums - heard.counts[:, None] * self.shift(heard))


def _solve(precision: NDArray[np.float64], projection: Array32, count: int) -> Array32:
    """y, if only the first `count` directions are used."""
    factors = np.zeros(len(projection), np.float32)
    factors[:count] = lapack.dposv(precision[:count, :count], projection[:count])[1]
    return factors


# Memory bounds both of these, so they skip the digits that were not said.
@numba.njit(cache=True, nogil=True, fastmath=True)
def _normal_equations(
    counts: Array32, sums: Array32, directions: Array32, grams: Array32
) -> tuple[NDArray[np.float64], Array32]:
    """I + Σ_g N_g U_gᵀ U_g, and Σ_g U_gᵀ F_g. `grams` holds each U_gᵀ U_g, flattened."""
    gaussians, features, channels = directions.shape
    gram, projection = np.zeros(channels**2, np.float32), np.zeros(channels, np.float32)
    for g in range(gaussians):
        count = counts[g]
        if count > 0:
            for pair in range(len(gram)):
                gram[pair] += count * grams[g, pair]
            for d in range(features):
                for c in range(channels):
                    projection[c] += sums[g, d] * directions[g, d, c]
    precision = np.empty((channels, channels))
    for row in range(channels):
        for c in range(channels):
            precision[row, c] = gram[row * channels + c] + (row == c)
    return precision, projection


@numba.njit(cache=True, nogil=True, fastmath=True)
def _blend(counts: Array32, usual: Array32, further: Array32, directions: Array32) -> Array32:
    """The shift, from the factors of h and those of h' − h."""
    gaussians, features, channels = directions.shape
    shift, filtered = np.zeros((gaussians, features), np.float32), np.zeros((gaussians, features), np.float32)
    strength, frames = 0.0, 1e-6
    for g in range(gaussians):
        if counts[g] > 0:
            frames += counts[g]
            for d in range(features):
                by_channel = by_filter = np.float32(0)
                for c in range(channels):
                    by_channel += usual[c] * directions[g, d, c]
                    by_filter += further[c] * directions[g, d, c]
                shift[g, d], filtered[g, d] = by_channel, by_filter
                strength += counts[g] * by_filter**2
    low, high = _STRONG_FILTER
    share = np.float32(min(max((strength / frames - low) / (high - low), 0), 1))
    for g in range(gaussians):
        for d in range(features):
            shift[g, d] += share * filtered[g, d]
    return shift
