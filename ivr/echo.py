"""Takes our own prompt out of what came back down the line.

An echo says exactly the digits that were asked for, so it must never reach the recogniser.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, linalg, ndimage

from ivr.echo_search import Played, find_echo
from verifier.audio import SAMPLE_RATE, Samples, from_pcm

_MOST_DELAYS = 10  # each path has one, and so has each stretch between frames that were never sent
_GAIN_FRAMES = 7
_TAPS, _EARLY_TAPS = 96, 24
_FRAME = SAMPLE_RATE // 50
_ROOM_DECAY = 10 ** (-1.8 / 10)  # per frame
_CALLER_FRAMES = 4
_ABOVE_NOISE = 4.0
_LEFT_OVER = 1e-3  # of an echo's peak power, which a line without noise would not cover
_Powers = NDArray[np.floating[Any]]  # by frame


def remove_echo(heard: Samples, played: Played) -> Samples:
    """Echo under the caller's voice is subtracted.

    Echo alone is replaced with the line's background, since what a codec or a room leaves after subtraction can still
    be understood.
    """
    residual = unexplained = heard
    for _ in range(_MOST_DELAYS):
        if (match := find_echo(unexplained, played)) is None:
            break
        source = _delayed(played, match.delay, len(heard))
        rough = _fit(residual, source)
        if not match.is_certain and _lies_under_a_voice(rough, residual):
            break  # it may well be the caller's own word, which must not be changed
        residual = residual - _refit_in_parts(residual, source, rough)
        ringing = _ringing(heard - residual)
        # What is left of an echo would be found again and again, and hide the next.
        unexplained = residual * _by_sample(_above_echo(_powers(residual), ringing), len(heard))
    return heard if residual is heard else _mask(residual, ringing)


def _lies_under_a_voice(echo: Samples, heard: Samples) -> bool:
    return bool(_caller(_powers(heard - echo), _ringing(echo))[_powers(echo).argmax()])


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


def _refit_in_parts(heard: Samples, source: Samples, rough: Samples) -> Samples:
    """Improves on `_fit`'s result, since the delay may hold for only a part of the prompt."""
    likeness = _nearby(heard, rough).clip(0) ** 2 / (_nearby(heard, heard) * _nearby(rough, rough) + 1e-12)
    echo = _fit(heard, source, ndimage.uniform_filter1d(likeness, 5))
    own = _nearby(echo, echo)
    return np.asarray(echo * _by_sample(_nearby(heard, echo).clip(0) / (own + 0.01 * own.max() + 1e-12), len(echo)))


def _nearby(one: Samples, other: Samples) -> _Powers:
    """Their product around each frame."""
    return np.asarray(ndimage.uniform_filter1d(np.vecdot(_frames(one), _frames(other)), _GAIN_FRAMES))


def _fit(heard: Samples, source: Samples, trust: _Powers | float = 1) -> Samples:
    """The filtering of `source` that best explains `heard`, by weighted least squares."""
    # Moments count for less the louder they are, or the caller's own voice would rule the fit.
    power = ndimage.maximum_filter1d(_powers(heard), 5)
    by_frame = trust * ndimage.uniform_filter1d((power + 1e-3 * power.max() + 1e-12) ** -0.5, 5)
    weights = _by_sample(by_frame / (by_frame.max() + 1e-12), len(heard))
    weighted = source * weights
    own = _correlate(weighted, weighted).astype(np.float64)
    own[0] = own[0] * 1.0001 + 1e-9
    shared = _correlate(weighted, np.pad(heard * weights, (_EARLY_TAPS, 0)))
    response = linalg.solve_toeplitz(own, shared).astype(np.float32)
    return np.convolve(source, response)[_EARLY_TAPS : _EARLY_TAPS + len(heard)]


def _frames(samples: Samples) -> Samples:
    return np.pad(samples, (0, -len(samples) % _FRAME), mode="reflect").reshape(-1, _FRAME)


def _powers(samples: Samples) -> _Powers:
    return np.asarray(np.square(_frames(samples)).mean(axis=1))


def _by_sample(by_frame: NDArray[Any], length: int) -> NDArray[Any]:
    return np.repeat(by_frame, _FRAME)[:length]


def _mask(residual: Samples, ringing: _Powers) -> Samples:
    power = _powers(residual)
    caller = _caller(power, ringing)
    if not caller.any():
        return np.zeros_like(residual)
    frames, (quietest, noise) = _frames(residual), _background(power)
    echo_alone = np.flatnonzero((ringing > noise / _ABOVE_NOISE) & ~caller)
    frames[echo_alone] = frames[np.random.default_rng(0).choice(quietest, len(echo_alone))]
    return frames.ravel()[: len(residual)]


def _background(power: _Powers) -> tuple[NDArray[np.intp], float]:
    """The quietest frames, and their greatest power."""
    quietest = np.sort(np.argsort(power)[: max(1, len(power) // 5)])
    return quietest, float(power[quietest].max())


def _caller(power: _Powers, ringing: _Powers) -> NDArray[np.bool_]:
    speaking = _above_echo(power, ringing + _ABOVE_NOISE * _background(power)[1])
    return np.asarray(ndimage.binary_dilation(speaking, iterations=4))


def _above_echo(power: _Powers, ringing: _Powers) -> NDArray[np.bool_]:
    return np.asarray(ndimage.binary_opening(power > ringing + _LEFT_OVER * ringing.max(), np.ones(_CALLER_FRAMES)))


def _ringing(echo: Samples) -> _Powers:
    """Its power, with a room's decay."""
    power = ndimage.maximum_filter1d(_powers(echo), 3)
    slope = np.arange(len(power)) * np.log(_ROOM_DECAY)
    return np.asarray(np.exp(np.maximum.accumulate(np.log(power + 1e-20) - slope) + slope))
