"""The script of a call that checks a voice."""

import math
from dataclasses import dataclass, field
from random import Random

from ivr.actions import Scored
from ivr.dialogue import Dialogue, Step
from ivr.jobs import BeginAttempt, IsLocked, Score, Succeed, Verdict
from ivr.results import Reason, Result
from ivr.store import Standing, Voice
from verifier.answer import DIGITS, Answer, Check
from verifier.decision import Decision


@dataclass
class Verification:
    dialogue: Dialogue
    rng: Random
    voice: Voice | None = None
    answers: list[Answer] = field(default_factory=list)  # those that matched their prompt
    verdict: Verdict | None = None
    _last_digit: str = ""

    @property
    def digits(self) -> int:
        return sum(len(answer.words) for answer in self.answers)

    def conduct(self, account: str) -> Step[tuple[Result, Reason]]:
        dialogue = self.dialogue
        if (yield from dialogue.run(IsLocked(account))):
            return Result.LOCKED, Reason.TOO_MANY_FAILURES
        yield from dialogue.say("verify")
        standing, self.voice = yield from dialogue.run(BeginAttempt(account))
        if standing is Standing.LOCKED:
            return Result.LOCKED, Reason.TOO_MANY_FAILURES
        # An unknown account is asked for digits too, so that callers cannot list the accounts that exist.
        ending = yield from self._ask_until_sure()
        return ending if self.voice else (Result.REJECTED, Reason.NOT_ENROLLED)

    def _ask_until_sure(self) -> Step[tuple[Result, Reason]]:
        dialogue, settings = self.dialogue, self.dialogue.settings
        point = settings.operating_point
        failed_turns, said_wrong, asked_for_more = 0, False, False
        while True:
            prompt = self._draw(
                (point.min_digits if self.digits < point.min_digits else point.max_digits) - self.digits
            )
            answer = yield from dialogue.ask_digits(prompt)
            if answer is None or answer.check is not Check.MATCH or answer.heard != prompt:
                silent = answer is None or answer.check is Check.NO_SPEECH
                failed_turns += 1
                said_wrong |= not silent
                if failed_turns > settings.retries:
                    return (Result.REJECTED, Reason.WRONG_DIGITS) if said_wrong else (Result.NO_INPUT, Reason.NO_SPEECH)
                yield from dialogue.say("not-heard" if silent else "misheard")
                continue
            self.answers.append(answer)
            if self.digits < point.min_digits:
                continue
            if self.voice is None:
                return Result.REJECTED, Reason.NOT_ENROLLED
            verdict = self.verdict = yield from dialogue.run(Score(self.voice, tuple(self.answers), point))
            dialogue.actions.append(Scored(verdict.decision, verdict.score, verdict.digit_scores))
            if verdict.decision is Decision.ACCEPT and math.isfinite(verdict.score):
                still_enrolled = yield from dialogue.run(Succeed(self.voice))
                return (
                    (Result.VERIFIED, Reason.VOICE_MATCHED)
                    if still_enrolled
                    else (Result.REJECTED, Reason.NOT_ENROLLED)
                )
            if verdict.decision is not Decision.UNSURE or self.digits >= point.max_digits:
                return Result.REJECTED, Reason.VOICE_DIFFERS
            if not asked_for_more:
                asked_for_more = True
                yield from dialogue.say("more")

    def _draw(self, most: int) -> str:
        """No digit follows itself: a retry must be new, and callers run "four four" into one word."""
        prompt = ""
        for _ in range(min(most, self.dialogue.settings.group_size)):
            self._last_digit = self.rng.choice([digit for digit in DIGITS if digit != self._last_digit])
            prompt += self._last_digit
        return prompt
