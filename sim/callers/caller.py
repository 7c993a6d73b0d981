"""A simulated caller: a frame in and a frame out, on any transport.

It cannot understand speech, so it learns what it was asked by observing its own session's actions.
"""

import time
import uuid
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

import numpy as np

from ivr.audio import FRAME, FRAME_BYTES, SILENCE
from ivr.results import CallRequest, Outcome
from ivr.session.actions import Action, Finish, Play, Question, RunJob, SpeechEnded, StopPlaying
from ivr.session.enrolment import AGREE_KEY
from ivr.telephony.driver import VerdictTimer
from sim.callers.lines import Echo
from sim.callers.speakers import silence
from verifier.audio import Samples, Seconds, from_pcm, to_pcm
from verifier.audio.channel import Line

_BACKGROUND: Seconds = 3
_BEFORE_WORDS: Seconds = 0.1
_AFTER_WORDS: Seconds = 0.3
_BETWEEN_KEYS: Seconds = 0.3


def new_call_id() -> str:
    return str(uuid.uuid4())


@dataclass(eq=False)
class Caller:
    request: CallRequest
    say: Callable[[str], Samples | None]  # the answer to a prompt's digits; None hangs up
    line: Line
    level: float  # the speaker's RMS, against which the line sets its noise
    rng: np.random.Generator
    keys: dict[Question, str] = field(default_factory=lambda: {Question.CONSENT: AGREE_KEY})
    reaction: tuple[Seconds, Seconds] = (-0.1, 0.8)  # after a prompt's end; below 0 speaks over it
    echo: Echo | None = None
    recording: list[bytes] | None = None  # give a list to collect the call, both sides mixed
    digit_source: Random | None = None  # draws the prompts on the memory transport, so that a seed repeats a run

    outcome: Outcome | None = field(default=None, init=False)
    hung_up: bool = field(default=False, init=False)
    verdict: VerdictTimer = field(default_factory=VerdictTimer, init=False)  # in real time
    transcript: list[tuple[Seconds, Action]] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self._frame = 0
        self._observed: deque[Action] = deque()
        self._background = to_pcm(self.line.carry(silence(_BACKGROUND), self.rng, self.level))
        self._speech = self._unfinished = self._echo = _Track(0, b"")
        self._presses: deque[tuple[int, str]] = deque()
        self._received = bytearray()

    @property
    def elapsed(self) -> Seconds:
        return self._frame * FRAME

    def observe(self, action: Action) -> None:
        """Quick, and safe to call from the server's thread: answers are prepared in `exchange`."""
        if not self.hung_up:
            self.verdict.observe(action, time.perf_counter())
        if isinstance(action, RunJob | SpeechEnded):
            return
        if isinstance(action, Finish):
            self.outcome = action.outcome
        self.transcript.append((self.elapsed, action))
        self._observed.append(action)

    def exchange(self, received: bytes) -> tuple[bytes, str]:
        """Due every 20 ms. Takes the audio that came since last time, and gives a frame and perhaps a key."""
        while self._observed:
            self._react(self._observed.popleft())
        start = self._frame * FRAME_BYTES % len(self._background)
        speech = self._unfinished.at(self._frame) or self._speech.at(self._frame)
        frame = speech or self._background[start : start + FRAME_BYTES]
        if echo := self._echo.at(self._frame):
            frame = _mix(frame, echo)
        key = self._presses.popleft()[1] if self._presses and self._presses[0][0] <= self._frame else ""
        if self.recording is not None:
            self._received += received
            self.recording.append(_mix(frame, bytes(self._received[:FRAME_BYTES]).ljust(FRAME_BYTES, b"\0")))
            del self._received[:FRAME_BYTES]
        self._frame += 1
        return frame, key

    def _react(self, action: Action) -> None:
        if self.echo and isinstance(action, Play | StopPlaying):
            self._start_echo(self.echo, action.pcm if isinstance(action, Play) else SILENCE)
        if not isinstance(action, Play) or action.asks is None:
            return
        delay = action.duration + self.rng.uniform(*self.reaction)
        if action.asks is not Question.DIGITS:
            keys = self.keys.get(action.asks, "")
            self._presses = deque((self._after(delay + n * _BETWEEN_KEYS), key) for n, key in enumerate(keys))
        elif (words := self.say(action.digits)) is None:
            self.hung_up = True
        else:
            padded = np.concatenate([silence(_BEFORE_WORDS), words, silence(_AFTER_WORDS)])
            self._unfinished = self._speech  # a new prompt does not stop a caller in mid-answer
            start = max(self._after(delay - _BEFORE_WORDS), self._speech.start + len(self._speech.pcm) // FRAME_BYTES)
            self._speech = _Track(start, to_pcm(self.line.carry(padded, self.rng, self.level)))

    def _start_echo(self, echo: Echo, prompt: bytes) -> None:
        returned = echo.path.carry(np.concatenate([from_pcm(prompt), silence(_AFTER_WORDS)]), self.rng)
        in_flight = self._echo.pcm[(self._frame - self._echo.start) * FRAME_BYTES :]
        delay = 2 * len(silence(echo.delay))
        pcm = in_flight[:delay].ljust(delay, b"\0") + to_pcm(returned * np.float32(10 ** (-echo.loss / 20)))
        self._echo = _Track(self._frame, pcm)

    def _after(self, delay: Seconds) -> int:
        return self._frame + max(0, round(delay / FRAME))


@dataclass(frozen=True)
class _Track:
    start: int
    pcm: bytes

    def at(self, frame: int) -> bytes:
        """Empty outside the track."""
        position = (frame - self.start) * FRAME_BYTES
        return self.pcm[position : position + FRAME_BYTES] if 0 <= position <= len(self.pcm) - FRAME_BYTES else b""


def _mix(one: bytes, other: bytes) -> bytes:
    return to_pcm(from_pcm(one) + from_pcm(other))
