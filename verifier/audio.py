"""Telephone audio: mono, 8 kHz, float32 in [-1, 1]."""

from os import PathLike
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from verifier.errors import InputError

Samples = NDArray[np.float32]
Seconds = float
Decibels = float

SAMPLE_RATE = 8000
LONGEST_RECORDING: Seconds = 600
_FULL_SCALE = 32768


def from_pcm(pcm: bytes) -> Samples:
    return np.frombuffer(pcm, "<i2").astype(np.float32) / np.float32(_FULL_SCALE)


def to_pcm(samples: Samples) -> bytes:
    return np.clip(np.rint(samples * _FULL_SCALE), -_FULL_SCALE, _FULL_SCALE - 1).astype("<i2").tobytes()


def excerpt(samples: Samples, start: Seconds, end: Seconds) -> Samples:
    return samples[max(0, round(start * SAMPLE_RATE)) : max(0, round(end * SAMPLE_RATE))]


def write_audio(path: Path, samples: Samples) -> None:
    soundfile.write(path, np.clip(samples, -1, 1), SAMPLE_RATE, subtype="PCM_16")


def read_audio(
    path: str | PathLike[str], start: Seconds | None = None, end: Seconds | None = None, channel: int | None = None
) -> Samples:
    """Read a recording, or the part from `start` to `end`. `channel` counts from 1."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with soundfile.SoundFile(path) as file:
            rate = file.samplerate
            first = round((start or 0) * rate)
            last = file.frames if end is None else min(file.frames, round(end * rate))
            if first and first >= file.frames:
                raise InputError(f"{path}: start {start} s is past its end, {file.frames / rate:.2f} s")
            if last - first > LONGEST_RECORDING * rate:
                raise InputError(f"{path}: longer than the limit of {LONGEST_RECORDING:.0f} s; give a start and an end")
            # Some codecs, GSM among them, cannot seek.
            if first and file.seekable():
                file.seek(first)
            elif first:
                file.read(first, dtype="int16")
            channels = file.read(last - first, dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path}: not readable as audio: {error.error_string}") from error
    if not np.isfinite(channels).all():
        raise InputError(f"{path}: holds samples that are not numbers")
    samples = np.ascontiguousarray(channels[:, _pick_channel(path, channels, channel)])
    return samples if rate == SAMPLE_RATE else np.asarray(soxr.resample(samples, rate, SAMPLE_RATE), np.float32)


def read_noises(folder: Path) -> list[Samples]:
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in (".wav", ".flac"))
    if not paths:
        raise InputError(f"{folder}: holds no WAV or FLAC files")
    noises = [read_audio(path) for path in paths]
    for path, noise in zip(paths, noises, strict=True):
        if not noise.any():
            raise InputError(f"{path}: is silent")
    return noises


def _pick_channel(path: Path, channels: Samples, wanted: int | None) -> int:
    count = channels.shape[1]
    if wanted is not None:
        if not 1 <= wanted <= count:
            raise InputError(f"{path}: has no channel {wanted}, only {count}")
        return wanted - 1
    # Lossy codecs leave the two sides of a mono recording slightly apart.
    if count > 1 and np.square(channels - channels[:, :1]).sum() > 1e-3 * np.square(channels).sum():
        raise InputError(f"{path}: its {count} channels differ; say which is the caller's (channel 1 is the left)")
    return 0
