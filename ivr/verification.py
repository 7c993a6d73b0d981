"""The script of a call that checks a voice.

An account that is unknown, not enrolled or locked must sound like any other. Its caller is scored against a decoy, and
asked for more digits just when an impostor would be. Only the dialplan is told the difference.
"""

import math
from dataclasses import dataclass, field
from functools import partial
from random import Random

from ivr.actions import Scored
from ivr.attempt import Attempt, BeginAttempt, Score, Screen, Screening, Succeed, Verdict
from ivr.conversation import Step
from ivr.dialogue import Dialogue
from ivr.results import Reason, Result
from ivr.settings import CallSettings
from ivr.store import Policy, Standing, Voice
from verifier.answer import DIGITS, Answer, Check
from verifier.decision import Decision, OperatingPoint

_UNSURE_WITHOUT_DECOY = 0.2
REFUSALS = {
    Standing.LOCKED: (Result.LOCKED, Reason.TOO_MANY_FAILURES),
    Standing.NOT_ENROLLED: (Result.REJECTED, Reason.NOT_ENROLLED),
}


def objection(screening: Screening, settings: CallSettings) -> Reason | None:
    return None if screening.flag is Reason.REPLAYED and not settings.refuse_replays else screening.flag


def draw_digits(rng: Random, count: int, last: str = "") -> str:
    """No digit follows itself: a retry must be new, and callers run "four four" into one word."""
    prompt = ""
    for _ in range(count):
        last = rng.choice([digit for digit in DIGITS if digit != last])
        prompt += last
    return prompt


def under(policy: Policy, result: Result) -> Result:
    is_verdict = result in (Result.VERIFIED, Result.REJECTED, Result.LOCKED)
    return Result.SHADOW if policy.shadow and is_verdict else result


@dataclass(frozen=True)
class _Foreseen:
    """What follows from an answer, worked out before it is known to be the caller's whole turn."""

    answer: Answer
    verdict: Verdict
    screening: Screening | None


@dataclass
class Verification:
    dialogue: Dialogue
    rng: Random
    standing: Standing | None = None  # once the attempt has begun
    policy: Policy | None = None
    voice: Voice | None = None  # the account's own, and never the decoy
    answers: list[Answer] = field(default_factory=list)  # those that matched their prompt
    verdict: Verdict | None = None
    screening: Screening | None = None
    _last_digit: str = ""
    _foreseen: _Foreseen | None = None

    @property
    def digits(self) -> int:
        return sum(len(answer.words) for answer in self.answers)

    def conduct(self, account: str, policy: str) -> Step[tuple[Result, Reason]]:
        dialogue = self.dialogue
        yield from dialogue.say("verify")
        attempt = yield from dialogue.run_evenly(BeginAttempt(account, policy, dialogue.settings.operating_point))
        if attempt is None:
            return Result.ERROR, Reason.UNKNOWN_POLICY
        self.standing, self.policy = attempt.standing, attempt.policy
        self.voice = attempt.voice if attempt.standing is Standing.OPEN else None
        result, reason = yield from self._judge(account, attempt)
        return under(attempt.policy, result), reason

    def _judge(self, account: str, attempt: Attempt) -> Step[tuple[Result, Reason]]:
        result, reason = yield from self._ask_until_sure(account, attempt.voice, attempt.policy.point)
        yield from self.screen(account)
        if result is Result.NO_INPUT:
            return result, reason
        if self.voice is None:
            return REFUSALS.get(attempt.standing, REFUSALS[Standing.NOT_ENROLLED])
        if self.screening and (flag := objection(self.screening, self.dialogue.settings)):
            return Result.REJECTED, flag
        succeed = Succeed(self.voice, attempt.policy.shadow)
        if result is Result.VERIFIED and not (yield from self.dialogue.run(succeed)):
            return Result.REJECTED, Reason.NOT_ENROLLED
        return result, reason

    def screen(self, account: str) -> Step[None]:
        if self.answers and self.screening is None:
            self.screening = yield from self.dialogue.run(Screen(account, tuple(self.answers), self.verdict))

    def _ask_until_sure(self, account: str, voice: Voice | None, point: OperatingPoint) -> Step[tuple[Result, Reason]]:
        dialogue, settings = self.dialogue, self.dialogue.settings
        failed_turns, said_wrong, asked_for_more = 0, False, False
        while True:
            goal = point.min_digits if self.digits < point.min_digits else point.max_digits
            prompt = self._draw(goal - self.digits)
            may_decide = self.digits + len(prompt) >= point.min_digits
            look_ahead = partial(self._look_ahead, account, voice, point) if voice and may_decide else None
            answer = yield from dialogue.ask_digits(prompt, look_ahead)
            if answer is None or not dialogue.turns[-1].matched:
                silent = answer is None or answer.check is Check.NO_SPEECH
                failed_turns += 1
                said_wrong |= not silent
                if failed_turns > settings.retries:
                    return (Result.REJECTED, Reason.WRONG_DIGITS) if said_wrong else (Result.NO_INPUT, Reason.NO_SPEECH)
                yield from dialogue.say("not-heard" if silent else "misheard")
                continue
            self.answers.append(answer)
            self.screening = None
            if self.digits < point.min_digits:
                continue
            if voice:
                decision = yield from self._decide(voice, point)
            else:
                unsure = asked_for_more or self.rng.random() < _UNSURE_WITHOUT_DECOY
                decision = Decision.UNSURE if unsure else Decision.REJECT
            if decision is Decision.ACCEPT:
                return Result.VERIFIED, Reason.VOICE_MATCHED
            if decision is Decision.REJECT or self.digits >= point.max_digits:
                return Result.REJECTED, Reason.VOICE_DIFFERS
            if not asked_for_more:
                asked_for_more = True
                yield from dialogue.say("more")

    def _look_ahead(self, account: str, voice: Voice, point: OperatingPoint, answer: Answer) -> Step[None]:
        answers, screening = (*self.answers, answer), None
        verdict = yield from self.dialogue.run(self._scoring(voice, point, answers))
        if verdict.decision is not Decision.UNSURE:
            screening = yield from self.dialogue.run(Screen(account, answers, verdict))
        self._foreseen = _Foreseen(answer, verdict, screening)

    def _scoring(self, voice: Voice, point: OperatingPoint, answers: tuple[Answer, ...]) -> Score:
        earlier = (self.verdict.digit_scores, self.verdict.looks) if self.verdict else ((), ())
        return Score(voice, answers, point, *earlier)

    def _decide(self, voice: Voice, point: OperatingPoint) -> Step[Decision]:
        if self._foreseen and self._foreseen.answer is self.answers[-1]:
            verdict, self.screening = self._foreseen.verdict, self._foreseen.screening
        else:
            scoring, self.verdict = self._scoring(voice, point, tuple(self.answers)), None
            verdict = yield from self.dialogue.run(scoring)
        self.verdict = verdict
        if not math.isfinite(verdict.score):
            return Decision.REJECT
        if voice is not self.voice:
            return Decision.UNSURE if verdict.decision is Decision.ACCEPT else verdict.decision
        self.dialogue.actions.append(Scored(verdict.decision, verdict.score, verdict.digit_scores))
        return verdict.decision

    def _draw(self, most: int) -> str:
        prompt = draw_digits(self.rng, min(most, self.dialogue.settings.group_size), self._last_digit)
        self._last_digit = prompt[-1]
        return prompt
