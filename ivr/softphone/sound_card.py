"""A microphone and a speaker through PortAudio, as 8 kHz telephone audio."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import soxr

from ivr.audio import FRAME
from verifier.audio import SAMPLE_RATE, from_pcm, to_pcm
from verifier.errors import InputError, import_extra

_STDERR = 2
_SAMPLE_BYTES = 2


@dataclass(frozen=True)
class Device:
    number: int
    name: str
    rate: int  # the one that it prefers
    channels: dict[str, int]  # the most for "input" and for "output"


class SoundCard:
    """This computer's audio devices."""

    def __init__(self) -> None:
        self._pyaudio = import_extra("pyaudio", "mic")
        with _quietly():
            self._system = self._pyaudio.PyAudio()
        self._playing = io.BytesIO()

    def close(self) -> None:
        self._system.terminate()

    def devices(self) -> list[Device]:
        return [_device(self._system.get_device_info_by_index(n)) for n in range(self._system.get_device_count())]

    def choose(self, direction: str, wanted: str | None) -> Device:
        """The system's default for "input" or "output", or else a device by its number or part of its name."""
        able = [device for device in self.devices() if device.channels[direction]]
        if wanted is None:
            try:
                return _device(getattr(self._system, f"get_default_{direction}_device_info")())
            except OSError:
                raise InputError(f"there is no default audio {direction}; see `dopline phone --devices`") from None
        exact = [device for device in able if wanted in (str(device.number), device.name)]
        found = exact or [device for device in able if not wanted.isdecimal() and wanted.lower() in device.name.lower()]
        if len(found) != 1:
            how_many = "more than one" if found else "no"
            raise InputError(f"{how_many} audio {direction} matches {wanted!r}; see `dopline phone --devices`")
        return found[0]

    @contextmanager
    def running(self, microphone: Device, speaker: Device, on_audio: Callable[[bytes], None]) -> Iterator[None]:
        """Opens both devices meanwhile. `on_audio` is called on PortAudio's thread."""
        rate, channels = self._format(microphone, "input")
        self._speaker_format = self._format(speaker, "output")
        resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1)
        self._playing = io.BytesIO()

        def record(pcm: bytes, *_: object) -> tuple[None, int]:
            on_audio(to_pcm(resampler.resample_chunk(from_pcm(pcm).reshape(-1, channels).mean(axis=1))))
            return None, self._pyaudio.paContinue

        def sound(_: None, frames: int, *__: object) -> tuple[bytes, int]:
            size = frames * self._speaker_format[1] * _SAMPLE_BYTES
            return self._playing.read(size).ljust(size, b"\0"), self._pyaudio.paContinue

        with ExitStack() as streams:
            streams.callback(self._open(speaker, "output", *self._speaker_format, sound).close)
            streams.callback(self._open(microphone, "input", rate, channels, record).close)
            yield

    def play(self, pcm: bytes) -> None:
        """Plays it in place of anything still playing."""
        rate, channels = self._speaker_format
        self._playing = io.BytesIO(to_pcm(np.repeat(soxr.resample(from_pcm(pcm), SAMPLE_RATE, rate), channels)))

    def _format(self, device: Device, direction: str) -> tuple[int, int]:
        """The rate and channels nearest to a telephone's that the device will take."""
        for rate in (SAMPLE_RATE, device.rate):
            for channels in (1, 2, device.channels[direction]):
                asked = {"device": device.number, "channels": channels, "format": self._pyaudio.paInt16}
                try:
                    with _quietly():
                        self._system.is_format_supported(rate, **{f"{direction}_{k}": v for k, v in asked.items()})
                except ValueError:
                    continue
                return rate, channels
        raise InputError(f"the audio {direction} {device.name!r} is busy, or does not take 16-bit audio")

    def _open(self, device: Device, direction: str, rate: int, channels: int, callback: Callable[..., Any]) -> Any:
        try:
            return self._system.open(
                rate,
                channels,
                self._pyaudio.paInt16,
                frames_per_buffer=round(rate * FRAME),
                stream_callback=callback,
                **{direction: True, f"{direction}_device_index": device.number},
            )
        except OSError as error:
            raise InputError(f"cannot open the audio {direction} {device.name!r}: {error.strerror}") from error


def _device(info: dict[str, Any]) -> Device:
    channels = {"input": info["maxInputChannels"], "output": info["maxOutputChannels"]}
    return Device(info["index"], info["name"], round(info["defaultSampleRate"]), channels)


@contextmanager
def _quietly() -> Iterator[None]:
    """ALSA and JACK print a line for each device or format that they try and lack."""
    kept = os.dup(_STDERR)
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), _STDERR)
    try:
        yield
    finally:
        os.dup2(kept, _STDERR)
        os.close(kept)
