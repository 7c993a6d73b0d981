"""The steps that calls are made of: say, wait, run a job. `Dialogue` adds the questions.

Each is a generator that yields until enough events have arrived, so that a call reads from top to bottom. It yields
the time at which it could next act unprompted.
"""

from collections import deque
from collections.abc import Generator, Sequence
from typing import TypeVar, cast

from ivr.actions import Action, Play, Question, RunJob
from ivr.endpointing import Endpointer
from ivr.events import Audio, Event, HungUp, JobDone, JobFailed, Key
from ivr.jobs import Job
from ivr.playout import LONGEST_DELAY
from ivr.results import Reason, Result
from ivr.settings import CallSettings
from prompts.catalogue import PromptSet
from verifier.audio import Seconds

T = TypeVar("T")
Step = Generator[Seconds, None, T]

LONGEST_CALL: Seconds = 600
LONGEST_JOB: Seconds = 20
LONGEST_NUMBER = 64
MOST_REPEATS = 3
REPEAT_KEY, OPERATOR_KEY, END_KEY = "*", "0", "#"
# Longer than the store takes, so that a caller cannot tell by the pause what it found.
EVEN_PAUSE: Seconds = 0.3
_BETWEEN_PROMPTS: Seconds = 0.25
_HOLD_REMINDER: Seconds = 10


class CallEnded(Exception):
    """Cuts a call short from any step."""

    def __init__(self, result: Result, reason: Reason) -> None:
        super().__init__(result, reason)
        self.result, self.reason = result, reason


class Conversation:
    def __init__(self, settings: CallSettings, prompts: PromptSet) -> None:
        self.settings = settings
        self.prompts = prompts
        self.actions: list[Action] = []
        self.start(0)
        self._endpointer = Endpointer()
        self._keys: deque[str] = deque()
        self._played: list[tuple[Seconds, bytes]] = []
        self._repeats = 0
        self._hung_up = False
        self._job_running = False
        self._job_end: JobDone | JobFailed | None = None

    def start(self, now: Seconds) -> None:
        self.now = self.started_at = self._prompt_ends_at = now

    def receive(self, event: Event, now: Seconds) -> None:
        self.now = now
        if isinstance(event, Audio):
            self._endpointer.feed(event.pcm, now)
        elif isinstance(event, Key):
            if len(event.key) == 1 and len(self._keys) < 2 * LONGEST_NUMBER:
                self._keys.append(event.key)
        elif isinstance(event, HungUp):
            self._hung_up = True
        elif isinstance(event, JobDone | JobFailed) and self._job_running:
            self._job_running, self._job_end = False, event

    def run(self, job: Job[T]) -> Step[T]:
        """Outlasts a hang-up, so that the call's outcome agrees with what the job did."""
        # A job that timed out may yet end, and its result must not be taken for this one's.
        if self._job_running:
            raise CallEnded(Result.ERROR, Reason.TIMED_OUT)
        self._job_running, deadline = True, self.now + LONGEST_JOB
        self.actions.append(RunJob(job))
        while self._job_running:
            if self.now > deadline:
                raise CallEnded(Result.ERROR, Reason.TIMED_OUT)
            yield deadline
        end, self._job_end = self._job_end, None
        if not isinstance(end, JobDone):
            raise CallEnded(Result.ERROR, Reason.FAULT)
        return cast(T, end.result)

    def run_evenly(self, job: Job[T]) -> Step[T]:
        ends_at = self.now + EVEN_PAUSE
        result = yield from self.run(job)
        yield from self.pause_until(ends_at)
        return result

    def pause_until(self, time: Seconds) -> Step[None]:
        while self.now < time and not self._hung_up:
            yield time

    def hold(self, length: Seconds) -> Step[None]:
        """No key cuts this short, and keys pressed meanwhile are dropped."""
        ends_at = self.now + length
        while self.now < ends_at and not self._hung_up:
            self.play(["wait"])
            yield from self.pause_until(min(ends_at, self.now + _HOLD_REMINDER))
            self._keys.clear()

    def play(self, names: Sequence[str], asks: Question | None = None) -> None:
        if self._hung_up:
            return
        digits = "".join(names) if asks is Question.DIGITS else ""
        play = Play(self.prompts.text(names), self.prompts.pcm(names), asks, digits)
        self._played = [*self._played[-2:], (self.now, play.pcm)] if self._may_echo() else [(self.now, play.pcm)]
        self._prompt_ends_at = self.now + play.duration
        self.actions.append(play)

    def play_out(self) -> Step[None]:
        yield from self.pause_until(self._prompt_ends_at + _BETWEEN_PROMPTS)

    def say(self, *names: str) -> Step[None]:
        self._start_prompt(names)
        while self.now < self._prompt_ends_at + _BETWEEN_PROMPTS:
            if self._wants_repeat():
                self.play(names)
            yield from self._wait(self._prompt_ends_at + _BETWEEN_PROMPTS)

    def _may_echo(self) -> bool:
        return self.now < self._prompt_ends_at + LONGEST_DELAY + _BETWEEN_PROMPTS

    def _start_prompt(self, names: Sequence[str], asks: Question | None = None) -> None:
        self._check_line()
        self._repeats = 0
        self.play(names, asks)

    def _wants_repeat(self) -> bool:
        if not self._keys:
            return False
        keys = set(self._keys)
        self._keys.clear()
        if OPERATOR_KEY in keys:
            raise CallEnded(Result.OPERATOR, Reason.CALLER_ASKED)
        return REPEAT_KEY in keys and self._may_repeat()

    def _may_repeat(self) -> bool:
        self._repeats += 1
        return self._repeats <= MOST_REPEATS

    def _check_line(self) -> None:
        if self._hung_up:
            raise CallEnded(Result.NO_INPUT, Reason.HUNG_UP)
        if self.now > self.started_at + LONGEST_CALL:
            raise CallEnded(Result.NO_INPUT, Reason.TIMED_OUT)

    def _wait(self, until: Seconds) -> Step[None]:
        self._check_line()
        yield until
        self._check_line()
