"""The script of a call that enrols a voice. Nothing is stored until its last step."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from random import Random

from ivr.actions import Question
from ivr.conversation import CallEnded, Step
from ivr.dialogue import KEY_TRIES, Dialogue
from ivr.jobs import CheckCode, SaveEnrolment
from ivr.results import Reason, Result
from verifier.answer import DIGITS, TRIM_MARGIN, Answer, Check
from verifier.audio import Decibels, excerpt, to_pcm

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
    takes: list[tuple[str, bytes]] = field(default_factory=list)  # as PCM, at half the memory of samples
    wrong_codes: int = 0

    @property
    def digits(self) -> int:
        return sum(len(digits) for digits, _ in self.takes)

    def conduct(self, account: str, vouched: bool) -> Step[tuple[Result, Reason]]:
        dialogue = self.dialogue
        code = None if vouched else (yield from self._ask_code(account))
        if not (yield from self._ask_consent()):
            return Result.DECLINED, Reason.CONSENT_REFUSED
        consented_at = dialogue.now
        yield from dialogue.say("enrol")
        yield from self._collect()
        if not are_enough(self.takes, dialogue.settings.enrol_takes):
            return Result.REJECTED, Reason.POOR_SPEECH
        wording = dialogue.prompts.text(CONSENT)
        save = SaveEnrolment(account, code, tuple(self.takes), wording, dialogue.now - consented_at)
        return (yield from dialogue.run(save))

    def _ask_code(self, account: str) -> Step[str]:
        code = ""
        for _ in range(KEY_TRIES):
            code = yield from self.dialogue.ask_number(
                ["bad-code", "ask-code"] if code else ["ask-code"], Question.CODE
            )
            if code and (yield from self.dialogue.run_evenly(CheckCode(account, code))):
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
        size, retakes, silences = settings.enrol_group_size, 0, 0
        while self._wanted():
            prompt = self._draw(size)
            answer = yield from self.dialogue.ask_digits(prompt)
            silences = 0 if answer else silences + 1
            if silences == _SILENCES_IN_A_ROW:
                raise CallEnded(Result.NO_INPUT, Reason.NO_SPEECH)
            complaint = complaint_about(answer) if answer else "not-heard"
            kept = list(usable_takes(answer, prompt)) if answer and not complaint else []
            self.takes += kept
            self.dialogue.turns[-1] = self.dialogue.turns[-1].without_speech()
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
        return _lacking(self.takes, self.dialogue.settings.enrol_takes)

    def _draw(self, size: int) -> str:
        """Different digits, those with the fewest takes first, in random order."""
        wanted = self._wanted()
        chosen = sorted(wanted, key=lambda digit: (-wanted[digit], self.rng.random()))[:size]
        self.rng.shuffle(chosen)
        return "".join(chosen)


def _lacking(takes: Sequence[tuple[str, bytes]], of_each: int) -> Counter[str]:
    return Counter(DIGITS * of_each) - Counter("".join(digits for digits, _ in takes))


def are_enough(takes: Sequence[tuple[str, bytes]], of_each: int) -> bool:
    """A caller with one digit that is hard to recognise can still enrol, from fewer takes of it."""
    return max(_lacking(takes, of_each).values(), default=0) <= of_each // 2


def complaint_about(answer: Answer) -> str:
    """The prompt that says what is wrong with the sound, if anything is."""
    quality = answer.quality
    if quality.clipped > _MOST_CLIPPED:
        return "too-loud"
    if answer.words and (quality.level < _QUIETEST or quality.signal_to_noise < _LEAST_SIGNAL_TO_NOISE):
        return "too-quiet"
    return "not-heard" if answer.check is Check.NO_SPEECH else ""


def usable_takes(answer: Answer, prompt: str) -> Iterator[tuple[str, bytes]]:
    """The runs of words that were both prompted and heard, so that one slip does not cost a whole group."""
    words = answer.words
    runs = SequenceMatcher(None, answer.heard, prompt, autojunk=False).get_matching_blocks()[:-1]
    if 2 * sum(run.size for run in runs) <= max(len(prompt), len(words)):
        return
    for first, _, size in runs:
        after = first + size
        start = max(words[first].start - TRIM_MARGIN, words[first - 1].end if first else 0)
        end = words[after - 1].end + TRIM_MARGIN
        end = min(end, words[after].start) if after < len(words) else end
        yield answer.heard[first:after], to_pcm(excerpt(answer.samples, start, end))
