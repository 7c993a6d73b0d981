"""Asking a caller for keys, and for spoken digits."""

from collections.abc import Sequence

from ivr.actions import Heard, Question, StopPlaying
from ivr.call_record import Turn
from ivr.conversation import END_KEY, LONGEST_NUMBER, OPERATOR_KEY, REPEAT_KEY, CallEnded, Conversation, Step
from ivr.jobs import Hear
from ivr.results import Reason, Result
from ivr.settings import CallSettings
from prompts.catalogue import PromptSet
from verifier.answer import Answer, Check
from verifier.audio import Seconds

_PAUSE_IN_ANSWER: Seconds = 2
_TIME_PER_DIGIT: Seconds = 1.5
KEY_TRIES = 3


class Dialogue(Conversation):
    def __init__(self, settings: CallSettings, prompts: PromptSet) -> None:
        super().__init__(settings, prompts)
        self.turns: list[Turn] = []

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

    def ask_digits(self, digits: str) -> Step[Answer | None]:
        """What the caller said, from the start of the prompt on. None if they made no sound."""
        self._start_prompt(digits, Question.DIGITS)
        listener = self._endpointer
        listener.open(self.now)
        answer: Answer | None = None
        deadline = self._prompt_ends_at + self.settings.answer_timeout
        while True:
            if self._wants_repeat():
                self.play(digits, Question.DIGITS)
                listener.open(self.now)
                answer, deadline = None, self._prompt_ends_at + self.settings.answer_timeout
            cap = self._prompt_ends_at + self.settings.answer_timeout + _TIME_PER_DIGIT * (len(digits) + 1)
            if not listener.has_new_speech:
                if self.now > min(deadline, cap):
                    break
            elif self.now > cap or (self.now >= self._prompt_ends_at and listener.speech_has_ended(self.now)):
                too_long = self.now > cap
                latest = yield from self.run(self._hearing(digits))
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
            yield from self._wait()
        listener.close()
        heard, check = (answer.heard, answer.check) if answer else ("", Check.NO_SPEECH)
        self.turns.append(Turn(digits, answer, self.now - self.started_at))
        self.actions.append(Heard(digits, heard, check))
        return answer

    def _hearing(self, digits: str) -> Hear:
        pcm, speech = self._endpointer.cut(self.now)
        played = tuple((start - self._endpointer.opened_at, prompt) for start, prompt in self._played)
        return Hear(digits, pcm, speech, played)

    def _next_key(self) -> Step[str]:
        while not self._keys:
            if self.now > self._prompt_ends_at + self.settings.key_timeout:
                return ""
            yield from self._wait()
        if self.now < self._prompt_ends_at:
            self.actions.append(StopPlaying())
        self._prompt_ends_at = self.now
        return self._keys.popleft()
