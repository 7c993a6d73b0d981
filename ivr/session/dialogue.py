"""The steps that calls are made of: say something, ask for keys or digits, run a job.

Each is a generator that yields until enough events have arrived, so that a call reads from top to bottom. It yields
the time at which it could next act unprompted.
"""

from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import TypeVar, cast

from ivr.audio import LONGEST_DELAY
from ivr.audio.endpointing import Endpointer
from ivr.audio.prompts import PromptSet
from ivr.results import Ending, Reason, Result
from ivr.session.actions import Action, Heard, Play, Question, RunJob, SpeechEnded, StopPlaying
from ivr.session.events import Audio, Event, HungUp, JobDone, JobFailed, KeyPress
from ivr.session.jobs import LONGEST_JOB, Attempt, Hear, Job, Recognition, Resend, Turn
from ivr.settings import CallSettings
from verifier.audio import Seconds
from verifier.types import Check

T = TypeVar("T")
Step = Generator[Seconds, None, T]

LONGEST_CALL: Seconds = 600
LONGEST_NUMBER = 64
MOST_REPEATS = 3
KEY_TRIES = 3
REPEAT_KEY, OPERATOR_KEY, END_KEY = "*", "0", "#"
# Longer than the store takes, so that a caller cannot tell by the pause what it found.
EVEN_PAUSE: Seconds = 0.3
_BETWEEN_PROMPTS: Seconds = 0.25
_HOLD_REMINDER: Seconds = 10
_PAUSE_IN_ANSWER: Seconds = 2
_TIME_PER_DIGIT: Seconds = 1.5
_KEY_DELAY: Seconds = 0.05  # a key must stop its prompt at once


class CallEnded(Exception):
    """Cuts a call short from any step."""

    def __init__(self, result: Result, reason: Reason) -> None:
        super().__init__(result, reason)
        self.ending: Ending = result, reason


@dataclass
class _LookAhead:
    """A pause at which the speech so far was heard, before it is known to be the caller's whole turn."""

    speech_end: int
    recognition: Recognition | None = None  # once the job is done
    has_ended: bool = False  # the pause has lasted, and observers have been told


class Dialogue:
    def __init__(self, call_id: str, settings: CallSettings, prompts: PromptSet) -> None:
        self.call_id = call_id
        self.settings = settings
        self.prompts = prompts
        self.actions: list[Action] = []
        self.turns: list[Turn] = []
        self.start(0)
        self._endpointer = Endpointer()
        self._keys: deque[str] = deque()
        self._played: list[tuple[Seconds, Seconds, tuple[str, ...]]] = []  # the start, end and names of recent prompts
        self._repeats = 0
        self._hang_up: HungUp | None = None
        self._job_running = False
        self._job_end: JobDone | JobFailed | None = None
        self._sent: list[Hear] = []
        self._last_cut: tuple[Seconds, bytes] = (-1, b"")
        self._look_ahead: _LookAhead | None = None

    def start(self, now: Seconds) -> None:
        self.now = self.started_at = self._prompt_ends_at = now

    def receive(self, event: Event, now: Seconds) -> None:
        self.now = now
        if isinstance(event, Audio):
            self._endpointer.feed(event.pcm, now)
        elif isinstance(event, KeyPress):
            if len(event.key) == 1 and len(self._keys) < 2 * LONGEST_NUMBER:
                self._keys.append(event.key)
        elif isinstance(event, HungUp):
            self._hang_up = event
        elif isinstance(event, JobDone | JobFailed) and self._job_running:
            self._job_running = False
            self._job_end = event
        # The script may be waiting for the look-ahead's job, and observers must not be told late.
        if (ahead := self._look_ahead) and not ahead.has_ended and self._endpointer.speech_has_ended(now):
            ahead.has_ended = True
            self.actions.append(SpeechEnded())

    @property
    def hears_speech(self) -> bool:
        return self._endpointer.has_new_speech

    def next_change(self) -> Seconds:
        """When a pause in the caller's speech so far, or its end, could be found."""
        return self._endpointer.next_change(self.now)

    # Jobs

    def run(self, job: Job[T]) -> Step[T]:
        """Outlasts a hang-up, so that the call's outcome agrees with what the job did."""
        last_chance = self.now + LONGEST_JOB
        while isinstance(result := (yield from self._run_once(job)), Resend):
            for earlier in self._sent:
                yield from self._run_once(earlier)
                if self.now > last_chance:
                    raise CallEnded(Result.ERROR, Reason.TIMED_OUT)
        return cast(T, result)

    def run_evenly(self, job: Job[T]) -> Step[T]:
        """Takes as long whatever the job finds."""
        ends_at = self.now + EVEN_PAUSE
        result = yield from self.run(job)
        yield from self.pause_until(ends_at)
        return result

    def _run_once(self, job: Job[T]) -> Step[object]:
        """A job may save for as long as it would be awaited, so even one that is sent again gets all that time."""
        deadline = self.now + LONGEST_JOB
        self._job_running = True
        self.actions.append(RunJob(job))
        while self._job_running:
            if self.now > deadline:
                raise CallEnded(Result.ERROR, Reason.TIMED_OUT)
            yield deadline
        if not isinstance(self._job_end, JobDone):
            raise CallEnded(Result.ERROR, Reason.FAULT)
        return self._job_end.result

    # Speaking

    def say(self, *names: str) -> Step[None]:
        self._start_prompt(names)
        while self.now < self._prompt_ends_at + _BETWEEN_PROMPTS:
            if self._wants_repeat():
                self.play(names)
            yield from self._wait(self._prompt_ends_at + _BETWEEN_PROMPTS)

    def play(self, names: Sequence[str], asks: Question | None = None) -> None:
        """Starts the prompts, and does not wait for their end."""
        if self._hang_up:
            return
        digits = "".join(names) if asks is Question.DIGITS else ""
        play = Play(self.prompts.text(names), self.prompts.pcm(names), asks, digits)
        self._prompt_ends_at = self.now + play.duration
        self._played = [*self._played[-2:], (self.now, self._prompt_ends_at, tuple(names))]
        self.actions.append(play)

    def play_out(self) -> Step[None]:
        yield from self.pause_until(self._prompt_ends_at + _BETWEEN_PROMPTS)

    def hold(self, length: Seconds) -> Step[None]:
        """No key cuts this short, and keys pressed meanwhile are dropped."""
        ends_at = self.now + length
        while self.now < ends_at and not self._hang_up:
            self.play(["wait"])
            yield from self.pause_until(min(ends_at, self.now + _HOLD_REMINDER))
            self._keys.clear()

    def pause_until(self, time: Seconds) -> Step[None]:
        while self.now < time and not self._hang_up:
            yield time

    def _start_prompt(self, names: Sequence[str], asks: Question | None = None) -> None:
        self._check_line()
        self._repeats = 0
        self.play(names, asks)

    def _wait(self, until: Seconds) -> Step[None]:
        self._check_line()
        yield until
        self._check_line()

    def _check_line(self) -> None:
        if self._hang_up and self._hang_up.by_server:
            raise CallEnded(Result.ERROR, Reason.FAULT)
        if self._hang_up:
            raise CallEnded(Result.NO_INPUT, Reason.HUNG_UP)
        if self.now > self.started_at + LONGEST_CALL:
            raise CallEnded(Result.NO_INPUT, Reason.TIMED_OUT)

    # Keys

    def ask_number(self, names: Sequence[str], asks: Question) -> Step[str]:
        """Keys up to # or a pause. Empty if there were none, or too many."""
        self._start_prompt(names, asks)
        number = ""
        while (key := (yield from self._next_key())) not in ("", END_KEY):
            if key.isdecimal():
                number = (number + key)[: LONGEST_NUMBER + 1]
            elif key == REPEAT_KEY:
                number = ""
                if self._may_repeat():
                    self.play(names, asks)
        return number if len(number) <= LONGEST_NUMBER else ""

    def ask_choice(self, names: Sequence[str], asks: Question, choices: str) -> Step[str]:
        """One of the keys in `choices`. Empty after any other key, or none."""
        self._keys.clear()
        self._start_prompt(names, asks)
        while (key := (yield from self._next_key())) == REPEAT_KEY and self._may_repeat():
            self.play(names, asks)
        if key == OPERATOR_KEY:
            raise CallEnded(Result.OPERATOR, Reason.CALLER_ASKED)
        return key if key in choices else ""

    def _next_key(self) -> Step[str]:
        while not self._keys:
            if self.now > self._prompt_ends_at + self.settings.key_timeout:
                return ""
            yield from self._wait(self.now + _KEY_DELAY)
        if self.now < self._prompt_ends_at:
            self.actions.append(StopPlaying())
        self._prompt_ends_at = self.now
        return self._keys.popleft()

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

    # Spoken digits

    def ask_digits(self, digits: str, account: str = "", attempt: Attempt | None = None) -> Step[Recognition | None]:
        """What the caller said, from the start of the prompt on. None if they made no sound.

        With `attempt`, an answer that matches is scored too. A single digit is heard at the first pause, while the
        wait for a further sound goes on. If one comes, that look-ahead is dropped.
        """
        self._start_prompt(digits, Question.DIGITS)
        endpointer = self._endpointer
        endpointer.open(self.now)
        answer: Recognition | None = None
        deadline = self._prompt_ends_at + self.settings.answer_timeout
        while True:
            if self._wants_repeat():
                self.play(digits, Question.DIGITS)
                endpointer.open(self.now)
                self._look_ahead = answer = None
                deadline = self._prompt_ends_at + self.settings.answer_timeout
            cap = self._prompt_ends_at + self.settings.answer_timeout + _TIME_PER_DIGIT * (len(digits) + 1)
            prompt_is_over = self.now >= self._prompt_ends_at
            if not endpointer.has_new_speech:
                if self.now > min(deadline, cap):
                    break
            elif (too_long := self.now > cap) or (prompt_is_over and endpointer.speech_has_ended(self.now)):
                latest = self._end_speech() or (yield from self._hear(digits, answer, account, attempt))
                if not latest.heard:
                    endpointer.forget_judged()
                answer = latest if latest.heard else answer or latest
                if too_long or latest.check is Check.MATCH or len(latest.heard) >= len(digits):
                    break
                pause_ends = self.now + _PAUSE_IN_ANSWER
                deadline = pause_ends if answer.heard else max(deadline, pause_ends)
            elif len(digits) == 1 and prompt_is_over and self._is_at_new_pause():
                ahead = self._look_ahead = _LookAhead(endpointer.speech_end)
                ahead.recognition = yield from self._hear(digits, answer, account, attempt)
                self._check_line()
                continue  # the speech may have ended while the job ran
            yield from self._wait(min(deadline, cap) if self.now >= self._prompt_ends_at else self._prompt_ends_at)
        endpointer.close()
        self.turns.append(Turn(digits, answer.number if answer else None, self.now - self.started_at))
        self.actions.append(Heard(digits, answer.heard, answer.check) if answer else Heard(digits, "", Check.NO_SPEECH))
        return answer

    def _is_at_new_pause(self) -> bool:
        is_heard = self._look_ahead is not None and self._look_ahead.speech_end == self._endpointer.speech_end
        return not is_heard and self._endpointer.speech_has_paused(self.now)

    def _end_speech(self) -> Recognition | None:
        """The look-ahead's result, if the caller has made no sound since."""
        ahead, self._look_ahead = self._look_ahead, None
        if not (ahead and ahead.has_ended):
            self.actions.append(SpeechEnded())
        self._endpointer.mark_judged()
        return ahead.recognition if ahead and ahead.speech_end == self._endpointer.speech_end else None

    def _hear(
        self, digits: str, answer: Recognition | None, account: str, attempt: Attempt | None
    ) -> Step[Recognition]:
        """`answer` is the turn's so far."""
        pcm, starts_at = self._endpointer.cut(self.now)
        last_start, last_pcm = self._last_cut
        continues = starts_at == last_start and pcm.startswith(last_pcm)
        self._last_cut = starts_at, pcm
        played = tuple((at - starts_at, names) for at, end, names in self._played if end > starts_at - LONGEST_DELAY)
        kept = tuple(each.number for each in (*self.turns, answer) if each and each.number is not None)
        new_pcm = pcm[len(last_pcm) :] if continues else pcm
        job = Hear(self.call_id, len(self._sent), digits, new_pcm, continues, played, kept, account, attempt)
        recognition = yield from self.run(job)
        self._sent.append(job)
        return recognition
