"""Reads and writes recordings."""

import re
from functools import lru_cache
from os import PathLike
from pathlib import Path

import numpy as np
import soundfile
import soxr

from verifier.audio import LONGEST_RECORDING, SAMPLE_RATE, Samples, Seconds
from verifier.errors import InputError

_MOST_SAMPLES = 250_000_000
# By the endings that Asterisk gives them.
_HEADERLESS = {
    **dict.fromkeys((".sln", ".slin", ".raw"), ("PCM_16", 8000)),
    **{f".sln{kilohertz}": ("PCM_16", 1000 * kilohertz) for kilohertz in (12, 16, 24, 32, 48, 96, 192)},
    ".sln44": ("PCM_16", 44_100),
    **dict.fromkeys((".ulaw", ".ul", ".ulw", ".mu"), ("ULAW", 8000)),
    **dict.fromkeys((".alaw", ".al", ".alw"), ("ALAW", 8000)),
    ".gsm": ("GSM610", 8000),
}
AUDIO_SUFFIXES = frozenset({".wav", ".wav49", ".wav16", ".flac", ".mp3", ".ogg", ".opus", *_HEADERLESS})


def write_audio(path: Path, samples: Samples) -> None:
    soundfile.write(path, np.clip(samples, -1, 1), SAMPLE_RATE, subtype="PCM_16")


def read_audio(
    path: str | PathLike[str], start: Seconds | None = None, end: Seconds | None = None, channel: int | None = None
) -> Samples:
    """Read a recording, or the part from `start` to `end`. `channel` counts from 1."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if not path.stat().st_size:
        raise InputError(f"{path}: is empty")
    try:
        with _open(path) as file:
            rate, channels = file.samplerate, _read_part(path, file, start or 0, end)
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path}: damaged, or not in an audio format that is read: {error.error_string}") from error
    if not np.isfinite(channels).all():
        raise InputError(f"{path}: holds samples that are not numbers")
    samples = np.ascontiguousarray(channels[:, _pick_channel(path, channels, channel)])
    return samples if rate == SAMPLE_RATE else np.asarray(soxr.resample(samples, rate, SAMPLE_RATE), np.float32)


def read_noises(folder: Path) -> list[Samples]:
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in AUDIO_SUFFIXES)
    if not paths:
        raise InputError(f"{folder}: holds no WAV or FLAC files, nor other audio")
    noises = [read_audio(path) for path in paths]
    for path, noise in zip(paths, noises, strict=True):
        if not noise.any():
            raise InputError(f"{path}: is silent")
    return noises


def _open(path: Path) -> soundfile.SoundFile:
    if (headerless := _HEADERLESS.get(path.suffix.lower())) is None:
        return soundfile.SoundFile(path)
    subtype, rate = headerless
    return soundfile.SoundFile(path, samplerate=rate, channels=1, subtype=subtype, endian="LITTLE", format="RAW")


def _read_part(path: Path, file: soundfile.SoundFile, start: Seconds, end: Seconds | None) -> Samples:
    """(frames, channels)"""
    rate, length = file.samplerate, file.frames / file.samplerate
    if _is_cut_short(file):
        raise InputError(f"{path}: is cut short; copy or export it again")
    if start < 0 or (end is not None and end < start):
        raise InputError(f"{path}: need 0 <= start <= end, in seconds")
    if start and start >= length:
        raise InputError(f"{path}: start {start} s is past its end, {length:.2f} s")
    first, last = round(start * rate), file.frames if end is None else round(min(end, length) * rate)
    if last - first > LONGEST_RECORDING * rate:
        raise InputError(f"{path}: longer than the limit of {LONGEST_RECORDING:.0f} s; give a start and an end")
    if (last - first if file.seekable() else file.frames) * file.channels > _MOST_SAMPLES:
        raise InputError(f"{path}: over the limit of {_MOST_SAMPLES:,} samples; split it")
    if not file.seekable():
        return _decoded(path.absolute(), path.stat().st_ctime_ns, file.frames)[first:last].copy()
    lead = min(first, rate // 2) if file.format == "MP3" else 0  # its frames borrow bits from earlier ones
    file.seek(first - lead)
    channels: Samples = file.read(lead + last - first, dtype="float32", always_2d=True)[lead:]
    # The length of an MP3 file may be only an estimate.
    if len(channels) < 0.95 * (last - first):
        raise InputError(f"{path}: is cut short; copy or export it again")
    return channels


def _is_cut_short(file: soundfile.SoundFile) -> bool:
    """libsndfile reads what there is, and only logs the lack.

    A streamed file is whole, though as WAV it claims 2 GiB or more, and as Ogg it has no end mark.
    """
    sizes = re.search(r"^data : (\d+) \(should be (\d+)\)", file.extra_info, re.MULTILINE)
    is_short_wav = sizes is not None and int(sizes[2]) + 1 < int(sizes[1]) < 0x7FFF0000
    ends_within_a_page = "lacks an end-of-stream" in file.extra_info and "Junk after the last page" in file.extra_info
    return is_short_wav or ends_within_a_page


@lru_cache(maxsize=2)
def _decoded(path: Path, changed: int, frames: int) -> Samples:
    """GSM cannot seek, and a table may list hundreds of parts of one file."""
    with _open(path) as file:
        return np.asarray(file.read(frames, dtype="float32", always_2d=True))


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
