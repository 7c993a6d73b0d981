"""The script of a call that enrols a voice. Nothing is stored until its last step."""

from collections import Counter
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from random import Random

from ivr.results import CallRequest, Ending, Reason, Result
from ivr.session.actions import Question
from ivr.session.dialogue import KEY_TRIES, CallEnded, Dialogue, Step
from ivr.session.jobs import CheckCode, FindAccount, SaveEnrolment
from verifier.audio import Decibels, Quality
from verifier.types import DIGITS, Check

AGREE_KEY, DECLINE_KEY = "1", "2"
CONSENT = ("consent", "ask-consent")
_MOST_CLIPPED = 0.01
_QUIETEST: Decibels = -45
_LEAST_SIGNAL_TO_NOISE: Decibels = 8
_SILENCES_IN_A_ROW = 3


@dataclass
class Enrolment:
    dialogue: Dialogue
    rng: Random
    digits: str = ""  # all that can be enrolled from so far
    wrong_codes: int = 0
    _usable: list[int] = field(default_factory=list)  # the numbers of the answers that hold them

    def conduct(self, request: CallRequest, vouched: bool) -> Step[Ending]:
        dialogue = self.dialogue
        # Erasure destroys an account's code. Without one, the id shows whether it is still the same account.
        code = None if vouched else (yield from self._ask_code(request.account))
        account_id = (yield from dialogue.run(FindAccount(request.call_id, request.account))) if vouched else None
        if not (yield from self._ask_consent()):
            return Result.DECLINED, Reason.CONSENT_REFUSED
        consented_at = dialogue.now
        yield from dialogue.say("enrol")
        yield from self._collect()
        if not are_enough(self.digits, dialogue.settings.enrol_takes):
            return Result.REJECTED, Reason.POOR_SPEECH
        consent = dialogue.prompts.text(CONSENT), dialogue.now - consented_at
        save = SaveEnrolment(request.call_id, request, code, account_id, tuple(self._usable), *consent)
        return (yield from dialogue.run(save))

    def _ask_code(self, account: str) -> Step[str]:
        code = ""
        for _ in range(KEY_TRIES):
            code = yield from self.dialogue.ask_number(
                ["bad-code", "ask-code"] if code else ["ask-code"], Question.CODE
            )
            if code and (yield from self.dialogue.run_evenly(CheckCode(self.dialogue.call_id, account, code))):
                return code
            self.wrong_codes += bool(code)
        if self.wrong_codes:
            raise CallEnded(Result.REJECTED, Reason.BAD_CODE)
        raise CallEnded(Result.NO_INPUT, Reason.NO_CODE)

    def _ask_consent(self) -> Step[bool]:
        for attempt in range(KEY_TRIES):
            names = CONSENT[-1:] if attempt else CONSENT
            if key := (yield from self.dialogue.ask_choice(names, Question.CONSENT, AGREE_KEY + DECLINE_KEY)):
                return key == AGREE_KEY
        raise CallEnded(Result.NO_INPUT, Reason.NO_CONSENT)

    def _collect(self) -> Step[None]:
        settings = self.dialogue.settings
        size = settings.enrol_group_size
        retakes = silences = 0
        while self._wanted():
            prompt = self._draw(size)
            answer = yield from self.dialogue.ask_digits(prompt)
            silences = 0 if answer else silences + 1
            if silences == _SILENCES_IN_A_ROW:
                raise CallEnded(Result.NO_INPUT, Reason.NO_SPEECH)
            complaint = complaint_about(answer.check, answer.heard, answer.quality) if answer else "not-heard"
            kept = usable_runs(answer.heard, prompt) if answer and not complaint else []
            if answer and kept:
                self.digits += "".join(answer.heard[run] for run in kept)
                self._usable.append(answer.number)
            if answer and answer.check is Check.MATCH and kept:
                size = min(size + 1, settings.enrol_group_size)
                continue
            retakes += 1
            if retakes > settings.enrol_retakes:
                return
            if not kept:
                size = max(size - 1, min(2, size))
                yield from self.dialogue.say(complaint or "misheard")

    def _wanted(self) -> Counter[str]:
        return _lacking(self.digits, self.dialogue.settings.enrol_takes)

    def _draw(self, size: int) -> str:
        """Different digits, those with the fewest takes first, in random order."""
        wanted = self._wanted()
        chosen = sorted(wanted, key=lambda digit: (-wanted[digit], self.rng.random()))[:size]
        self.rng.shuffle(chosen)
        return "".join(chosen)


def _lacking(digits: str, of_each: int) -> Counter[str]:
    return Counter(DIGITS * of_each) - Counter(digits)


def are_enough(digits: str, of_each: int) -> bool:
    """A caller with one digit that is hard to recognise can still enrol, from fewer takes of it."""
    return max(_lacking(digits, of_each).values(), default=0) <= of_each // 2


def complaint_about(check: Check, heard: str, quality: Quality) -> str:
    """The prompt that says what is wrong with an answer's sound, if anything is."""
    if quality.clipped > _MOST_CLIPPED:
        return "too-loud"
    if heard and (quality.level < _QUIETEST or quality.signal_to_noise < _LEAST_SIGNAL_TO_NOISE):
        return "too-quiet"
    return "not-heard" if check is Check.NO_SPEECH else ""


def usable_runs(heard: str, prompt: str) -> list[slice]:
    """The runs of words that were both prompted and heard, so that one slip does not cost a whole group."""
    runs = SequenceMatcher(None, heard, prompt, autojunk=False).get_matching_blocks()[:-1]
    if 2 * sum(run.size for run in runs) <= max(len(prompt), len(heard)):
        return []
    return [slice(first, first + size) for first, _, size in runs]
