"""What a driver tells a session. Each goes to `Session.handle` with the time on the driver's clock."""

from collections.abc import Callable
from dataclasses import dataclass, field

from verifier.audio import Seconds


@dataclass(frozen=True, slots=True)
class Audio:
    """The caller's side of the line as 8 kHz s16le, in pieces of any size."""

    pcm: bytes = field(repr=False)


@dataclass(frozen=True, slots=True)
class KeyPress:
    key: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Tick:
    """The time, when nothing else has happened by `Session.due`."""


@dataclass(frozen=True, slots=True)
class HungUp:
    """The line is gone. The session may still ask for jobs before it finishes."""

    by_server: bool = False  # it had to stop, so the caller is not to blame


@dataclass(frozen=True, slots=True)
class JobDone:
    result: object = field(repr=False)


@dataclass(frozen=True, slots=True)
class JobFailed:
    error: Exception


Event = Audio | KeyPress | Tick | HungUp | JobDone | JobFailed
Listener = Callable[[Event, Seconds], Seconds]  # takes the time, and gives that by which it must be told more
