"""Fits a calibration to the scores of speakers that the system had not heard."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from verifier.calibration import LOOKS, Calibration, Floor, terms
from verifier.errors import InputError
from verifier.training.rehearsal import Trials

Scores = NDArray[np.float64]
_TAIL_RATES = np.geomspace(0.1, 0.003, 12)


def fit_calibration(trials: Sequence[Trials], floor: Floor) -> Calibration:
    weights, impostor = _fit_weights(distinct(trials, same_voices(trials)))
    ratios = terms(impostor, LOOKS) @ weights
    tails = np.zeros((len(LOOKS), len(LOOKS), 2))
    for first in range(len(LOOKS)):
        best = np.maximum.accumulate(ratios[:, first:], axis=1)
        deviations, means = np.polyfit(-special.ndtri(_TAIL_RATES), np.quantile(best, 1 - _TAIL_RATES, axis=0), 1)
        tails[first, first:] = np.stack([means, deviations], axis=1)
    return Calibration(weights, tails, floor)


def distinct(trials: Sequence[Trials], people: Sequence[frozenset[str]]) -> list[Trials]:
    """Without the impostor trials between names that `same_voices` takes for one person."""
    return [
        each
        for each in trials
        if each.account == each.speaker or not any({each.account, each.speaker} <= names for names in people)
    ]


def same_voices(trials: Sequence[Trials]) -> list[frozenset[str]]:
    """Groups of names that, on all their speech, are more likely one person than two.

    Corpora of anonymous calls hold people who rang twice, and a few such pairs would set the whole threshold.
    """
    weights, _ = _fit_weights(trials)
    ratios = defaultdict(list)
    for each in trials:
        if each.account != each.speaker:
            ratios[frozenset((each.account, each.speaker))].append(terms(each.scores[:, -1], LOOKS[-1]) @ weights)
    groups: list[frozenset[str]] = []
    for pair, own in ratios.items():
        if np.concatenate(own).mean() > 0:
            groups = [g for g in groups if not g & pair] + [pair.union(*(g for g in groups if g & pair))]
    return groups


def _fit_weights(trials: Sequence[Trials]) -> tuple[Scores, Scores]:
    """The weights, and the impostors' scores that they were fitted to."""
    genuine = np.concatenate([each.scores for each in trials if each.account == each.speaker])
    if not (rivals := closer_impostors(trials)):
        raise InputError("calibration found no impostors: no two speakers from one source could be told apart")
    impostor = np.concatenate([each.scores for each in rivals])
    return fit_logistic(terms(genuine, LOOKS).reshape(-1, 4), terms(impostor, LOOKS).reshape(-1, 4)), impostor


def closer_impostors(trials: Sequence[Trials], weights: Scores | float = 1) -> list[Trials]:
    """The half of the impostors most like each account. A real one picks a victim of their own sex, at the least.

    They are ranked by the mean of their scores, whose columns have these `weights`.
    """
    by_account = defaultdict(list)
    for each in trials:
        if each.account != each.speaker:
            by_account[each.account].append(each)
    ranked = (sorted(own, key=lambda each: float((each.scores * weights).mean())) for own in by_account.values())
    return [each for own in ranked for each in own[len(own) // 2 :]]


def fit_logistic(genuine: Scores, impostor: Scores) -> Scores:
    """Weights that turn (trials, terms) into log likelihood ratios. They stay finite when the sides never overlap."""
    scale = np.sqrt(np.square(np.concatenate([genuine, impostor])).mean(axis=0))
    sides = (genuine / scale, -impostor / scale)

    def cost(weights: Scores) -> tuple[float, Scores]:
        loss = sum(np.logaddexp(0, -side @ weights).mean() for side in sides)
        slope = sum(-special.expit(-side @ weights) @ side / len(side) for side in sides)
        return float(loss + 1e-5 * weights @ weights), slope + 2e-5 * weights

    return np.asarray(optimize.minimize(cost, np.zeros(len(scale)), jac=True, method="BFGS").x / scale)
