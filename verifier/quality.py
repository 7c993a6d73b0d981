"""How fit a recording is to be used."""

import numpy as np
from numpy.typing import NDArray

from verifier.answer import Quality
from verifier.audio import Samples
from verifier.features import FRAMING

# G.711 tops out at 0.98 of full scale.
_CLIPPING_LEVEL = 0.97
_MOST_CLIPPED = 0.1
_QUIETEST_PEAK = 1e-3
_SILENT_POWER = 1e-10


def is_usable(samples: Samples) -> bool:
    size = np.abs(samples)
    if not _QUIETEST_PEAK < size.max() < np.inf:
        return False
    return bool(np.count_nonzero(size > _CLIPPING_LEVEL) <= _MOST_CLIPPED * np.count_nonzero(size > 0.05))


def measure_quality(samples: Samples, is_speech: NDArray[np.bool_]) -> Quality:
    """`is_speech` marks frames. Where it marks none, the whole recording is measured."""
    frames = samples[: len(is_speech) * FRAMING.hop].reshape(-1, FRAMING.hop)
    if not len(frames):
        return Quality(-100, 0, 0)
    power = np.einsum("ts,ts->t", frames, frames) / FRAMING.hop + _SILENT_POWER
    chosen = is_speech if is_speech.any() else ~is_speech
    level = float(10 * np.log10(power[chosen].mean()))
    # Words may fill the recording, so the noise is read from its quietest frames.
    noise = float(10 * np.log10(np.partition(power, len(power) // 20)[len(power) // 20]))
    return Quality(level, level - noise, float((np.abs(frames[chosen]) > _CLIPPING_LEVEL).mean()))
