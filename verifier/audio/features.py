"""Short-time spectra and the cepstra made from them. Arrays are (frames, coefficients)."""

from dataclasses import dataclass
from functools import cache

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import fft

from verifier.audio import FRAME_STEP, SAMPLE_RATE, Samples

Frames = NDArray[np.float32]
Indices = NDArray[np.int32]
Spectra = NDArray[np.complex64]

# About the rounding noise of 16-bit audio, so that digital silence looks like a very quiet line.
POWER_FLOOR = 1e-8


@dataclass(frozen=True)
class Framing:
    """Frame sizes, in samples. Frame t is centred on the t-th hop, so framings with one hop line up."""

    window: int = 200
    hop: int = round(FRAME_STEP * SAMPLE_RATE)
    fft_size: int = 256
    pre_emphasis: float = 0.97

    def power(self, samples: Samples, wanted: NDArray[np.intp] | None = None) -> Frames:
        """Power spectra of the `wanted` frames, out of len(samples) // hop: (frames, fft_size // 2 + 1)."""
        starts = self.hop * (np.arange(len(samples) // self.hop) if wanted is None else wanted)
        starts -= (self.window - self.hop) // 2
        emphasised = _emphasised(plain(samples), np.float32(self.pre_emphasis))
        return np.asarray(_squared(fft.rfft(_windowed(emphasised, starts, _hamming(self.window), self.fft_size))))


FRAMING = Framing()


def short_time_spectra(samples: Samples, starts: range, taper: Samples) -> Spectra:
    """The transform of the tapered frame at each start, with silence outside `samples`: (frames, bins)."""
    frames = _windowed(plain(samples), np.arange(starts.start, starts.stop, starts.step), taper, len(taper))
    return np.asarray(fft.rfft(frames))


def plain(samples: Samples) -> Samples:
    """The array in the one form that the loops are compiled for, so that no caller waits for them to compile anew."""
    array = np.ascontiguousarray(samples, np.float32)
    return array if array.flags.writeable else array.copy()


@numba.njit(cache=True, nogil=True)
def _emphasised(samples: Samples, pre_emphasis: np.float32) -> Samples:
    emphasised = np.zeros_like(samples)
    for n in range(len(samples) - 1):
        emphasised[n + 1] = samples[n + 1] - pre_emphasis * samples[n]
    return emphasised


@numba.njit(cache=True, nogil=True)
def _windowed(samples: Samples, starts: NDArray[np.intp], taper: Samples, width: int) -> Frames:
    frames = np.zeros((len(starts), width), np.float32)
    for t, start in enumerate(starts):
        part = samples[max(0, start) : max(0, start + len(taper))]
        frame, weights = frames[t, max(0, -start) :], taper[max(0, -start) :]
        for n in range(len(part)):
            frame[n] = part[n] * weights[n]
    return frames


@numba.njit(cache=True, nogil=True)
def _squared(spectra: Spectra) -> Frames:
    power: Frames = np.empty(spectra.shape, np.float32)
    for t in range(len(power)):
        for k in range(power.shape[1]):
            power[t, k] = spectra[t, k].real ** 2 + spectra[t, k].imag ** 2 + np.float32(POWER_FLOOR)
    return power


@cache
def _hamming(size: int) -> Frames:
    return np.hamming(size).astype(np.float32)


@cache
def mel_bank(bins: int, bands: int, low: float = 60, high: float = 3900) -> Frames:
    """Triangular filters, evenly spaced in mels: (bins, bands)."""
    edges = 700 * np.expm1(np.linspace(np.log1p(low / 700), np.log1p(high / 700), bands + 2))
    hertz = np.linspace(0, SAMPLE_RATE / 2, bins)
    triangles = [np.interp(hertz, edges[band : band + 3], [0, 1, 0]) for band in range(bands)]
    return np.stack(triangles, axis=1).astype(np.float32)


@cache
def cosines(size: int, count: int) -> Frames:
    """The cosine transform's terms 1 to `count`: (size, count)."""
    return np.ascontiguousarray(fft.dct(np.eye(size), norm="ortho")[:, 1 : count + 1], np.float32)


def mel_cepstra(power: Frames, bands: int, count: int, low: float = 60, high: float = 3900) -> Frames:
    return np.asarray(np.log(power @ mel_bank(power.shape[1], bands, low, high)) @ cosines(bands, count))


@cache
def _lags(bins: int, order: int) -> NDArray[np.float64]:
    return np.ascontiguousarray(fft.irfft(np.eye(bins))[:, : order + 1].T)


def linear_prediction(power: Frames, order: int) -> NDArray[np.float64]:
    """Coefficients a, by the autocorrelation method, with x[n] near the sum of a[k] x[n-1-k]: (frames, order)."""
    return np.asarray(_levinson(_lags(power.shape[1], order) @ power.T.astype(np.float64)).T)


def lpc_cepstra(power: Frames, order: int, count: int) -> Frames:
    return np.ascontiguousarray(_cepstra(linear_prediction(power, order).T, count).T, np.float32)


# Both recursions keep the frames on the last axis, where the compiler can vectorise them.
@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _levinson(lags: NDArray[np.float64]) -> NDArray[np.float64]:
    order, frames = lags.shape[0] - 1, lags.shape[1]
    taps, previous = np.zeros((order, frames)), np.zeros((order, frames))
    error = lags[0] * (1 + 1e-7)
    for i in range(order):
        taps, previous = previous, taps
        for t in range(frames):
            taps[i, t] = lags[i + 1, t]
        for k in range(i):
            for t in range(frames):
                taps[i, t] -= previous[k, t] * lags[i - k, t]
        for t in range(frames):
            taps[i, t] /= error[t]
            error[t] *= 1 - taps[i, t] ** 2
        for k in range(i):
            for t in range(frames):
                taps[k, t] = previous[k, t] - taps[i, t] * previous[i - 1 - k, t]
    return taps


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _cepstra(taps: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    order, frames = taps.shape
    cepstra = np.zeros((count, frames))
    for n in range(count):
        if n < order:
            for t in range(frames):
                cepstra[n, t] = taps[n, t]
        for k in range(max(0, n - order), n):
            weight = (k + 1) / (n + 1)
            for t in range(frames):
                cepstra[n, t] += weight * cepstra[k, t] * taps[n - 1 - k, t]
    return cepstra


def deltas(frames: Frames) -> Frames:
    """The slope of a line fitted over two frames each way."""
    return np.asarray(_deltas(plain(frames)))


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _deltas(frames: Frames) -> Frames:
    slopes = np.zeros(frames.shape, np.float32)
    for t in range(len(frames)):
        for step in (1, 2):
            before, after = frames[max(t - step, 0)], frames[min(t + step, len(frames) - 1)]
            for d in range(len(after)):
                slopes[t, d] += np.float32(step / 10) * (after[d] - before[d])
    return slopes
