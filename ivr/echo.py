"""Takes our own prompt out of what came back down the line.

An echo says exactly the digits that were asked for, so it must never reach the recogniser.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, linalg, ndimage

from ivr.playout import LONGEST_DELAY, Played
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
