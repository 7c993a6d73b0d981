"""Finds a prompt in what came back down the line.

It goes by the waveform, which survives filters and codecs, and which no caller shares however alike they sound.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from verifier.audio import SAMPLE_RATE, Samples, Seconds, from_pcm

Played = Sequence[tuple[Seconds, bytes]]  # prompts as PCM, timed from the first sample that was heard

LONGEST_DELAY: Seconds = 1.5
_LATEST = round(LONGEST_DELAY * SAMPLE_RATE)
# Frames that were held back, or never sent, can make an echo seem to come before its prompt.
_EARLIEST = -round(0.3 * SAMPLE_RATE)
_MOST_UNSENT = 0.2  # of a prompt
_WINDOW, _HOP = 256, 128
_TAPER = np.sin(np.pi * (np.arange(_WINDOW) + 0.5) / _WINDOW).astype(np.float32)
_BAND = slice(8, 110)  # 250 to 3400 Hz
# Callers who say the same digits as the prompt score up to about 6, and one word in 300 a little more.
_DETECTION, _CERTAINTY = 6.5, 8.0
_BLOCK = 32
_GRAIN = 2048  # lengths are rounded to this, so that the work on a prompt serves many turns


class Match(NamedTuple):
    strength: float  # in standard deviations of chance
    delay: int  # in samples

    @property
    def is_certain(self) -> bool:
        return self.strength >= _CERTAINTY


def find_echo(heard: Samples, played: Played) -> Match | None:
    """The clearest."""
    if len(heard) < 2 * _WINDOW or not played:
        return None
    flat = _whiten(heard, floor=1e-4)
    best = max(_match(flat, round(time * SAMPLE_RATE), pcm) for time, pcm in played)
    return best if best.strength >= _DETECTION else None


def _match(heard: Samples, start: int, pcm: bytes) -> Match:
    too_old = max(0, -_LATEST - start) // _GRAIN * _GRAIN
    start, pcm = start + too_old, pcm[2 * too_old :]
    length = len(pcm) // 2
    # Where in `heard` the prompt may begin, in blocks.
    first = max(start + _EARLIEST - round(_MOST_UNSENT * length), _BLOCK - length) // _BLOCK + 1
    last = min(start + _LATEST, len(heard) - _BLOCK) // _BLOCK
    if last <= first or length < _WINDOW:
        return Match(0, 0)
    size = fft.next_fast_len(-(-(len(heard) + length) // _GRAIN) * _GRAIN, real=True)
    spectrum, powers = _pattern(pcm, size)
    chance = np.correlate(_block_powers(heard), powers, "full")
    # The floor is from all delays, not only those in range, at which the two may barely touch.
    spread = np.sqrt((chance[len(powers) - 1 + first :][: last - first] + 0.01 * chance.max()) / _BLOCK + 1e-12)
    matches = np.roll(fft.irfft(fft.rfft(heard, size) * spectrum, size), -first * _BLOCK)
    strength = np.abs(matches[: len(spread) * _BLOCK]).reshape(-1, _BLOCK) / spread[:, None]
    best = int(strength.argmax())
    return Match(strength.item(best), first * _BLOCK + best - start)


@lru_cache(64)
def _pattern(pcm: bytes, size: int) -> tuple[NDArray[np.complex64], Samples]:
    flat = _whiten(from_pcm(pcm), floor=0.02)
    return fft.rfft(flat, size).conj(), _block_powers(flat)


def _whiten(samples: Samples, floor: float) -> Samples:
    """Gives each moment and frequency the same weight, so that a loud caller does not hide a faint echo."""
    halves = np.zeros((-(-len(samples) // _HOP) + 2, _HOP), np.float32)
    halves.ravel()[_HOP : _HOP + len(samples)] = samples
    spectra = fft.rfft(np.concatenate((halves[:-1], halves[1:]), axis=1) * _TAPER)
    sizes = np.abs(spectra[:, _BAND])
    gains = np.zeros(spectra.shape, np.float32)
    gains[:, _BAND] = 1 / (sizes + (floor * sizes.max() + np.float32(1e-6)))
    frames = fft.irfft(spectra * gains) * _TAPER
    return np.asarray((frames[:-1, _HOP:] + frames[1:, :_HOP]).ravel()[: len(samples)])


def _block_powers(samples: Samples) -> Samples:
    blocks = samples[: len(samples) // _BLOCK * _BLOCK].reshape(-1, _BLOCK)
    return np.asarray(np.vecdot(blocks, blocks))
