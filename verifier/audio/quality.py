"""How fit a recording is to be used."""

import math

import numba
import numpy as np
from numpy.typing import NDArray

from verifier.audio import Decibels, Quality, Samples
from verifier.audio.features import FRAMING, Frames, plain

# G.711 tops out at 0.98 of full scale.
_CLIPPING_LEVEL = 0.97
_MOST_CLIPPED = 0.1
_QUIETEST_PEAK = 1e-3
_LOUDEST_PEAK = 1e6  # a file of floats may hold anything, and spectra must not overflow
_SILENT_POWER = 1e-10


def is_usable(samples: Samples) -> bool:
    """Whether a recording is neither silent, nor badly clipped, nor out of all range."""
    size = np.abs(samples)
    if not _QUIETEST_PEAK < size.max() < _LOUDEST_PEAK:
        return False
    return bool(np.count_nonzero(size > _CLIPPING_LEVEL) <= _MOST_CLIPPED * np.count_nonzero(size > 0.05))


def measure_quality(samples: Samples, is_speech: NDArray[np.bool_]) -> Quality:
    """The level, signal-to-noise ratio and clipping of the frames that `is_speech` marks; of all, if none."""
    if not len(is_speech):
        return Quality(-100, 0, 0)
    frames = plain(samples)[: len(is_speech) * FRAMING.hop].reshape(len(is_speech), FRAMING.hop)
    powers, level, clipped = _levels(frames, is_speech if is_speech.any() else ~is_speech)
    # Words may fill the recording, so the noise is read from its quietest frames.
    powers.partition(quiet := len(powers) // 20)
    return Quality(_decibels(level), _decibels(level) - _decibels(powers[quiet]), clipped)


def _decibels(power: float) -> Decibels:
    return 10 * math.log10(float(power) + _SILENT_POWER)


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def _levels(frames: Frames, chosen: NDArray[np.bool_]) -> tuple[Frames, float, float]:
    """Each frame's power. Then, over the chosen frames, its mean and the share of samples that are clipped."""
    width = frames.shape[1]
    powers = np.empty(len(frames), np.float32)
    level = 0.0
    clipped = 0
    for t in range(len(frames)):
        energy = np.float32(0)
        over = 0
        for n in range(width):
            energy += frames[t, n] ** 2
            over += abs(frames[t, n]) > np.float32(_CLIPPING_LEVEL)
        powers[t] = energy / width
        if chosen[t]:
            level += powers[t]
            clipped += over
    return powers, level / chosen.sum(), clipped / (chosen.sum() * width)
