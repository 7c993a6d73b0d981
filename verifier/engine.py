"""The verifier: hears digits, enrols voices, and scores attempts against them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from verifier.asr.free_speech import SECONDS_PER_DIGIT, AnyWords, digits_worth
from verifier.audio import FRAME_STEP, SAMPLE_RATE, Samples
from verifier.audio.features import FRAMING, Indices
from verifier.decision import Decision, OperatingPoint
from verifier.errors import InputError, UnusableTake
from verifier.model import SHIPPED_MODEL, Model, read_model
from verifier.systems.base import DEFAULT_SYSTEM, TEXT_INDEPENDENT
from verifier.types import Answer, Arrays, Evidence, Take, Voiceprint, Word, parse_digits

FEWEST_ENROLMENT_DIGITS = 10
_DIGITS_PER_ADAPTATION = 6
_WORD_MARGIN = 20  # frames


class Verifier:
    """A model, ready for use. It holds no state between calls, and may be shared between threads."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.model_id = model.id
        self.takes_free_speech = model.id.partition("-")[0] in TEXT_INDEPENDENT
        self._listen = partial(AnyWords, model.front_end) if self.takes_free_speech else model.front_end.listen

    @classmethod
    def load(cls, model: str | PathLike[str] | None = None, system: str = DEFAULT_SYSTEM) -> Self:
        """`model` is a folder from `dopline train`. Without one, the shipped model is used."""
        verifier = cls(read_model(SHIPPED_MODEL if model is None else Path(model), system))
        verifier._warm_up()
        return verifier

    def hear(self, samples: Samples, prompt: str) -> Answer:
        """Check one turn against the digits that were asked for, and take from it what scoring needs.

        An empty prompt asks for free speech, and is never matched.
        """
        return next(self.hear_each(samples, [prompt]))

    def hear_each(self, samples: Samples, prompts: Sequence[str]) -> Iterator[Answer]:
        """As `hear` for each prompt. Answers with the same segmentation share one observation."""
        decoding = self._listen(samples)
        observations: dict[bytes, Arrays] = {}
        for prompt in prompts:
            answer = decoding.answer(self._digits(prompt))
            if (key := answer.states.tobytes()) not in observations:
                observations[key] = self.model.system.observe(samples, answer.states, decoding.power, answer.quality)
            yield replace(answer, observation=observations[key])

    def only(self, answer: Answer, word: Word) -> Answer:
        """One word of an answer, as an answer of its own. Its samples and states are those around the word."""
        if len(answer.words) == 1:
            return answer
        start, stop = max(word.frames.start - _WORD_MARGIN, 0), word.frames.stop + _WORD_MARGIN
        states = np.full_like(answer.states, -1)
        states[word.frames] = answer.states[word.frames]
        samples, states = answer.samples[start * FRAMING.hop : stop * FRAMING.hop], states[start:stop]
        words = (Word(word.digit, word.start - start * FRAME_STEP, word.end - start * FRAME_STEP),)
        observation = self.model.system.observe(samples, states)
        return replace(answer, words=words, samples=samples, states=states, observation=observation)

    def enrol(self, takes: Sequence[Take], adaptations: Sequence[Take] = ()) -> Voiceprint:
        """`adaptations` are words from later calls, oldest first."""
        aligned = [self._align(take, number) for number, take in enumerate(takes, 1)]
        digits = sum(count for _, count in aligned)
        if digits < FEWEST_ENROLMENT_DIGITS and not all(take.digits for take in takes):
            least = FEWEST_ENROLMENT_DIGITS * SECONDS_PER_DIGIT
            raise InputError(f"there is too little speech to enrol from: give {least:.1f} s, or better 30 s")
        if digits < FEWEST_ENROLMENT_DIGITS:
            raise InputError(f"{digits} digits are too few to enrol from: give {FEWEST_ENROLMENT_DIGITS}, or better 50")
        arrays = self.model.system.enrol([(take.samples, each[0]) for take, each in zip(takes, aligned, strict=True)])
        return self.adapt(Voiceprint(self.model_id, arrays), adaptations)

    def adapt(self, voiceprint: Voiceprint, takes: Sequence[Take]) -> Voiceprint:
        """The voiceprint moved, by a bounded amount, towards words from confident accepts."""
        call: list[Answer] = []
        for number, take in enumerate(takes, 1):
            if (answer := self.hear(take.samples, take.digits)).heard == self._digits(take.digits):
                call.append(answer)
            if call and (sum(len(each.words) for each in call) >= _DIGITS_PER_ADAPTATION or number == len(takes)):
                voiceprint = self.adapt_to(voiceprint, self.measure(call))
                call = []
        return voiceprint

    def adapt_to(self, voiceprint: Voiceprint, evidence: Evidence) -> Voiceprint:
        """As `adapt`, for one call that has been measured already."""
        return Voiceprint(self.model_id, self.model.system.adapt(self._own(voiceprint), self._own(evidence)))

    def voiceprint_from(self, evidence: Evidence) -> Voiceprint:
        """A rough voiceprint from one attempt, by which to know that voice again."""
        return Voiceprint(self.model_id, self.model.system.voiceprint_from(self._own(evidence)))

    def measure(self, answers: Sequence[Answer]) -> Evidence:
        statistics = self.model.system.measure([answer.observation for answer in answers])
        return Evidence(self.model_id, {**statistics, "digits": np.array(sum(answer.worth for answer in answers))})

    def score(self, voiceprint: Voiceprint, evidence: Evidence) -> float:
        """The natural log of how much likelier the attempt is from the holder than from an impostor of their sex."""
        return float(self.scores([voiceprint], [evidence])[0, 0])

    def scores(self, voiceprints: Sequence[Voiceprint], attempts: Sequence[Evidence]) -> NDArray[np.float64]:
        """As `score` for every pair, and far quicker than one by one: (voiceprints, attempts)."""
        if not (voiceprints and attempts):
            return np.zeros((len(voiceprints), len(attempts)))
        raw = self.model.system.scores(list(map(self._own, voiceprints)), list(map(self._own, attempts)))
        return self.model.calibration.ratio(raw, np.array([each.arrays["digits"] for each in attempts]))

    def digit_scores(self, voiceprint: Voiceprint, answers: Sequence[Answer]) -> list[float]:
        """Each word's score as if it were the only one. For display: they do not add up to the attempt's."""
        if not (words := [self.only(answer, word) for answer in answers for word in answer.words]):
            return []
        system = self.model.system
        raw = system.scores([self._own(voiceprint)], [system.measure([word.observation]) for word in words])[0]
        return list(map(float, self.model.calibration.ratio(raw, [word.worth for word in words])))

    def decide(self, score: float, digits: int, point: OperatingPoint) -> Decision:
        return point.decide(score, digits, self.model.calibration.threshold(point))

    def is_confident(self, score: float, digits: int, point: OperatingPoint) -> bool:
        """Whether an accept is sure enough to learn from."""
        return self.decide(score, digits, point.for_learning()) is Decision.ACCEPT

    def require_free_speech(self) -> None:
        if not self.takes_free_speech:
            systems = " and ".join(TEXT_INDEPENDENT)
            raise InputError(f"this system needs the digits that are said; only {systems} take free speech")

    def _digits(self, written: str) -> str:
        if written:
            return parse_digits(written)
        self.require_free_speech()
        return ""

    def _align(self, take: Take, number: int) -> tuple[Indices, int]:
        """Its segmentation, and the digits that it counts as."""
        try:
            digits = self._digits(take.digits)
            states = self._listen(take.samples).align(digits)
        except InputError as error:
            raise UnusableTake(number, str(error)) from error
        return states, len(digits) or digits_worth(states)

    def _own(self, derived: Voiceprint | Evidence) -> Arrays:
        if derived.model_id != self.model_id:
            kind = type(derived).__name__.lower()
            raise InputError(f"the {kind} is from model {derived.model_id}, not {self.model_id}")
        return derived.arrays

    def _warm_up(self) -> None:
        """Loads the compiled code now, so that the first caller does not wait for it."""
        noise = np.random.default_rng(0).normal(0, 0.1, SAMPLE_RATE // 2).astype(np.float32)
        states = np.zeros_like(self.hear(noise, "0").states)
        system = self.model.system
        statistics = system.measure([system.observe(noise, states)])
        system.scores([system.voiceprint_from(statistics)], [statistics])
