"""What a room, a handset and a network do to speech. It augments enrolments and training, and simulates lines."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import soundfile
from numpy.typing import NDArray
from scipy import fft

from verifier.audio import SAMPLE_RATE, Decibels, Samples, Seconds
from verifier.audio.features import FRAMING, Indices

_PACKET = SAMPLE_RATE // 50
_FILTER_SIZE = 4096
_CODECS = {
    "ulaw": ("WAV", "ULAW"),
    "alaw": ("WAV", "ALAW"),
    "gsm": ("WAV", "GSM610"),
    "g726": ("WAV", "G721_32"),
    "adpcm16": ("WAV", "NMS_ADPCM_16"),
    "opus": ("OGG", "OPUS"),
}
_OPUS_NEAR_10_KBPS = 0.985
_MARGIN = 5  # frames that are kept on each side of speech


@dataclass(frozen=True)
class LineKind:
    """Ranges from which each call draws a line. The defaults change nothing."""

    reverberation: tuple[Seconds, Seconds] | None = None  # time to fall by 60 dB
    signal_to_noise: tuple[Decibels, Decibels] | None = None
    colouring: Decibels = 0  # typical size of the handset's peaks and dips; above 0 also limits the band
    codecs: tuple[str, ...] = ()
    packet_loss: tuple[float, float] = (0, 0)
    gain: tuple[Decibels, Decibels] = (0, 0)

    def draw(self, rng: np.random.Generator, noises: Sequence[Samples] = ()) -> "Line":
        """One call's line. Without recordings in `noises`, its noise is synthetic."""
        response = np.ones(1)
        if self.reverberation:
            response = _room(rng, rng.uniform(*self.reverberation))
        noise = None
        if self.signal_to_noise:
            noise = noises[int(rng.integers(len(noises)))] if noises else synthetic_noise(rng)
        return Line(
            room=response,
            noise=noise,
            signal_to_noise=rng.uniform(*self.signal_to_noise) if self.signal_to_noise else np.inf,
            handset=_handset(rng, self.colouring) if self.colouring else np.ones(1),
            codec=str(rng.choice(self.codecs)) if self.codecs else None,
            packet_loss=rng.uniform(*self.packet_loss),
            gain=rng.uniform(*self.gain),
        )


@dataclass(frozen=True, eq=False)
class Line:
    """One call's channel: its room, noise, handset and network."""

    room: NDArray[np.float64]
    noise: Samples | None
    signal_to_noise: Decibels
    handset: NDArray[np.float64]
    codec: str | None
    packet_loss: float
    gain: Decibels

    def carry(self, samples: Samples, rng: np.random.Generator, level: float | None = None) -> Samples:
        """`samples` as the far end hears them, as long and undelayed.

        Noise and gain are set against `level`, the speaker's RMS. Give it when `samples` may hold no speech.
        """
        if len(samples) < _PACKET:
            return samples
        own_level = speech_level(samples)
        heard = _filter(samples, self.room)
        if self.noise is not None:
            noise = np.take(self.noise, rng.integers(len(self.noise)) + np.arange(len(heard)), mode="wrap")
            wanted = (own_level if level is None else level) * 10 ** (-self.signal_to_noise / 20)
            heard = heard + noise * np.float32(wanted / (noise.std() + 1e-9))
        heard = _filter(heard, self.handset) * np.float32(10 ** (self.gain / 20))
        heard /= max(1, float(np.abs(heard).max()) / 0.98)
        if self.codec:
            heard = _transcode(heard, self.codec)
        return _lose_packets(heard, self.packet_loss, rng)


_LINE = LineKind((0.1, 0.5), (11, 26), 4, (), (0, 0.03))
_GSM_LINE = LineKind((0.1, 0.4), (18, 30), 4, ("gsm",), (0, 0.03))  # its codec triples the time


def line_copies(takes: Sequence[tuple[Samples, Indices]], lines: int, gsm: int = 0) -> tuple[list[Samples], Indices]:
    """The takes end to end, as recorded and then down each line, and their states. The lines never change."""
    samples, states = map(np.concatenate, zip(*(without_pauses(*take) for take in takes), strict=True))
    rng = np.random.default_rng(0)
    return [samples, *(line.carry(samples, rng) for line in _lines(lines, gsm))], states


def without_pauses(samples: Samples, states: Indices) -> tuple[Samples, Indices]:
    near_speech = np.convolve(np.append(states >= 0, 0), np.ones(2 * _MARGIN + 1))[_MARGIN:][: len(states)] > 0
    return samples[: len(states) * FRAMING.hop].reshape(-1, FRAMING.hop)[near_speech].ravel(), states[near_speech]


@cache
def _lines(count: int, gsm: int) -> list[Line]:
    rng = np.random.default_rng(0)
    return [kind.draw(rng) for kind in [_LINE] * count + [_GSM_LINE] * gsm]


def speech_level(samples: Samples) -> float:
    """RMS of the louder half of the 20 ms frames."""
    frames = samples[: len(samples) // _PACKET * _PACKET].reshape(-1, _PACKET)
    power = np.sort(np.square(frames).mean(axis=1))
    return float(np.sqrt(power[len(power) // 2 :].mean())) if len(power) else 0.0


def synthetic_noise(rng: np.random.Generator, length: Seconds = 4) -> Samples:
    """Something between a car's rumble and a fan's hiss, swelling slowly."""
    count = round(length * SAMPLE_RATE)
    hertz = fft.rfftfreq(count, 1 / SAMPLE_RATE)
    shape = np.maximum(hertz, 80) ** -rng.uniform(0, 1) * 10 ** (_ripple(rng, hertz, 4) / 20)
    noise = fft.irfft(fft.rfft(rng.standard_normal(count)) * shape, count)
    noise *= 1 + rng.uniform(0, 0.5) * np.sin(np.linspace(0, 2 * np.pi * rng.integers(1, 8), count))
    return np.asarray(noise / noise.std(), np.float32)


def _filter(samples: Samples, response: NDArray[np.float64]) -> Samples:
    if len(response) == 1:
        return samples
    size = fft.next_fast_len(len(samples) + len(response), real=True)
    filtered = fft.irfft(fft.rfft(samples, size) * fft.rfft(response.astype(np.float32), size), size)
    return np.asarray(filtered[: len(samples)], np.float32)


def _room(rng: np.random.Generator, decay: Seconds) -> NDArray[np.float64]:
    time = np.arange(round(decay * SAMPLE_RATE)) / SAMPLE_RATE
    response: NDArray[np.float64] = rng.standard_normal(len(time)) * 10 ** (-3 * time / decay)
    response[time < rng.uniform(0.001, 0.008)] = 0
    direct_to_reverberant = rng.uniform(3, 20)
    response *= 10 ** (-direct_to_reverberant / 20) / np.linalg.norm(response)
    response[0] = 1
    return response / np.linalg.norm(response)


def _ripple(rng: np.random.Generator, hertz: NDArray[np.float64], size: Decibels) -> NDArray[np.float64]:
    curve = rng.normal(0, size / 2) * np.log2(np.maximum(hertz, 100) / 1000)
    for _ in range(4):
        centre, width = rng.uniform(200, 3800), rng.uniform(100, 700)
        curve += rng.normal(0, size) * np.exp(-0.5 * ((hertz - centre) / width) ** 2)
    return np.asarray(curve)


def _handset(rng: np.random.Generator, colouring: Decibels) -> NDArray[np.float64]:
    hertz = np.maximum(fft.rfftfreq(_FILTER_SIZE, 1 / SAMPLE_RATE), 1)
    decibels = _ripple(rng, hertz, colouring)
    decibels -= 10 * np.log10(1 + (rng.uniform(80, 400) / hertz) ** (2 * rng.integers(2, 5)))
    decibels -= 10 * np.log10(1 + (hertz / rng.uniform(3000, 4000)) ** (2 * rng.integers(6, 24)))
    decibels -= 10 * np.log10(np.mean(10 ** (decibels[(hertz > 300) & (hertz < 1500)] / 10)))
    # Minimum phase, by folding the cepstrum, so that word times do not move.
    cepstrum = fft.irfft(np.maximum(decibels, -60) * np.log(10) / 20)
    cepstrum[1 : _FILTER_SIZE // 2] *= 2
    cepstrum[_FILTER_SIZE // 2 + 1 :] = 0
    return np.asarray(fft.irfft(np.exp(fft.rfft(cepstrum)))[:256])


def _transcode(samples: Samples, codec: str) -> Samples:
    container, subtype = _CODECS[codec]
    file = io.BytesIO()
    compression = _OPUS_NEAR_10_KBPS if codec == "opus" else None
    soundfile.write(file, samples, SAMPLE_RATE, subtype, format=container, compression_level=compression)
    file.seek(0)
    return np.asarray(soundfile.read(file, frames=len(samples), dtype="float32", fill_value=0)[0])


def _lose_packets(samples: Samples, rate: float, rng: np.random.Generator) -> Samples:
    """Lost packets come singly or in pairs, and are filled with silence or a fading copy of the last one."""
    lost = rng.random(len(samples) // _PACKET) < rate / 1.3
    lost[1:] |= lost[:-1] & (rng.random(len(lost) - 1) < 0.3)
    fade = rng.choice([0, 0.6])
    samples = samples.copy()
    for start in np.flatnonzero(lost[1:]) * _PACKET + _PACKET:
        samples[start : start + _PACKET] = samples[start - _PACKET : start] * fade
    return samples
