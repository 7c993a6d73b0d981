"""Linear scoring, and a cohort: many voices that one attempt is scored against at once."""

import numba
import numpy as np
from numpy.typing import NDArray

from verifier.systems.dop.features import FIRST_DELTA, Array32, stream_energies

TINY = np.float32(1e-6)  # keeps a quotient finite when there are no frames
_STREAM_WEIGHTS = np.array([0.55, 0.45], np.float32)
_LEVELS = 4  # steps to one standard deviation; finer ones only make the model larger


def similarity(products: Array32, energies: Array32) -> Array32:
    """Σ_s weight_s product_s / √energy_s, from two arrays of (..., S).

    For a voice's offsets m and an attempt's statistics N and F,

        product_s = Σ_g m_g[s] · F_g[s]        energy_s = Σ_g N_g |m_g[s]|²

    and the DOP log likelihood ratio, summed over frames, is product − energy / 2. A poor channel shrinks the product,
    so it is divided by √energy instead. With F scaled to unit length, that makes each stream's term a cosine.
    """
    return np.asarray(products / (np.sqrt(energies) + TINY) @ _STREAM_WEIGHTS)


def quantised(offsets: Array32) -> NDArray[np.int8]:
    """A voice's offsets in bytes. `similarity` does not depend on their scale, so none is kept."""
    return np.asarray(np.clip(np.rint(offsets * _LEVELS / (offsets.std() or 1)), -127, 127), np.int8)


class Cohort:
    def __init__(self, offsets: NDArray[np.int8]) -> None:
        """`offsets` is (V, G, D), each voice `quantised`."""
        self._offsets = np.ascontiguousarray(offsets.transpose(1, 2, 0))
        self._energies = np.stack([stream_energies(voice.astype(np.float32, order="C")) for voice in offsets], axis=2)

    def similarities(self, counts: Array32, sums: Array32) -> Array32:
        """Each voice's `similarity` to an attempt with these N, (G,), and F, (G, D): (V,)."""
        products, energies = _compare(self._offsets, self._energies, counts, sums)
        return similarity(products.T, energies.T)


# Memory bounds this product, so it stays in bytes and skips the digits that were not said.
@numba.njit(cache=True, nogil=True, fastmath=True)
def _compare(
    offsets: NDArray[np.int8], own_energies: Array32, counts: Array32, sums: Array32
) -> tuple[Array32, Array32]:
    """The products and energies, each (S, V), from offsets of (G, D, V) and their energies of (G, S, V)."""
    gaussians, features, voices = offsets.shape
    products, energies = np.zeros((2, voices), np.float32), np.zeros((2, voices), np.float32)
    for g in range(gaussians):
        count = counts[g]
        if count > 0:
            for d in range(features):
                stream, weight = products[int(d >= FIRST_DELTA)], sums[g, d]
                for v in range(voices):
                    stream[v] += weight * np.float32(offsets[g, d, v])
            for s in range(2):
                for v in range(voices):
                    energies[s, v] += count * own_energies[g, s, v]
    return products, energies
