"""Enrols callers and scores attempts under any of the thesis's settings."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from verifier.audio import Quality, Samples
from verifier.audio.features import Frames, Indices
from verifier.errors import InputError
from verifier.metrics import Floats
from verifier.systems.base import NO_EVIDENCE, at_word_frames
from verifier.systems.hasas.scoring import (
    REFERENCES,
    Scorer,
    digit_error_rates,
    digit_weights,
    jackknife,
    own_threshold,
)
from verifier.systems.hasas.settings import SHIPPED, HasasSettings
from verifier.systems.hasas.streams import STATES, Codebooks, Speech, word_features
from verifier.systems.hasas.words import SILENCE, WordModels
from verifier.types import DIGITS, Arrays

_ROUNDS, _PRIOR_FRAMES, _PRIOR_TAKES = 3, 1.5, 5.0
_COMMON_STRENGTH, _SPEAKER_STRENGTH = 0.5, 1.0  # c in equation 4.4, as in table 4.3
_TAKES_IN_ENROLMENT, _MOST_ADAPTED_TAKES = 5, 2


def train_client(impostor: WordModels, speech: Speech) -> WordModels:
    return impostor.trained(speech, _ROUNDS, _PRIOR_FRAMES, _PRIOR_TAKES)


class Hasas:
    def __init__(self, arrays: Arrays, settings: HasasSettings = SHIPPED) -> None:
        self.arrays, self.settings = arrays, settings
        self._kept = self.settings.kept
        self._codebooks = Codebooks(*(arrays[name] for name in Codebooks.__annotations__))
        self._impostor, independent = (
            WordModels(arrays[f"{name}_weights"].take(self._kept, axis=1), arrays[f"{name}_moments"])
            for name in ("impostor", "independent")
        )
        self._scorer = Scorer(self.settings, self._impostor, independent)

    def observe(
        self, samples: Samples, states: Indices, power: Frames | None = None, quality: Quality | None = None
    ) -> Arrays:
        return {**word_features(samples, states), "word_frames": np.flatnonzero(states >= 0)}

    def enrol(self, takes: Sequence[tuple[Samples, Indices]]) -> Arrays:
        return self._voiceprint(self._codebooks.hear([word_features(*take) for take in takes], self._kept))

    def voiceprint_from(self, statistics: Arrays) -> Arrays:
        return self._voiceprint(Speech.read(statistics, "word_"))

    def adapt(self, voiceprint: Arrays, statistics: Arrays) -> Arrays:
        """Each digit has a second set of weights, a running mean over later takes, which gets under a third."""
        speech = Speech.read(statistics, "word_")
        takes = voiceprint.get("adapted_takes", np.zeros(len(DIGITS)))
        earlier = self._impostor.unpack(voiceprint.get("adapted", voiceprint["weights"]), voiceprint["moments"])
        heard = train_client(self._client(voiceprint), speech)
        said = np.bincount(speech.digits, minlength=len(DIGITS))
        adapted = _mixed(earlier, heard, said / np.maximum(takes + said, 1)).packed()[0]
        takes = np.minimum(takes + said, _MOST_ADAPTED_TAKES).astype(np.uint8)
        return {**voiceprint, "adapted": adapted, "adapted_takes": takes}

    def measure(self, observations: Sequence[Arrays]) -> Arrays:
        speech = self._codebooks.hear(observations, self._kept)
        nearest = self._scorer.nearest(speech, self._voices) if self.settings.nearest_weight else 0
        return {**speech.arrays("word_"), "nearest": np.array(nearest, np.float32)}

    def scores(self, voiceprints: Sequence[Arrays], attempts: Sequence[Arrays]) -> NDArray[np.floating]:
        return np.array([[self.score(voiceprint, attempt) for attempt in attempts] for voiceprint in voiceprints])

    def score(self, voiceprint: Arrays, statistics: Arrays) -> float:
        speech = Speech.read(statistics, "word_")
        if not len(speech.digits):
            return NO_EVIDENCE
        comparison = self._scorer.compare(speech, self._client(voiceprint), self._references(voiceprint))
        score = float(comparison.scores(self._digit_weights(voiceprint)[speech.digits][None])[0])
        score -= self.settings.nearest_weight * float(statistics["nearest"])
        return score - self.settings.own_threshold * float(voiceprint.get("threshold", 0))

    def frame_scores(self, voiceprint: Arrays, observations: Sequence[Arrays]) -> list[Frames]:
        speech = self._codebooks.hear(observations, self._kept)
        scores = self._scorer.compare(speech, self._client(voiceprint), self._references(voiceprint)).frame_scores()
        turns = np.split(scores, np.cumsum([len(each["times"]) for each in observations[:-1]], dtype=int))
        return [at_word_frames(own, each) for own, each in zip(turns, observations, strict=True)]

    def _voiceprint(self, speech: Speech) -> Arrays:
        settings = self.settings
        if not len(speech.digits):
            raise InputError("the speech holds no digit to enrol from")
        train = partial(train_client, self._impostor)
        weights, moments = train(speech).packed()
        voiceprint: dict[str, np.ndarray] = {"weights": weights, "moments": moments}
        if settings.reference != "pooled":
            voiceprint["references"] = self._choose_references(speech)
        if settings.own_threshold or settings.digit_weights == "speaker":
            impostors = Speech.read(self.arrays, "impostor_").streams(self._kept)
            compare = partial(self._scorer.compare, references=self._references(voiceprint))
            scored = jackknife(speech, impostors, train, compare)
            if settings.digit_weights == "speaker":
                voiceprint["digit_errors"] = digit_error_rates(*scored).astype(np.float32)
            threshold = own_threshold(*scored, self.arrays["impostor_numbers"], self._digit_weights(voiceprint))
            voiceprint["threshold"] = np.array(threshold, np.float32)
        return voiceprint

    def _choose_references(self, speech: Speech) -> Indices:
        """A cohort is the training speakers whose models best explain the enrolment (2.4.4)."""
        if self.settings.reference == "random":
            order = np.random.default_rng(len(speech.levels)).permutation(len(self._speakers))
        else:
            everything = np.ones((1, len(speech.digits)))
            fits = (self._scorer.compare(speech, each, [self._impostor]) for each in self._speakers)
            order = np.argsort([each.scores(everything)[0] for each in fits])[::-1]
        return order[:REFERENCES].astype(np.int32)

    def _references(self, voiceprint: Arrays) -> list[WordModels]:
        pooled = self.settings.reference == "pooled"
        return [self._impostor] if pooled else [self._speakers[index] for index in voiceprint["references"]]

    def _digit_weights(self, voiceprint: Arrays) -> Floats:
        if self.settings.digit_weights == "speaker":
            return digit_weights(voiceprint["digit_errors"], _SPEAKER_STRENGTH)
        if self.settings.digit_weights == "common":
            return digit_weights(self.arrays["digit_errors"], _COMMON_STRENGTH)
        return np.ones(len(DIGITS))

    def _client(self, voiceprint: Arrays) -> WordModels:
        enrolled = self._impostor.unpack(voiceprint["weights"], voiceprint["moments"])
        if "adapted" not in voiceprint:
            return enrolled
        adapted = self._impostor.unpack(voiceprint["adapted"], voiceprint["moments"])
        takes = voiceprint["adapted_takes"]
        return _mixed(enrolled, adapted, takes / (takes + _TAKES_IN_ENROLMENT))

    @cached_property
    def _speakers(self) -> list[WordModels]:
        weights, moments = self.arrays["speaker_weights"].take(self._kept, axis=2), self.arrays["speaker_moments"]
        return [self._impostor.unpack(*own) for own in zip(weights, moments, strict=True)]

    @cached_property
    def _voices(self) -> Frames:
        return np.stack([each.weights for each in self._speakers], axis=-1)


def _mixed(first: WordModels, second: WordModels, shares: Floats) -> WordModels:
    """`shares` are the second's, for each digit. The durations stay the first's."""
    by_state = np.zeros((SILENCE + 1, 1, 1), np.float32)
    by_state[:SILENCE, 0, 0] = shares.repeat(STATES)
    return WordModels(first.weights + by_state * (second.weights - first.weights), first.moments)
