"""What a session asks of its driver, or tells it. In order, a call's actions are its transcript."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

from ivr.audio import FRAME_BYTES, SILENCE
from ivr.results import Outcome
from verifier.audio import SAMPLE_RATE, Seconds
from verifier.decision import Decision
from verifier.types import Check

if TYPE_CHECKING:
    from ivr.session.jobs import Job


class Question(StrEnum):
    ACCOUNT = "account"
    CODE = "code"
    CONSENT = "consent"
    DIGITS = "digits"


@dataclass(frozen=True)
class Play:
    """Send this audio, 8 kHz s16le, starting now and in place of anything still playing."""

    text: str
    pcm: bytes = field(repr=False)
    asks: Question | None = None
    digits: str = ""  # those to be said, if it asks for digits

    @property
    def duration(self) -> Seconds:
        return len(self.pcm) / 2 / SAMPLE_RATE


@dataclass(frozen=True)
class StopPlaying:
    pass


@dataclass(frozen=True)
class RunJob:
    """Give this to `JobRunner.run`, off the event loop, and the event that it returns to the session.

    One runs at a time: if an earlier one has not ended, it is cancelled, and its result must not be passed on.
    """

    job: "Job[Any]"


@dataclass(frozen=True)
class SpeechEnded:
    """For observers: the caller has been quiet for long enough to have finished."""


@dataclass(frozen=True)
class Heard:
    """For observers: how a turn ended."""

    prompt: str
    heard: str
    check: Check


@dataclass(frozen=True)
class Scored:
    """For observers: how the digits so far compare with the account's voice."""

    decision: Decision
    score: float
    digit_scores: tuple[float, ...]


@dataclass(frozen=True)
class Decided:
    """The outcome is final. Closing words follow."""

    outcome: Outcome


@dataclass(frozen=True)
class Finish:
    """The last action, exactly once: hand the call back to the dialplan."""

    outcome: Outcome


Action = Play | StopPlaying | RunJob | SpeechEnded | Heard | Scored | Decided | Finish


class Playout:
    """What is being played: `frames` gives each next 20 ms, after `header`, and silence between prompts."""

    def __init__(self, header: bytes = b"") -> None:
        self._header = header
        self.apply(StopPlaying())

    def apply(self, action: Action) -> None:
        """Takes every action, and ignores those that are not about playing."""
        if isinstance(action, Play | StopPlaying):
            prompt = _cut_into_frames(action.pcm, self._header) if isinstance(action, Play) else ()
            self.frames: Iterator[bytes] = chain(prompt, repeat(self._header + SILENCE))


@lru_cache(maxsize=64)
def _cut_into_frames(pcm: bytes, header: bytes) -> tuple[bytes, ...]:
    return tuple(
        header + pcm[at : at + FRAME_BYTES].ljust(FRAME_BYTES, b"\0") for at in range(0, len(pcm), FRAME_BYTES)
    )
