"""The training voices that every attempt is also scored against."""

import numba
import numpy as np
from numpy.typing import NDArray

from verifier.dop.features import FIRST_DELTA, IN_STREAM
from verifier.dop.ubm import Floats

_LEVELS = 4  # steps to one standard deviation; finer ones only make the model larger


def quantised(offsets: Floats) -> NDArray[np.int8]:
    return np.asarray(np.clip(np.rint(offsets * _LEVELS / offsets.std()), -127, 127), np.int8)


class Cohort:
    def __init__(self, offsets: NDArray[np.int8]) -> None:
        """`offsets` is (voices, Gaussians, features), each voice on a scale of its own."""
        self._offsets = np.ascontiguousarray(offsets.transpose(1, 2, 0))
        self._sizes = (
            (np.square(offsets, dtype=np.float32) @ IN_STREAM).transpose(1, 0, 2).reshape(offsets.shape[1], -1)
        )

    def compare(self, counts: Floats, sums: Floats) -> tuple[Floats, Floats]:
        """Each voice's gains and sizes over an attempt's frames: (voices, streams)."""
        return _gains(self._offsets, counts, sums, FIRST_DELTA).T, (counts @ self._sizes).reshape(-1, 2)


# Memory bounds this product, so it stays in bytes and skips the digits that were not said.
@numba.njit(cache=True, nogil=True, fastmath=True)
def _gains(offsets: NDArray[np.int8], counts: Floats, sums: Floats, first_delta: int) -> Floats:
    gaussians, features, voices = offsets.shape
    gains = np.zeros((2, voices), np.float32)
    for g in range(gaussians):
        if counts[g] > 0:
            for d in range(features):
                stream, weight = gains[int(d >= first_delta)], sums[g, d]
                for voice in range(voices):
                    stream[voice] += weight * np.float32(offsets[g, d, voice])
    return gains
