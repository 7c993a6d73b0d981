"""What a driver tells a session. Each goes to `Session.handle` with the time on the driver's clock."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Audio:
    """The caller's side of the line as 8 kHz s16le, in pieces of any size."""

    pcm: bytes = field(repr=False)


@dataclass(frozen=True, slots=True)
class Key:
    key: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Tick:
    """Due every 20 ms until the call is hung up, whether or not audio arrives."""


@dataclass(frozen=True, slots=True)
class HungUp:
    """The line is gone. The session may still ask for jobs before it finishes."""


@dataclass(frozen=True, slots=True)
class JobDone:
    result: object = field(repr=False)


@dataclass(frozen=True, slots=True)
class JobFailed:
    error: Exception


Event = Audio | Key | Tick | HungUp | JobDone | JobFailed
