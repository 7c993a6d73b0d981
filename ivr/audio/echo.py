"""Takes our own prompt out of what came back down the line.

An echo says exactly the digits that were asked for, so it must never reach the recogniser.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import fft, linalg, ndimage

from ivr.audio import LONGEST_DELAY, Played
from verifier.audio import SAMPLE_RATE, Samples, from_pcm
from verifier.audio.features import Spectra, short_time_spectra

_Powers = NDArray[np.floating[Any]]  # by frame

# Finding an echo. Lengths are in samples.
_LATEST = round(LONGEST_DELAY * SAMPLE_RATE)
# Frames that were held back, or never sent, can make an echo seem to come before its prompt.
_EARLIEST = -round(0.3 * SAMPLE_RATE)
_MOST_UNSENT = 0.2  # of a prompt
_WINDOW, _HOP = 256, 128
_TAPER = np.sin(np.pi * (np.arange(_WINDOW) + 0.5) / _WINDOW).astype(np.float32)
# The share of a correlation that is left at each lag around a hop, where the two tapers no longer coincide.
_TAPER_OVERLAP = np.correlate(_TAPER, _TAPER, "same")[_HOP // 2 : -_HOP // 2] / _HOP
_LOW, _HIGH = 10, 106  # bins: 300 to 3300 Hz
_HEARD_FLOOR, _PROMPT_FLOOR = 1e-4, 0.12  # of the peak; whitening gives what is fainter less weight
# Callers who say the same digits as the prompt score up to about 6, and one word in 300 a little more.
_DETECTION, _CERTAINTY = 6.5, 8.0

# Removing it.
_MOST_DELAYS = 10  # each path has one, and so has each stretch between frames that were never sent
_GAIN_FRAMES = 7
_TAPS, _EARLY_TAPS = 96, 24
_FRAME = SAMPLE_RATE // 50
_ROOM_DECAY = 10 ** (-1.8 / 10)  # per frame
_CALLER_FRAMES = 4
_ABOVE_NOISE = 4.0
_LEFT_OVER = 1e-3  # of an echo's peak power, which a line without noise would not cover


class Match(NamedTuple):
    strength: float  # in standard deviations of chance
    delay: int  # in samples


def remove_echo(heard: Samples, played: Played) -> Samples:
    """`heard` without any echo of the prompts, or `heard` itself if it has none.

    Echo under the caller's voice is subtracted. Echo alone is replaced with the line's background, since what a codec
    or a room leaves after subtraction can still be understood.
    """
    residual = unexplained = heard
    for _ in range(_MOST_DELAYS):
        if (match := find_echo(unexplained, played)) is None:
            break
        source = _delayed(played, match.delay, len(heard))
        rough = _fit(residual, source)
        if match.strength < _CERTAINTY and _lies_under_a_voice(rough, residual):
            break  # it may well be the caller's own word, which must not be changed
        residual = residual - _refit_in_parts(residual, source, rough)
        ringing = _ringing(heard - residual)
        # What is left of an echo would be found again and again, and hide the next.
        unexplained = residual * _by_sample(_above_echo(_powers(residual), ringing), len(heard))
    return heard if residual is heard else _mask(residual, ringing)


def find_echo(heard: Samples, played: Played) -> Match | None:
    """The strongest match between `heard` and any of the prompts, unless chance could explain it.

    It goes by the waveform, which survives filters and codecs, and which no caller shares however alike they sound.
    """
    if len(heard) < 2 * _WINDOW or not played:
        return None
    whitened = _whiten(_spectra(heard), _HEARD_FLOOR)
    best = max(_match(whitened, round(time * SAMPLE_RATE), pcm) for time, pcm in played)
    return best if best.strength >= _DETECTION else None


def _match(heard: Spectra, start: int, pcm: bytes) -> Match:
    """The peak of the cross-correlation with a prompt that was played from sample `start`."""
    too_old = max(0, -_LATEST - start) // _HOP
    prompt = _matched_filter(pcm)[too_old:]
    start += too_old * _HOP
    # Where in `heard` the prompt may begin, in hops.
    first = max((start + _EARLIEST) // _HOP - round(_MOST_UNSENT * len(prompt)), 2 - len(prompt))
    last = min(round((start + _LATEST) / _HOP), len(heard) - 2)
    if last < first or len(prompt) < 2:
        return Match(0, 0)
    correlation = fft.irfft(_cross_spectra(heard, prompt, first, last))[:, :_HOP]  # (hops, the lags around each)
    strength = np.abs(correlation / _TAPER_OVERLAP)
    best = int(strength.argmax())
    return Match(strength.item(best), first * _HOP - _HOP // 2 + best - start)


def _spectra(samples: Samples) -> Spectra:
    return short_time_spectra(samples, range(-_HOP, len(samples), _HOP), _TAPER)


@lru_cache(64)
def _matched_filter(pcm: bytes) -> Spectra:
    """A prompt's whitened spectra, conjugated, and delayed by half a hop to centre each hop among its lags."""
    # Whitened frames disagree where they overlap. By way of a waveform they agree, and then match less by chance.
    frames = fft.irfft(_whiten(_spectra(from_pcm(pcm)), _PROMPT_FLOOR)) * _TAPER
    spectra = _spectra((frames[:-1, _HOP:] + frames[1:, :_HOP]).ravel())
    return np.asarray(spectra.conj() * (-1j) ** np.arange(_HOP + 1), np.complex64)


# Given their types, these are compiled on import, so that no caller waits for them.
@numba.njit("f4(c8[::1])", cache=True, nogil=True, fastmath=True)
def _power(spectrum: Spectra) -> np.float32:
    total = np.float32(0)
    for k in range(_LOW, _HIGH):
        total += spectrum[k].real ** 2 + spectrum[k].imag ** 2
    return total


@numba.njit("c8[:, ::1](c8[:, ::1], f4)", cache=True, nogil=True, fastmath=True, error_model="numpy")
def _whiten(spectra: Spectra, floor: float) -> Spectra:
    """Gives each moment and frequency the same weight, so that a loud caller does not hide a faint echo."""
    sizes = np.empty((len(spectra), _HIGH - _LOW), np.float32)
    for t in range(len(spectra)):
        for k in range(_LOW, _HIGH):
            sizes[t, k - _LOW] = np.sqrt(spectra[t, k].real ** 2 + spectra[t, k].imag ** 2)
    least = floor * sizes.max() + np.float32(1e-6)
    whitened = np.zeros_like(spectra)
    for t in range(len(spectra)):
        for k in range(_LOW, _HIGH):
            whitened[t, k] = spectra[t, k] * (np.float32(1) / (sizes[t, k - _LOW] + least))
    return whitened


@numba.njit("c8[:, ::1](c8[:, ::1], c8[:, ::1], intp, intp)", cache=True, nogil=True, fastmath=True)
def _cross_spectra(heard: Spectra, prompt: Spectra, first: int, last: int) -> Spectra:
    """For each lag from `first` to `last` hops, the sum of heard[t] * prompt[t - lag] over its deviation by chance.

    Their inverse transforms give the cross-correlation near each hop, for less than one long transform would cost.
    """
    powers = np.array([_power(prompt[t]) for t in range(len(prompt))])
    chance = np.zeros(len(heard) + len(prompt), np.float32)  # by lag, with the negative ones at the end
    for t in range(len(heard)):
        power = _power(heard[t])
        for earlier in range(len(prompt)):
            chance[t - earlier] += power * powers[earlier]
    # The floor is from all lags, not only those in range, at which the two may barely touch.
    scales = np.sqrt(_HOP**3 / (chance + 0.01 * chance.max() + 1e-6)).astype(np.float32)
    cross = np.zeros((last - first + 1, _HOP + 1), np.complex64)
    for lag in range(first, last + 1):
        real = np.zeros(_HIGH, np.float32)  # sums of complex numbers are not vectorised
        imaginary = np.zeros(_HIGH, np.float32)
        for t in range(max(0, lag), min(len(heard), len(prompt) + lag)):
            for k in range(_LOW, _HIGH):
                product = heard[t, k] * prompt[t - lag, k]
                real[k] += product.real
                imaginary[k] += product.imag
        for k in range(_LOW, _HIGH):
            cross[lag - first, k] = complex(real[k] * scales[lag], imaginary[k] * scales[lag])
    return cross


def _lies_under_a_voice(echo: Samples, heard: Samples) -> bool:
    return bool(_caller(_powers(heard - echo), _ringing(echo))[_powers(echo).argmax()])


def _delayed(played: Played, delay: int, length: int) -> Samples:
    """What was played, as a line with nothing but that delay would return it."""
    returned = np.zeros(length, np.float32)
    for time, pcm in played:
        start = round(time * SAMPLE_RATE) + delay
        rest = returned[max(0, start) :]
        prompt = from_pcm(pcm)[max(0, -start) :]
        rest[: len(prompt)] = prompt[: len(rest)]
    return returned


def _correlate(one: Samples, other: Samples) -> Samples:
    """For each tap, the sum of one[n] * other[n + tap]."""
    size = fft.next_fast_len(len(other) + _TAPS, real=True)
    return np.asarray(fft.irfft(fft.rfft(other, size) * fft.rfft(one, size).conj(), size)[:_TAPS])


def _refit_in_parts(heard: Samples, source: Samples, rough: Samples) -> Samples:
    """The echo, fitted again where `rough` is like `heard`: the delay may hold for only a part of the prompt."""
    likeness = _nearby(heard, rough).clip(0) ** 2 / (_nearby(heard, heard) * _nearby(rough, rough) + 1e-12)
    echo = _fit(heard, source, ndimage.uniform_filter1d(likeness, 5))
    own = _nearby(echo, echo)
    return np.asarray(echo * _by_sample(_nearby(heard, echo).clip(0) / (own + 0.01 * own.max() + 1e-12), len(echo)))


def _nearby(one: Samples, other: Samples) -> _Powers:
    """The inner product of two signals, averaged around each frame."""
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
    """Replaces the frames that hold echo alone with frames of the line's background."""
    power = _powers(residual)
    caller = _caller(power, ringing)
    if not caller.any():
        return np.zeros_like(residual)
    frames = _frames(residual)
    quietest, noise = _background(power)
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
    """The echo's power in each frame, prolonged by a room's decay."""
    power = ndimage.maximum_filter1d(_powers(echo), 3)
    slope = np.arange(len(power)) * np.log(_ROOM_DECAY)
    return np.asarray(np.exp(np.maximum.accumulate(np.log(power + 1e-20) - slope) + slope))
