"""The script of a call that checks a voice.

An account that is unknown, not enrolled or locked must sound like any other. Its caller is scored against a decoy, and
asked for more digits just when an impostor would be. Only the dialplan is told the difference.
"""

from dataclasses import dataclass
from random import Random

from ivr.results import Ending, Reason, Result, Standing
from ivr.session.actions import Scored
from ivr.session.dialogue import Dialogue, Step
from ivr.session.jobs import Attempt, BeginAttempt, Look
from verifier.decision import Decision
from verifier.types import DIGITS, Check

_UNSURE_WITHOUT_DECOY = 0.2
_DIGITS_DRAWN = 64  # enough for the longest policy, with every retry of the largest group


def draw_digits(rng: Random) -> str:
    """An attempt's digits. None follows itself: a retry must be new, and callers run "four four" into one word."""
    digits = ""
    for _ in range(_DIGITS_DRAWN):
        digits += rng.choice(DIGITS.replace(digits[-1:], ""))
    return digits


@dataclass
class Verification:
    dialogue: Dialogue
    rng: Random
    attempt: Attempt | None = None  # once it has begun
    digits: int = 0  # said as prompted

    def conduct(self, account: str, policy: str) -> Step[Ending | None]:
        """None once the caller has said enough for a verdict, which is for `Conclude` to give."""
        dialogue = self.dialogue
        settings = self.dialogue.settings
        yield from dialogue.say("verify")
        begin = BeginAttempt(dialogue.call_id, account, policy, draw_digits(self.rng))
        attempt = self.attempt = yield from dialogue.run_evenly(begin)
        if attempt is None:
            return Result.ERROR, Reason.UNKNOWN_POLICY
        point = attempt.policy.point
        asked = failed_turns = 0
        said_wrong = asked_for_more = False
        while True:
            goal = point.min_digits if self.digits < point.min_digits else point.max_digits
            prompt = attempt.digits[asked : asked + min(goal - self.digits, settings.group_size)]
            asked += len(prompt)
            may_decide = self.digits + len(prompt) >= point.min_digits
            answer = yield from dialogue.ask_digits(prompt, account, attempt if may_decide else None)
            if answer is None or not answer.matched:
                silent = answer is None or answer.check is Check.NO_SPEECH
                failed_turns += 1
                said_wrong |= not silent
                if failed_turns > settings.retries:
                    return (Result.REJECTED, Reason.WRONG_DIGITS) if said_wrong else (Result.NO_INPUT, Reason.NO_SPEECH)
                yield from dialogue.say("not-heard" if silent else "misheard")
                continue
            self.digits += len(prompt)
            if not may_decide:
                continue
            if not self._wants_more(attempt, answer.look, asked_for_more) or self.digits >= point.max_digits:
                return None
            if not asked_for_more:
                asked_for_more = True
                yield from dialogue.say("more")

    def _wants_more(self, attempt: Attempt, look: Look | None, asked_for_more: bool) -> bool:
        if look is None:
            return asked_for_more or self.rng.random() < _UNSURE_WITHOUT_DECOY
        if attempt.standing is not Standing.OPEN:
            return look.decision is not Decision.REJECT
        self.dialogue.actions.append(Scored(look.decision, look.score, look.digit_scores))
        return look.decision is Decision.UNSURE
