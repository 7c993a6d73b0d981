"""Reads and writes recordings. Files and uploads go through one reader, which decodes and resamples as a stream."""

import io
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
import soundfile
import soxr
from av.container import InputContainer

from verifier.audio import LONGEST_RECORDING, SAMPLE_RATE, Samples, Seconds, excerpt
from verifier.errors import InputError

# FFmpeg's demuxer, and the rate if it must be told, by the endings that Asterisk gives them.
_HEADERLESS: dict[str, tuple[str, int | None]] = {
    **dict.fromkeys((".sln", ".slin", ".raw"), ("s16le", 8000)),
    **{f".sln{kilohertz}": ("s16le", 1000 * kilohertz) for kilohertz in (12, 16, 24, 32, 48, 96, 192)},
    ".sln44": ("s16le", 44_100),
    **dict.fromkeys((".ulaw", ".ul", ".ulw", ".mu"), ("mulaw", 8000)),
    **dict.fromkeys((".alaw", ".al", ".alw"), ("alaw", 8000)),
    ".gsm": ("gsm", None),
    ".g722": ("g722", None),
}
AUDIO_SUFFIXES = frozenset(
    {".wav", ".wav49", ".wav16", ".flac", ".mp3", ".ogg", ".opus", ".webm", ".m4a", ".mp4", ".aac", ".amr", ".3gp"}
).union(_HEADERLESS)

# FFmpeg also follows playlists and URLs, and decodes pictures, unless it is told what alone it may do.
_CONTAINERS = "wav,w64,aiff,au,caf,nistsphere,flac,mp3,ogg,matroska,mov,aac,amr"
_CODECS = [
    *("flac", "alac", "mp3float", "mp3", "vorbis", "opus", "libopus", "aac", "amrnb", "amrwb"),
    *("gsm", "gsm_ms", "g722", "g726", "adpcm_ms", "adpcm_ima_wav"),
    *(name for name in av.codecs_available if name.startswith("pcm_")),
]
_ALLOWED = {"format_whitelist": _CONTAINERS, "codec_whitelist": ",".join(_CODECS), "protocol_whitelist": "none"}

_LOWEST_RATE, _HIGHEST_RATE = 4000, 768_000
_SAMPLES_PER_SECOND_ALLOWED = 420_000  # over all channels, for each second of the limit on length
_LEAST_FRAME_COST = 400  # samples, so that a file of tiny frames meets that limit too
_SETTLING: Seconds = 0.5  # after a seek, a lossy decoder needs this much to come right
_FURTHEST_START: Seconds = 1e7  # so that the time fits FFmpeg's integers
_LENGTH_TOLERANCE: Seconds = 0.1  # headers differ on whether an encoder's padding counts
_STREAMED_WAV = 0x7FFF0000  # a recorder that writes to a pipe claims at least this many bytes
_LONGEST_OGG_PAGE = 65_307
_GSM_BYTES_PER_SECOND = 1650
_SHORT_FILE: Seconds = 120
_SHORT_FILE_BYTES = 1 << 20
_CUT_SHORT = "is cut short; copy or export it again"


@dataclass(frozen=True)
class Recording:
    """A file, or part of one. `channel` counts from 1."""

    path: Path
    start: Seconds | None = None
    end: Seconds | None = None
    channel: int | None = None

    def read(self, longest: Seconds = LONGEST_RECORDING) -> Samples:
        if not self.path.is_file():
            raise InputError(f"{self.path}: no such file")
        start, end = self.start or 0, self.end or 0
        status = self.path.stat()
        if 0 <= start < end <= min(longest, _SHORT_FILE) and status.st_size <= _SHORT_FILE_BYTES:
            whole = _short_file(self.path.absolute(), self.channel, status.st_ctime_ns, status.st_size)
            if len(part := excerpt(whole, start, end)):
                return part.copy()
        try:
            with self.path.open("rb") as file:
                return _read(file, self, longest)
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}") from error


def read_audio(
    path: str | PathLike[str], start: Seconds | None = None, end: Seconds | None = None, channel: int | None = None
) -> Samples:
    """Read a recording, or the part from `start` to `end`. `channel` counts from 1."""
    return Recording(Path(path), start, end, channel).read()


def decode_audio(audio: bytes, name: str, channel: int | None, longest: Seconds) -> Samples:
    """Read a file that is in memory, and stays there. `name` stands for it in errors."""
    return _read(io.BytesIO(audio), Recording(Path(name), channel=channel), longest)


def write_audio(path: Path, samples: Samples) -> None:
    soundfile.write(path, np.clip(samples, -1, 1), SAMPLE_RATE, subtype="PCM_16")


def read_noises(folder: Path) -> list[Samples]:
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in AUDIO_SUFFIXES)
    if not paths:
        raise InputError(f"{folder}: holds no WAV or FLAC files, nor other audio")
    noises = [read_audio(path) for path in paths]
    for path, noise in zip(paths, noises, strict=True):
        if not noise.any():
            raise InputError(f"{path}: is silent")
    return noises


@lru_cache(maxsize=8)
def _short_file(path: Path, channel: int | None, changed: int, size: int) -> Samples:
    """All of it, or nothing if it cannot be read whole. Decoding it once costs less than seeking each of its words."""
    with suppress(InputError):
        return Recording(path, channel=channel).read(_SHORT_FILE)
    return np.zeros(0, np.float32)


def _read(file: BinaryIO, recording: Recording, longest: Seconds) -> Samples:
    start = recording.start or 0
    end = math.inf if recording.end is None else recording.end
    try:
        if not 0 <= start <= end:
            raise InputError("need 0 <= start <= end, in seconds")
        with _open(file, recording.path, start) as (container, skipped):
            return _to_telephone(_part(container, start - skipped, end - skipped, longest), recording.channel)
    except av.FFmpegError as error:
        cause = f"damaged, or not in an audio format that is read: {error.strerror}"
        raise InputError(f"{recording.path}: {cause}") from error
    except InputError as error:
        raise InputError(f"{recording.path}: {error}") from None


@contextmanager
def _open(file: BinaryIO, path: Path, start: Seconds) -> Iterator[tuple[InputContainer, Seconds]]:
    """The container, and how much of the audio before `start` it leaves out."""
    if not (size := file.seek(0, io.SEEK_END)):
        raise InputError("is empty")
    magic = _bytes_at(file, 0, 4)
    suffix = path.suffix.lower()
    demuxer, rate = _HEADERLESS.get(suffix, (None, None))
    options = {"format_whitelist": demuxer} if demuxer else {}
    skipped = 0
    if rate:
        is_stereo = suffix == ".raw" and _is_interleaved(path)
        options |= {"sample_rate": str(rate), "ch_layout": "stereo" if is_stereo else "mono"}
    elif demuxer == "gsm":  # FFmpeg would find each of a table's parts by reading from the beginning
        skipped = int(min(max(start - _SETTLING, 0), size / _GSM_BYTES_PER_SECOND))
        options["skip_initial_bytes"] = str(skipped * _GSM_BYTES_PER_SECOND)
    elif magic == b"RIFF":
        demuxer = "wav"
        options = {"ignore_length": str(int(_wav_is_unclosed(file, size))), "max_size": "32768"}  # bytes a packet
    elif magic == b"OggS" and not _ogg_ends_with_a_page(file, size):
        raise InputError(_CUT_SHORT)
    file.seek(0)
    with av.open(file, "r", demuxer, container_options=_ALLOWED | options) as container:
        yield container, skipped


def _bytes_at(file: BinaryIO, offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)


def _is_interleaved(path: Path) -> bool:
    """Whether a `.raw` file holds two channels. Asterisk gives that ending to mono, and to MixMonitor's stereo.

    Mono speech is correlated at odd lags as much as at even ones. Two parties' samples are so only at even lags.
    """
    if not (count := path.stat().st_size // 1600):
        return False
    blocks = np.memmap(path, "<i2", "r", shape=(count, 800))[:: count // 500 + 1].astype(float)
    blocks -= blocks.mean(axis=1, keepdims=True)
    by_lag = [np.abs(np.vecdot(blocks[:, lag:], blocks[:, :-lag])).sum() for lag in range(1, 9)]
    return bool(
        sum(by_lag[::2]) < 0.4 * sum(by_lag[1::2]) or (blocks.any() and np.array_equal(blocks[:, ::2], blocks[:, 1::2]))
    )


def _wav_is_unclosed(file: BinaryIO, size: int) -> bool:
    """Whether the audio runs on past the length in the header. Refuses a file that stops before that length."""
    offset = 12
    for _ in range(100):
        chunk = _bytes_at(file, offset, 8)
        length = int.from_bytes(chunk[4:], "little")
        offset += 8 + length + length % 2
        if chunk.startswith(b"data"):
            if size + 2 < offset and length < _STREAMED_WAV:
                raise InputError(_CUT_SHORT)
            after = _bytes_at(file, offset - length % 2, 9)  # some writers leave out the byte of padding
            return offset + 8 < size and not re.match(rb"(?s).?(ID3|TAG|[ -~]{4}...\0)", after)
    return False


def _ogg_ends_with_a_page(file: BinaryIO, size: int) -> bool:
    """FFmpeg drops half a page in silence. An end mark cannot be asked for, since a streamed file has none."""
    tail = _bytes_at(file, max(0, size - _LONGEST_OGG_PAGE), _LONGEST_OGG_PAGE)
    page = tail[tail.rfind(b"OggS") :]
    return len(page) > 26 and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])


def _part(container: InputContainer, start: Seconds, end: Seconds, longest: Seconds) -> Iterator[tuple[int, Samples]]:
    """The audio from `start` to `end`, in blocks: each one's rate, and its samples as (channels, times)."""
    stream = next(iter(container.streams.audio), None)
    if stream is None or stream.codec_context is None or stream.codec_context.name not in _CODECS:
        raise InputError("holds no audio in a coding that is read")
    length, is_stated = _length(container, stream)
    too_long = InputError(f"longer than the limit of {longest:.0f} s")
    if is_stated and min(end, length) - start > longest + _LENGTH_TOLERANCE:
        raise too_long
    origin = float((stream.start_time or 0) * (stream.time_base or 0))
    if must_seek := start > _SETTLING:
        _seek(container, origin + min(start - _SETTLING, length, _FURTHEST_START))
    reached = 0.0
    position = None
    cost = 0
    try:
        for frame in container.decode(stream):
            rate = frame.sample_rate
            if position is None:
                position = round(((frame.time or 0) - origin) * rate) if must_seek else 0
            first, last = (round(min(max(time * rate - position, 0), frame.samples)) for time in (start, end))
            position += frame.samples
            # These two containers may leave gaps, where a recorder paused or sent nothing during silence.
            has_gaps = container.format.name.startswith(("matroska", "mov"))
            reached = frame.time + frame.samples / rate if has_gaps and frame.time else position / rate
            if min(position / rate, end) - start > longest + 0.5 / rate:
                raise too_long
            cost += max(frame.samples * frame.layout.nb_channels, _LEAST_FRAME_COST)
            if cost > longest * _SAMPLES_PER_SECOND_ALLOWED:
                raise InputError("holds too many samples; save it with fewer channels, or at a lower rate")
            if first < last:
                yield rate, _as_samples(frame)[:, first:last]
            if position >= end * rate:
                return
    except av.FFmpegError:
        if reached < length - _LENGTH_TOLERANCE:  # or else it is only padding, or a tag, that cannot be decoded
            raise
    if is_stated and start < length and reached < length - _LENGTH_TOLERANCE:
        raise InputError(_CUT_SHORT)
    if start >= reached:
        raise InputError("start is past its end" if start else "holds no audio")


def _seek(container: InputContainer, time: Seconds) -> None:
    """To `time`, or before it: FFmpeg's search of a FLAC file can fail in the last few frames."""
    for earlier in (time, time - 10):
        with suppress(av.FFmpegError):
            return container.seek(round(max(earlier, 0) * av.time_base))
    return container.seek(0)


def _length(container: InputContainer, stream: av.AudioStream) -> tuple[Seconds, bool]:
    """How long the audio should be, and whether the file says so, or FFmpeg has only guessed it from the size."""
    name = container.format.name
    if stream.duration and stream.time_base:
        # An MP3 file starts after 0 if it has the encoder's header, which gives its length.
        is_stated = name.startswith(("flac", "aiff", "au", "nist", "mov")) or (name == "mp3" and stream.start_time)
        return float(stream.duration * stream.time_base), bool(is_stated)
    if container.duration and len(container.streams) == 1:
        return container.duration / av.time_base, name.startswith("matroska")
    return math.inf, False


def _as_samples(frame: av.AudioFrame) -> Samples:
    values = frame.to_ndarray()
    if not frame.format.is_planar:
        values = values.reshape(frame.samples, -1).T
    if values.dtype.kind == "f":
        if not np.isfinite(values).all():
            raise InputError("holds samples that are not numbers")
        return np.asarray(values.clip(-1, 1), np.float32)
    scaled = values.astype(np.float32) / np.float32(2 ** (frame.format.bits - 1))
    return scaled - 1 if values.dtype.kind == "u" else scaled


def _to_telephone(blocks: Iterable[tuple[int, Samples]], channel: int | None) -> Samples:
    """One channel, at 8 kHz. Without `channel`, all must be alike, so that two parties are never mixed."""
    pieces: list[Samples] = []
    for (rate, count), run in itertools.groupby(blocks, lambda block: (block[0], len(block[1]))):
        if pieces:
            raise InputError("damaged: its rate or its number of channels changes part way")
        if not _LOWEST_RATE <= rate <= _HIGHEST_RATE:
            raise InputError(f"its rate, {rate} Hz, is not from {_LOWEST_RATE} to {_HIGHEST_RATE}")
        if channel is not None and not 1 <= channel <= count:
            raise InputError(f"has no channel {channel}, only {count}")
        resampler = None if rate == SAMPLE_RATE else soxr.ResampleStream(rate, SAMPLE_RATE, 1)
        energy = difference = 0.0
        for _, block in run:
            if channel is None and count > 1:
                energy += float(np.square(block).sum())
                difference += float(np.square(block - block[0]).sum())
            samples = block[(channel or 1) - 1].copy()
            pieces.append(resampler.resample_chunk(samples) if resampler else samples)
        if difference > 1e-3 * energy:  # lossy codecs leave the two sides of a mono recording slightly apart
            raise InputError(f"its {count} channels differ; say which is the caller's (channel 1 is the left)")
        if resampler:
            pieces.append(resampler.resample_chunk(np.zeros(0, np.float32), last=True))
    return np.concatenate([np.zeros(0, np.float32), *pieces])
