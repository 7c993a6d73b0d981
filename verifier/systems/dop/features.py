"""The features that tell voices apart, in two streams: LPC cepstra with pitch, and Δcepstra.

x = [c₁ … c₂₀, ln f₀, the pitch's strength | Δc₁ … Δc₂₀]
"""

from functools import cache

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import fft

from verifier.asr.vocabulary import STATES_PER_WORD
from verifier.audio import SAMPLE_RATE, Samples
from verifier.audio.features import FRAMING, Frames, Framing, Indices, deltas, lpc_cepstra
from verifier.types import DIGITS

Array32 = NDArray[np.float32]

# A digit's other names, such as "oh", are too scarce in training and enrolment to give evidence about a voice.
STATES = len(DIGITS) * STATES_PER_WORD
_ORDER, CEPSTRA = 18, 20
WIDTH = 2 * CEPSTRA + 2
FIRST_DELTA = CEPSTRA + 2
STREAMS = slice(FIRST_DELTA), slice(FIRST_DELTA, WIDTH)

_PITCH_FRAMING = Framing(window=320, fft_size=512, pre_emphasis=0)
_PITCH_BINS = 129  # up to 2 kHz
_PERIODS = np.arange(18, 140)  # in samples: 444 down to 58 Hz
_LOG_HERTZ = np.log(SAMPLE_RATE / _PERIODS)
_COMPRESSION = np.float32(0.4)
_NEIGHBOURS = np.ones(5)  # the frames that a delta needs


def is_scored(states: Indices) -> NDArray[np.bool_]:
    return (states >= 0) & (states < STATES)


def speech_features(samples: Samples, states: Indices, power: Frames | None = None) -> tuple[Frames, Indices]:
    """The frames within digits, (T, D), and their states, (T,). `power` is every frame's spectrum, if at hand."""
    is_digit = is_scored(states)
    if not is_digit.any():
        return np.zeros((0, WIDTH), np.float32), states[:0]
    with_neighbours = np.correlate(is_digit, _NEIGHBOURS, "full")[2:-2].nonzero()[0]
    power = FRAMING.power(samples, with_neighbours) if power is None else power[with_neighbours]
    # Fitting the root of the spectrum spends fewer poles on the strongest peaks, which noise and handsets move.
    cepstra = lpc_cepstra(np.sqrt(power), _ORDER, CEPSTRA)
    kept = is_digit[with_neighbours]
    pitch = _pitch(_PITCH_FRAMING.power(samples, with_neighbours[kept]))
    return np.concatenate([cepstra[kept], pitch, deltas(cepstra)[kept]], axis=1), states[is_digit]


@numba.njit(cache=True, nogil=True, fastmath=True)
def stream_energies(vectors: Array32) -> Array32:
    """|x_g[s]|² for each Gaussian's vector: (G, S), from (G, D)."""
    energies = np.empty((len(vectors), 2), np.float32)
    for g in range(len(vectors)):
        static = dynamic = np.float32(0)
        for d in range(FIRST_DELTA):
            static += vectors[g, d] ** 2
        for d in range(FIRST_DELTA, WIDTH):
            dynamic += vectors[g, d] ** 2
        energies[g, 0], energies[g, 1] = static, dynamic
    return energies


def _pitch(power: Frames) -> Frames:
    """Each frame's ln f₀ and its strength: (T, 2). Unsmoothed, since even the errors are typical of a voice.

    r is the inverse transform of the ripple of power^0.4 below 2 kHz: an autocorrelation of the harmonics alone. The
    period is the lag of its peak, and the strength is that peak over the norm of r.
    """
    correlation = np.exp(_COMPRESSION * np.log(power[:, :_PITCH_BINS])) @ _harmonics_to_lags()  # quicker than **
    return np.asarray(_peaks(correlation, correlation[:, 1:].argmax(axis=1)))


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _peaks(correlation: Frames, best: NDArray[np.intp]) -> Frames:
    peaks = np.empty((len(best), 2), np.float32)
    for t in range(len(best)):
        energy = np.float32(0)
        for lag in range(correlation.shape[1]):
            energy += correlation[t, lag] ** 2
        peaks[t, 0] = _LOG_HERTZ[best[t]]
        peaks[t, 1] = correlation[t, 1 + best[t]] / (np.sqrt(energy) + 1e-12)
    return peaks


@cache
def _harmonics_to_lags() -> Frames:
    """Drops hum and the spectral envelope, then transforms to lag 0 and _PERIODS: (bins, 1 + periods)."""
    bins = np.arange(_PITCH_BINS)
    near = np.abs(bins[:, None] - bins) <= 12
    ripple = (np.eye(_PITCH_BINS) - near / near.sum(axis=0)) * (bins >= 4)[:, None]
    return np.ascontiguousarray(fft.irfft(ripple, _PITCH_FRAMING.fft_size)[:, [0, *_PERIODS]], np.float32)
