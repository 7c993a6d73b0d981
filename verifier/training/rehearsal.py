"""Enrolments and calls made from training speakers' words, and their scores under systems that never heard them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from verifier.asr.recogniser import BuiltInRecogniser
from verifier.audio import Samples
from verifier.decision import MOST_DIGITS
from verifier.metrics import ScoreSet
from verifier.progress import progress
from verifier.systems.base import System
from verifier.training.corpus import OTHER_LINE, Utterance, join, single_words, source_of
from verifier.types import Arrays

_ENROLMENT_WORDS = 45
_SAME_LINE_EVERY = 4


class Trainer(Protocol):
    """Fits one kind of system. The work that all its fits share is done when it is made."""

    def fit(self, without: frozenset[str]) -> System:
        """A system that has not heard the speakers in `without`."""


@dataclass(frozen=True, eq=False)
class RehearsedCall:
    speech: Utterance
    other_line: bool

    def observed(self, system: System, digits: int) -> list[Arrays]:
        """Its first words, each as one answer."""
        return [system.observe(*self.speech.word_take(index)) for index in range(digits)]


@dataclass(frozen=True, eq=False)
class RehearsedCaller:
    """A training speaker's enrolment, and calls made of their other words."""

    enrolment: Utterance
    calls: list[RehearsedCall]


@dataclass(frozen=True, eq=False)
class Trials:
    """One speaker's calls against one speaker's voiceprint."""

    account: str
    speaker: str
    other_line: NDArray[np.bool_]  # (calls,)
    scores: NDArray[np.float64]  # (calls, looks), not calibrated


def rehearse(
    speech: Mapping[str, Sequence[Utterance]],
    recogniser: BuiltInRecogniser,
    noises: Sequence[Samples],
    rng: np.random.Generator,
    calls: int,
    digits: int = MOST_DIGITS,
) -> dict[str, RehearsedCaller]:
    """Each speaker's first words enrol them. Their calls are random draws from the rest, most on a new line."""
    callers = {}
    for name in progress(sorted(speech), "calls"):
        words = single_words(speech[name])
        split = min(_ENROLMENT_WORDS, len(words) - digits)
        made = draw_calls(words[split:], recogniser, noises, rng, calls, digits)
        callers[name] = RehearsedCaller(join(words[:split]), list(made))
    return callers


def draw_calls(
    words: Sequence[Utterance],
    recogniser: BuiltInRecogniser,
    noises: Sequence[Samples],
    rng: np.random.Generator,
    calls: int,
    digits: int,
) -> Iterator[RehearsedCall]:
    for number in range(calls):
        said = join([words[i] for i in rng.permutation(len(words))[:digits]])
        other_line = number % _SAME_LINE_EVERY != 0
        if other_line:
            said = said.carried(OTHER_LINE.draw(rng, noises), rng)
        yield RehearsedCall(said.aligned(recogniser.state_scores(said.samples), recogniser.vocabulary), other_line)


def split_speakers(names: Sequence[str], folds: int, rng: np.random.Generator) -> list[frozenset[str]]:
    """Random groups, with each source spread evenly among them."""
    order = sorted((names[i] for i in rng.permutation(len(names))), key=source_of)
    return [frozenset(order[fold::folds]) for fold in range(folds)]


def score_callers(system: System, callers: Mapping[str, RehearsedCaller], looks: Sequence[int]) -> Iterator[Trials]:
    """Every call against the voiceprints from its own source, after each number of digits in `looks`."""
    voiceprints = {name: system.enrol([caller.enrolment.take]) for name, caller in callers.items()}
    for speaker, caller in callers.items():
        attempts = []
        for call in caller.calls:
            words = call.observed(system, max(looks))
            attempts += [system.measure(words[:count]) for count in looks]
        other_line = np.array([call.other_line for call in caller.calls])
        accounts = [account for account in voiceprints if source_of(account) == source_of(speaker)]
        scores = system.scores([voiceprints[account] for account in accounts], attempts).astype(float)
        for account, own in zip(accounts, scores, strict=True):
            yield Trials(account, speaker, other_line, own.reshape(-1, len(looks)))


def look_at(trials: Sequence[Trials], look: int, other_line: bool | None = None) -> ScoreSet:
    """The scores in column `look`, of the calls on one kind of line or on both."""
    scores = [
        each.scores[slice(None) if other_line is None else each.other_line == other_line, look] for each in trials
    ]
    accounts, speakers = np.repeat([(each.account, each.speaker) for each in trials], list(map(len, scores)), axis=0).T
    return ScoreSet(np.concatenate(scores), accounts == speakers, accounts, speakers)
