"""The verification scores of chapters 4 and 5, and a caller's own threshold and digit weights (4.2, 4.4)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from verifier.audio.features import Frames, Indices
from verifier.metrics import Floats, ScoreSet
from verifier.systems.hasas.settings import HasasSettings
from verifier.systems.hasas.streams import Speech
from verifier.systems.hasas.words import SILENCE, Segmentation, WordModels
from verifier.types import DIGITS

_FLOOR, _POOR = -4, -3  # log probabilities (5.9)
REFERENCES = 5
_TINY = 1e-9
_MOST_FOLDS = 5


@dataclass(frozen=True, eq=False)
class _Term:
    """One weighted mean over frames (equation 3.25), and its sign in the score."""

    sign: float
    values: Frames  # (frames, streams)
    weights: Frames  # the same, or (frames, 1)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Speech set against a client's models."""

    terms: list[_Term]
    durations: Floats | None  # (words,)
    lengths: Sequence[int]
    fusion: Sequence[float]
    duration_weight: float

    def scores(self, word_weights: Floats) -> Floats:
        """One score for each row of (rows, words) weights, as in equation 4.5."""
        starts = np.cumsum([0, *self.lengths[:-1]])
        streams = np.zeros((len(word_weights), len(self.fusion)))
        for term in self.terms:
            sums, sizes = (np.add.reduceat(each, starts) for each in (term.values * term.weights, term.weights))
            streams += term.sign * (word_weights @ sums) / (word_weights @ sizes + _TINY)
        if self.durations is None:
            return np.asarray(streams @ self.fusion)
        durations = word_weights @ self.durations / (word_weights.sum(axis=1) + _TINY)
        return np.asarray((1 - self.duration_weight) * (streams @ self.fusion) + self.duration_weight * durations)

    def frame_scores(self) -> Floats:
        return np.asarray(sum((term.sign * term.values * term.weights) @ self.fusion for term in self.terms))


ScoredWords = tuple[Comparison, Indices]  # with each word's digit


@dataclass(frozen=True, eq=False)
class Scorer:
    """The settings, and the two speaker-independent models that they may call for."""

    settings: HasasSettings
    impostor: WordModels
    independent: WordModels

    def compare(self, speech: Speech, client: WordModels, references: Sequence[WordModels]) -> Comparison:
        settings = self.settings
        segmenters = {"client": client, "impostor": self.impostor, "independent": self.independent}
        path = (client if settings.score == "cim" else segmenters[settings.segmentation]).segment(speech)
        if settings.score == "dop":
            terms = [self._discriminate(speech, path, client, references)]
        else:
            terms = [_alone(1, speech, path, client)]
        if settings.score == "cim":
            terms += [_alone(-1 / len(references), speech, each.segment(speech), each) for each in references]
        durations = client.duration_scores(speech, path) if settings.duration_weight else None
        return Comparison(terms, durations, speech.lengths.tolist(), settings.fusion, settings.duration_weight)

    def nearest(self, speech: Speech, voices: Frames) -> float:
        """The mean DOP score of the best of `voices`, (states, streams, codewords, voices), along one path."""
        path = self.impostor.segment(speech)
        sums = np.zeros(voices.shape[1::2])
        in_word = path.rows != SILENCE
        if not in_word.any():
            return 0
        pooled = np.vecdot(speech.likelihoods, self.impostor.weights[path.rows])
        ratios = (speech.likelihoods / pooled[..., None]).transpose(1, 0, 2)
        for row in np.unique(path.rows[in_word]):
            sums += np.log(ratios[:, path.rows == row] @ voices[row]).sum(axis=1)
        return float(np.sort(self.settings.fusion @ sums)[-REFERENCES:].mean() / in_word.sum())

    def _discriminate(
        self, speech: Speech, path: Segmentation, client: WordModels, references: Sequence[WordModels]
    ) -> _Term:
        own = client.along(speech, path)
        other = np.asarray(sum(each.along(speech, path) for each in references)) / len(references)
        weights = _in_words(path)
        if self.settings.frames != "equal":
            margin = np.maximum(own, other) - _POOR
            weights = weights * (margin >= 0 if self.settings.frames == "robust" else special.expit(margin))
        if self.settings.frames == "robust":
            own, other = (np.maximum(each, _FLOOR) for each in (own, other))
        return _Term(1, own - other, weights)


def _alone(sign: float, speech: Speech, path: Segmentation, models: WordModels) -> _Term:
    return _Term(sign, models.along(speech, path), _in_words(path))


def _in_words(path: Segmentation) -> Frames:
    return np.asarray(path.rows != SILENCE, np.float32)[:, None]


def digit_weights(error_rates: Floats, strength: float) -> Floats:
    """Equation 4.4: 1 for the digit with the fewest errors, down to 1 − `strength` for the one with the most."""
    return np.asarray(1 - strength * (error_rates - error_rates.min()) / (np.ptp(error_rates) + _TINY))


def jackknife(
    speech: Speech,
    impostors: Speech,
    train: Callable[[Speech], WordModels],
    compare: Callable[[Speech, WordModels], Comparison],
) -> tuple[list[ScoredWords], list[ScoredWords]]:
    """Leaves out one take of every digit at a time. Gives those takes' scores, and the impostors'."""
    folds = speech.takes % _MOST_FOLDS
    genuine, others = [], []
    for fold in np.unique(folds):
        models = train(speech.words(folds != fold))
        left_out = speech.words(folds == fold)
        genuine.append((compare(left_out, models), left_out.digits))
        others.append((compare(impostors, models), impostors.digits))
    return genuine, others


def own_threshold(
    genuine: Sequence[ScoredWords], others: Sequence[ScoredWords], impostor_numbers: Indices, weights: Floats
) -> float:
    """Midway between the caller's mean score and that of the closer half of the impostors."""
    sizes = [len(digits) for _, digits in genuine]
    own = np.average([each.scores(weights[digits][None])[0] for each, digits in genuine], weights=sizes)
    is_theirs = np.unique(impostor_numbers)[:, None] == impostor_numbers
    rivals = np.mean([each.scores(is_theirs * weights[digits]) for each, digits in others], axis=0)
    return float(own + np.sort(rivals)[len(rivals) // 2 :].mean()) / 2


def digit_error_rates(genuine: Sequence[ScoredWords], others: Sequence[ScoredWords]) -> Floats:
    """The equal error rate of each digit alone. One that a side never says counts as chance."""
    scores = np.concatenate([each.scores(np.eye(len(digits))) for each, digits in (*genuine, *others)])
    digits = np.concatenate([digits for _, digits in (*genuine, *others)])
    unnamed = np.full(len(scores), "")
    trials = ScoreSet(scores, np.arange(len(scores)) < sum(len(own) for _, own in genuine), unnamed, unnamed)
    by_digit = (trials.where(digits == digit) for digit in range(len(DIGITS)))
    return np.array([each.equal_error_rate() if each.has_both_kinds else 0.5 for each in by_digit])
