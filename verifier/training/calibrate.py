"""Fits the calibrations of a system's scores and of the watchlist's, on speakers that the system had not heard."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle

import numpy as np
from scipy import optimize, special

from verifier.asr.recogniser import BuiltInRecogniser
from verifier.audio import Samples
from verifier.calibration import LOOKS, Calibration, Floor, WatchlistCalibration, terms
from verifier.errors import InputError
from verifier.fraud.lineup import DopLineup
from verifier.metrics import Floats
from verifier.systems.base import System
from verifier.training.corpus import single_words, source_of
from verifier.training.rehearsal import RehearsedCall, RehearsedCaller, Trials, draw_calls
from verifier.types import Evidence

_TAIL_RATES = np.geomspace(0.1, 0.003, 12)
_CALL_LENGTHS = (6, 6, 9, 6, 12)  # in turn: most calls end at the fewest digits, and some run on
_MARKED_EACH = 8
_WATCHLIST_RATES = np.array([0.01, 0.001])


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


def _fit_weights(trials: Sequence[Trials]) -> tuple[Floats, Floats]:
    """The weights, and the impostors' scores that they were fitted to."""
    genuine = np.concatenate([each.scores for each in trials if each.account == each.speaker])
    if not (rivals := closer_impostors(trials)):
        raise InputError("calibration found no impostors: no two speakers from one source could be told apart")
    impostor = np.concatenate([each.scores for each in rivals])
    return fit_logistic(terms(genuine, LOOKS).reshape(-1, 4), terms(impostor, LOOKS).reshape(-1, 4)), impostor


def closer_impostors(trials: Sequence[Trials], weights: Floats | float = 1) -> list[Trials]:
    """The half of the impostors most like each account. A real one picks a victim of their own sex, at the least.

    They are ranked by the mean of their scores, whose columns have these `weights`.
    """
    by_account = defaultdict(list)
    for each in trials:
        if each.account != each.speaker:
            by_account[each.account].append(each)
    ranked = (sorted(own, key=lambda each: float((each.scores * weights).mean())) for own in by_account.values())
    return [each for own in ranked for each in own[len(own) // 2 :]]


def fit_logistic(genuine: Floats, impostor: Floats) -> Floats:
    """Weights that turn (trials, terms) into log likelihood ratios. They stay finite when the sides never overlap."""
    scale = np.sqrt(np.square(np.concatenate([genuine, impostor])).mean(axis=0))
    sides = (genuine / scale, -impostor / scale)

    def cost(weights: Floats) -> tuple[float, Floats]:
        loss = sum(np.logaddexp(0, -side @ weights).mean() for side in sides)
        slope = sum(-special.expit(-side @ weights) @ side / len(side) for side in sides)
        return float(loss + 1e-5 * weights @ weights), slope + 2e-5 * weights

    return np.asarray(optimize.minimize(cost, np.zeros(len(scale)), jac=True, method="BFGS").x / scale)


def marked_calls(
    callers: Mapping[str, RehearsedCaller],
    recogniser: BuiltInRecogniser,
    noises: Sequence[Samples],
    rng: np.random.Generator,
) -> dict[str, list[RehearsedCall]]:
    """Calls to put on the list. They are made of the enrolment's words, so no later call shares a recording."""
    return {
        name: list(
            draw_calls(single_words([caller.enrolment]), recogniser, noises, rng, _MARKED_EACH, max(_CALL_LENGTHS))
        )
        for name, caller in callers.items()
    }


def compare_calls(
    system: System, callers: Mapping[str, RehearsedCaller], marked: Mapping[str, list[RehearsedCall]]
) -> Iterator[Trials]:
    """Each caller's calls against the marked ones of each from the same source. The scores are (pairs, terms)."""
    lineups = {name: DopLineup(system, (), _measured(system, marked[name])) for name in callers}
    for speaker, caller in callers.items():
        attempts = _measured(system, caller.calls)
        other_line = np.repeat([call.other_line for call in caller.calls], _MARKED_EACH)
        for name, lineup in lineups.items():
            if source_of(name) == source_of(speaker):
                yield Trials(name, speaker, other_line, np.concatenate(list(map(lineup.terms, attempts))))


def fit_watchlist(trials: Sequence[Trials]) -> WatchlistCalibration:
    """A logistic regression against the closer half of the other speakers, as a first fit against all ranks them."""
    genuine = np.concatenate([each.scores for each in trials if each.account == each.speaker])
    first = fit_logistic(genuine, np.concatenate([each.scores for each in trials if each.account != each.speaker]))
    others = np.concatenate([each.scores for each in closer_impostors(trials, first)])
    weights = fit_logistic(genuine, others)
    below_bound = np.mean(-np.log(_WATCHLIST_RATES) - np.quantile(others @ weights, 1 - _WATCHLIST_RATES))
    *rounded, below_bound, quartile = np.round([*weights, below_bound, np.quantile(others @ weights, 0.75)], 2).tolist()
    return WatchlistCalibration(tuple(rounded), below_bound, quartile)


def _measured(system: System, calls: Sequence[RehearsedCall]) -> list[Evidence]:
    return [Evidence("", system.measure(call.observed(system, n))) for call, n in zip(calls, cycle(_CALL_LENGTHS))]
