"""Asking a caller for keys, and for spoken digits."""

from collections.abc import Callable, Sequence

from ivr.actions import Heard, Question, SpeechEnded, StopPlaying
from ivr.call_record import Turn
from ivr.conversation import END_KEY, LONGEST_NUMBER, OPERATOR_KEY, REPEAT_KEY, CallEnded, Conversation, Step
from ivr.endpointing import MARGIN
from ivr.events import Event
from ivr.jobs import Hear
from ivr.playout import LONGEST_DELAY
from ivr.results import Reason, Result
from ivr.settings import CallSettings
from prompts.catalogue import PromptSet
from verifier.answer import Answer, Check
from verifier.audio import SAMPLE_RATE, Seconds

_PAUSE_IN_ANSWER: Seconds = 2
_TIME_PER_DIGIT: Seconds = 1.5
_KEY_DELAY: Seconds = 0.05  # a key must stop its prompt at once
KEY_TRIES = 3


class Dialogue(Conversation):
    def __init__(self, settings: CallSettings, prompts: PromptSet) -> None:
        super().__init__(settings, prompts)
        self.turns: list[Turn] = []
        self._early: tuple[int, Answer | None] | None = None  # a pause, by its `speech_end`, and what it held
        self._end_is_noted = False

    def receive(self, event: Event, now: Seconds) -> None:
        super().receive(event, now)
        # The script may be waiting for a job, and observers must not be told late.
        if self._early and self._endpointer.speech_has_ended(now):
            self._note_end()

    def due(self) -> Seconds:
        """When a pause in the caller's speech, or its end, could next be found."""
        return min(self._endpointer.next_change(self.now), self.now + MARGIN)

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

    def ask_digits(self, digits: str, look_ahead: Callable[[Answer], Step[None]] | None = None) -> Step[Answer | None]:
        """What the caller said, from the start of the prompt on. None if they made no sound.

        A single digit is heard at the first pause, and given to `look_ahead`, while the wait for a further sound goes
        on. If one comes, that answer is dropped.
        """
        self._start_prompt(digits, Question.DIGITS)
        listener = self._endpointer
        listener.open(self.now)
        answer: Answer | None = None
        deadline = self._prompt_ends_at + self.settings.answer_timeout
        while True:
            if self._wants_repeat():
                self.play(digits, Question.DIGITS)
                listener.open(self.now)
                self._early, self._end_is_noted = None, False
                answer, deadline = None, self._prompt_ends_at + self.settings.answer_timeout
            cap = self._prompt_ends_at + self.settings.answer_timeout + _TIME_PER_DIGIT * (len(digits) + 1)
            if not listener.has_new_speech:
                if self.now > min(deadline, cap):
                    break
            elif self.now > cap or (self.now >= self._prompt_ends_at and listener.speech_has_ended(self.now)):
                too_long = self.now > cap
                latest = yield from self._hear_to_the_end(digits, look_ahead is not None)
                if not latest.words:
                    listener.forget_judged()
                    answer = answer or latest
                else:
                    answer = latest
                    if answer.check is Check.MATCH or len(answer.words) >= len(digits):
                        break
                if too_long:
                    break
                pause_ends = self.now + _PAUSE_IN_ANSWER
                deadline = pause_ends if answer and answer.words else max(deadline, pause_ends)
            elif len(digits) == 1 and self.now >= self._prompt_ends_at and self._is_at_new_pause():
                yield from self._hear_early(digits, look_ahead)
                self._check_line()
                continue  # the speech may have ended while the jobs ran
            yield from self._wait(self._prompt_ends_at if self.now < self._prompt_ends_at else min(deadline, cap))
        listener.close()
        heard, check = (answer.heard, answer.check) if answer else ("", Check.NO_SPEECH)
        self.turns.append(Turn(digits, answer, self.now - self.started_at))
        self.actions.append(Heard(digits, heard, check))
        return answer

    def _is_at_new_pause(self) -> bool:
        is_heard = self._early is not None and self._early[0] == self._endpointer.speech_end
        return not is_heard and self._endpointer.speech_has_paused(self.now)

    def _hear_early(self, digits: str, look_ahead: Callable[[Answer], Step[None]] | None) -> Step[None]:
        pause = self._endpointer.speech_end
        self._early, self._end_is_noted = (pause, None), False
        answer = yield from self.run(self._hearing(digits, look_ahead is not None))
        self._early = pause, answer
        if look_ahead and Turn(digits, answer).matched:
            yield from look_ahead(answer)

    def _hear_to_the_end(self, digits: str, may_decide: bool) -> Step[Answer]:
        self._note_end()
        self._endpointer.mark_judged()
        pause, answer = self._early or (0, None)
        self._early, self._end_is_noted = None, False
        if answer and pause == self._endpointer.speech_end:
            return answer
        return (yield from self.run(self._hearing(digits, may_decide)))

    def _note_end(self) -> None:
        if not self._end_is_noted:
            self._end_is_noted = True
            self.actions.append(SpeechEnded())

    def _hearing(self, digits: str, may_decide: bool) -> Hear:
        pcm, starts_at = self._endpointer.cut(self.now)
        played = ((time - starts_at, prompt) for time, prompt in self._played)
        may_echo = tuple(each for each in played if each[0] + len(each[1]) / 2 / SAMPLE_RATE > -LONGEST_DELAY)
        return Hear(digits, pcm, may_echo, may_decide)

    def _next_key(self) -> Step[str]:
        while not self._keys:
            if self.now > self._prompt_ends_at + self.settings.key_timeout:
                return ""
            yield from self._wait(self.now + _KEY_DELAY)
        if self.now < self._prompt_ends_at:
            self.actions.append(StopPlaying())
        self._prompt_ends_at = self.now
        return self._keys.popleft()
