"""A caller's own threshold and digit weights, from the enrolment alone (proposed in 4.2 and 4.4)."""

from collections.abc import Callable, Sequence

import numpy as np

from verifier.audio.features import Indices
from verifier.metrics import Floats, ScoreSet
from verifier.systems.hasas.scoring import Comparison
from verifier.systems.hasas.streams import Speech
from verifier.systems.hasas.words import WordModels
from verifier.types import DIGITS

_MOST_FOLDS = 5
Words = tuple[Comparison, Indices]  # with each word's digit


def jackknife(
    speech: Speech,
    impostors: Speech,
    train: Callable[[Speech], WordModels],
    compare: Callable[[Speech, WordModels], Comparison],
) -> tuple[list[Words], list[Words]]:
    """Leaves out one take of every digit at a time. Gives those takes' scores, and the impostors'."""
    folds = speech.takes % _MOST_FOLDS
    genuine, others = [], []
    for fold in np.unique(folds):
        models, left_out = train(speech.words(folds != fold)), speech.words(folds == fold)
        genuine.append((compare(left_out, models), left_out.digits))
        others.append((compare(impostors, models), impostors.digits))
    return genuine, others


def own_threshold(
    genuine: Sequence[Words], others: Sequence[Words], impostor_numbers: Indices, weights: Floats
) -> float:
    """Midway between the caller's mean score and that of the closer half of the impostors."""
    sizes = [len(digits) for _, digits in genuine]
    own = np.average([each.scores(weights[digits][None])[0] for each, digits in genuine], weights=sizes)
    is_theirs = np.unique(impostor_numbers)[:, None] == impostor_numbers
    rivals = np.mean([each.scores(is_theirs * weights[digits]) for each, digits in others], axis=0)
    return float(own + np.sort(rivals)[len(rivals) // 2 :].mean()) / 2


def digit_error_rates(genuine: Sequence[Words], others: Sequence[Words]) -> Floats:
    """The equal error rate of each digit alone. One that a side never says counts as chance."""
    scores = np.concatenate([each.scores(np.eye(len(digits))) for each, digits in (*genuine, *others)])
    digits = np.concatenate([digits for _, digits in (*genuine, *others)])
    unnamed = np.full(len(scores), "")
    trials = ScoreSet(scores, np.arange(len(scores)) < sum(len(own) for _, own in genuine), unnamed, unnamed)
    by_digit = (trials.where(digits == digit) for digit in range(len(DIGITS)))
    return np.array([each.equal_error_rate() if each.has_both_kinds else 0.5 for each in by_digit])
