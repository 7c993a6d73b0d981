"""Telephone audio: mono, 8 kHz, float32 in [-1, 1]."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]
Seconds = float
Decibels = float

SAMPLE_RATE = 8000
FRAME_STEP: Seconds = 0.01  # the step of the common segmentation
LONGEST_RECORDING: Seconds = 600
_FULL_SCALE = 32768


def from_pcm(pcm: bytes) -> Samples:
    return np.frombuffer(pcm, "<i2").astype(np.float32) / np.float32(_FULL_SCALE)


def to_pcm(samples: Samples) -> bytes:
    return np.clip(np.rint(samples * _FULL_SCALE), -_FULL_SCALE, _FULL_SCALE - 1).astype("<i2").tobytes()


def excerpt(samples: Samples, start: Seconds, end: Seconds) -> Samples:
    return samples[max(0, round(start * SAMPLE_RATE)) : max(0, round(end * SAMPLE_RATE))]


@dataclass(frozen=True)
class Quality:
    """Measured over the words that were heard."""

    level: Decibels  # below full scale
    signal_to_noise: Decibels
    clipped: float  # share of samples
