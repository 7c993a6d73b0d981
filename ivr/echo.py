"""Takes our own prompt out of what came back down the line.

An echo says exactly the digits that were asked for, so it must never reach the recogniser. It is found by its
waveform, which survives filters and codecs, and which no caller shares however alike they sound.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, linalg, ndimage

from verifier.audio import SAMPLE_RATE, Samples, Seconds

LONGEST_DELAY: Seconds = 1.5
# Frames that were held back, or never sent, can make an echo seem to come before its prompt.
_LONGEST_ADVANCE: Seconds = 0.4
_MOST_PATHS = 3
_WINDOW = 256
_TAPER = np.sin(np.pi * (np.arange(_WINDOW) + 0.5) / _WINDOW).astype(np.float32)
_BAND = slice(8, 110)  # 250 to 3400 Hz
_DETECTION = 6.5  # callers who say the same digits as the prompt score up to about 6
_TAPS, _EARLY_TAPS = 96, 24
_BLOCK = 32
_FRAME = SAMPLE_RATE // 50
_ROOM_DECAY = 10 ** (-1.8 / 10)  # per frame
_CALLER_FRAMES = 4
_ABOVE_NOISE = 4.0


def remove_echo(heard: Samples, played: Samples) -> Samples:
    """`played` is what we sent, starting LONGEST_DELAY before `heard` does.

    Echo under the caller's voice is subtracted. Echo alone is replaced with the line's background, since what a
    codec or a room leaves after subtraction can still be understood.
    """
    if len(heard) < 2 * _WINDOW or not played.any():
        return heard
    played = np.pad(played, (0, max(0, len(heard) + _lead() + round(_LONGEST_ADVANCE * SAMPLE_RATE) - len(played))))
    sounding = np.flatnonzero(played[: len(played) // _BLOCK * _BLOCK].reshape(-1, _BLOCK).any(axis=1)) * _BLOCK
    start = max(0, int(sounding[0]) - _WINDOW)
    pattern = _whiten(played[start : sounding[-1] + _WINDOW], floor=0.02)
    residual, echo = heard, np.zeros_like(heard)
    for _ in range(_MOST_PATHS):
        offset, strength = _locate(_whiten(residual, floor=1e-4), pattern, start)
        if strength < _DETECTION:
            break
        echo = echo + _fit(residual, played[offset : offset + len(heard)])
        residual = heard - echo
    return heard if residual is heard else _mask(residual, echo)


def _lead() -> int:
    return round(LONGEST_DELAY * SAMPLE_RATE)


def _whiten(samples: Samples, floor: float) -> Samples:
    """Gives each moment and frequency the same weight, so that a loud caller does not hide a faint echo."""
    hop = _WINDOW // 2
    halves = np.pad(samples, (hop, hop + -len(samples) % hop)).reshape(-1, hop)
    spectra = fft.rfft(np.hstack([halves[:-1], halves[1:]]) * _TAPER)
    sizes = np.abs(spectra[:, _BAND])
    flat = np.zeros_like(spectra)
    flat[:, _BAND] = spectra[:, _BAND] / (sizes + floor * sizes.max() + np.float32(1e-6))
    frames = fft.irfft(flat) * _TAPER
    return np.asarray((frames[:-1, hop:] + frames[1:, :hop]).ravel()[: len(samples)])


def _correlate(one: Samples, other: Samples, lags: range) -> Samples:
    """For each lag, the sum of one[n] * other[n + lag]."""
    size = fft.next_fast_len(max(len(other) - min(0, lags.start), len(one) + lags.stop), real=True)
    circular = fft.irfft(fft.rfft(other, size) * fft.rfft(one, size).conj(), size)
    return np.asarray(np.roll(circular, -lags.start)[: len(lags)])


def _locate(heard: Samples, pattern: Samples, start: int) -> tuple[int, float]:
    """The offset at which `heard` best matches what was played, and by how many standard deviations it beats chance.

    `pattern` is the part of what was played that is not silent, from `start`.
    """
    offsets = _lead() + round(_LONGEST_ADVANCE * SAMPLE_RATE)
    first = max(-start, -len(heard)) // _BLOCK
    blocks = range(first, max(first + 1, min(offsets - start, len(pattern)) // _BLOCK))
    chance = np.abs(_correlate(_block_powers(heard), _block_powers(pattern), blocks)) / _BLOCK
    spread = np.sqrt(chance + 0.01 * chance.max() + 1e-12)
    matches = _correlate(heard, pattern, range(blocks.start * _BLOCK, blocks.stop * _BLOCK))
    strength = np.abs(matches).reshape(-1, _BLOCK) / spread[:, None]
    return start + first * _BLOCK + int(strength.argmax()), float(strength.max())


def _block_powers(samples: Samples) -> Samples:
    blocks = samples[: len(samples) // _BLOCK * _BLOCK].reshape(-1, _BLOCK)
    return np.asarray(np.einsum("bs,bs->b", blocks, blocks))


def _fit(heard: Samples, source: Samples) -> Samples:
    """The least-squares filtering of `source` that explains `heard`."""
    # Moments count for less the louder they are, or the caller's own voice would rule the fit.
    power = ndimage.maximum_filter1d(np.square(_frames(heard)).mean(axis=1), 5)
    gains = ndimage.uniform_filter1d((power + 1e-3 * power.max() + 1e-12) ** -0.5, 5)
    weights = np.repeat(gains / gains.max(), _FRAME)[: len(heard)]
    weighted = source * weights
    own = _correlate(weighted, weighted, range(_TAPS)).astype(np.float64)
    own[0] = own[0] * 1.0001 + 1e-9
    shared = _correlate(weighted, np.pad(heard * weights, (_EARLY_TAPS, 0)), range(_TAPS))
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
