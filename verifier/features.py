"""Short-time spectra and the cepstra made from them. Arrays are (frames, coefficients)."""

from dataclasses import dataclass
from functools import cache

import numba
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from verifier.audio import SAMPLE_RATE, Samples, Seconds

Frames = NDArray[np.float32]

# About the rounding noise of 16-bit audio, so that digital silence looks like a very quiet line.
POWER_FLOOR = 1e-8


@dataclass(frozen=True)
class Framing:
    """Sizes are in samples. Frame t is centred on the t-th hop, so framings with one hop line up."""

    window: int = 200
    hop: int = 80
    fft_size: int = 256
    pre_emphasis: float = 0.97

    @property
    def step(self) -> Seconds:
        return self.hop / SAMPLE_RATE

    def power(self, samples: Samples, wanted: NDArray[np.intp] | slice = slice(None)) -> Frames:
        """Power spectra of the `wanted` frames, out of len(samples) // hop: (frames, fft_size // 2 + 1)."""
        count, lead = len(samples) // self.hop, (self.window - self.hop) // 2
        padded = np.zeros(len(samples) + self.window, np.float32)
        padded[lead + 1 : lead + len(samples)] = samples[1:] - np.float32(self.pre_emphasis) * samples[:-1]
        windows = sliding_window_view(padded, self.window)[:: self.hop][:count][wanted]
        frames = np.zeros((len(windows), self.fft_size), np.float32)
        np.multiply(windows, _hamming(self.window), out=frames[:, : self.window])
        spectrum = fft.rfft(frames, overwrite_x=True)
        power: Frames = np.square(spectrum.real)
        power += np.square(spectrum.imag)
        power += np.float32(POWER_FLOOR)
        return power


FRAMING = Framing()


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
    padded = frames[np.clip(np.arange(-2, len(frames) + 2), 0, len(frames) - 1)]
    return np.asarray((padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10, np.float32)
