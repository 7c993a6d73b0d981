"""Takes our own prompt out of what came back down the line.

An echo says exactly the digits that were asked for, so it must never reach the recogniser.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, linalg, ndimage

from ivr.echo_search import Played, find_echo
from verifier.audio import SAMPLE_RATE, Samples, from_pcm

_MOST_PATHS = 3
_TAPS, _EARLY_TAPS = 96, 24
_FRAME = SAMPLE_RATE // 50
_ROOM_DECAY = 10 ** (-1.8 / 10)  # per frame
_CALLER_FRAMES = 4
_ABOVE_NOISE = 4.0


def remove_echo(heard: Samples, played: Played) -> Samples:
    """Echo under the caller's voice is subtracted.

    Echo alone is replaced with the line's background, since what a codec or a room leaves after subtraction can still
    be understood.
    """
    residual = heard
    for _ in range(_MOST_PATHS):
        if (delay := find_echo(residual, played)) is None:
            break
        residual = residual - _fit(residual, _delayed(played, delay, len(heard)))
    return heard if residual is heard else _mask(residual, heard - residual)


def _delayed(played: Played, delay: int, length: int) -> Samples:
    """What was played, as a line with nothing but that delay would return it."""
    returned = np.zeros(length, np.float32)
    for time, pcm in played:
        start = round(time * SAMPLE_RATE) + delay
        rest, prompt = returned[max(0, start) :], from_pcm(pcm)[max(0, -start) :]
        rest[: len(prompt)] = prompt[: len(rest)]
    return returned


def _correlate(one: Samples, other: Samples) -> Samples:
    """For each tap, the sum of one[n] * other[n + tap]."""
    size = fft.next_fast_len(len(other) + _TAPS, real=True)
    return np.asarray(fft.irfft(fft.rfft(other, size) * fft.rfft(one, size).conj(), size)[:_TAPS])


def _fit(heard: Samples, source: Samples) -> Samples:
    """The least-squares filtering of `source` that explains `heard`."""
    # Moments count for less the louder they are, or the caller's own voice would rule the fit.
    power = ndimage.maximum_filter1d(np.square(_frames(heard)).mean(axis=1), 5)
    gains = ndimage.uniform_filter1d((power + 1e-3 * power.max() + 1e-12) ** -0.5, 5)
    weights = np.repeat(gains / gains.max(), _FRAME)[: len(heard)]
    weighted = source * weights
    own = _correlate(weighted, weighted).astype(np.float64)
    own[0] = own[0] * 1.0001 + 1e-9
    shared = _correlate(weighted, np.pad(heard * weights, (_EARLY_TAPS, 0)))
    response = linalg.solve_toeplitz(own, shared).astype(np.float32)
    return np.convolve(source, response)[_EARLY_TAPS : _EARLY_TAPS + len(heard)]


def _frames(samples: Samples) -> Samples:
    return np.pad(samples, (0, -len(samples) % _FRAME), mode="reflect").reshape(-1, _FRAME)


def _mask(residual: Samples, echo: Samples) -> Samples:
    frames = _frames(residual)
    power = np.square(frames).mean(axis=1)
    ringing = _with_decay(ndimage.maximum_filter1d(np.square(_frames(echo)).mean(axis=1), 3))
    quietest = np.sort(np.argsort(power)[: max(1, len(power) // 5)])
    noise = power[quietest].max()
    above_echo = power > ringing + _ABOVE_NOISE * noise
    caller = ndimage.binary_dilation(ndimage.binary_opening(above_echo, np.ones(_CALLER_FRAMES)), iterations=4)
    echo_alone = np.flatnonzero((ringing > noise / _ABOVE_NOISE) & ~caller)
    frames[echo_alone] = frames[np.random.default_rng(0).choice(quietest, len(echo_alone))]
    return frames.ravel()[: len(residual)]


def _with_decay(power: NDArray[np.float32]) -> NDArray[np.float64]:
    slope = np.arange(len(power)) * np.log(_ROOM_DECAY)
    return np.asarray(np.exp(np.maximum.accumulate(np.log(power + 1e-20) - slope) + slope))
