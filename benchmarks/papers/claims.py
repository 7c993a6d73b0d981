"""Trials between callers of one sex, and whether one set of scores beats another."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from verifier.metrics import Floats, ScoreSet, groups

V = TypeVar("V")
A = TypeVar("A")
Rate = Callable[[Floats], float]  # an error rate, given a weight for each trial


@dataclass(frozen=True)
class Contest:
    """Two error rates, of which a paper says that the first is the lower."""

    first: float
    second: float
    verdict: str


def trials_of(voices: Mapping[str, V], attempts: Iterable[tuple[str, A]], score: Callable[[V, A], float]) -> ScoreSet:
    """Each attempt against every voice whose name starts with the same letter as its speaker's."""
    trials = [
        (score(voice, attempt), account, speaker)
        for speaker, attempt in attempts
        for account, voice in voices.items()
        if account[0] == speaker[0]
    ]
    scores, accounts, speakers = map(np.array, zip(*trials, strict=True))
    return ScoreSet(scores, accounts == speakers, accounts, speakers)


def contest(trials: ScoreSet, first: Rate, second: Rate) -> Contest:
    rates = first(np.ones(len(trials.scores))), second(np.ones(len(trials.scores)))
    low, high = trials.interval(lambda weights: second(weights) - first(weights))
    if np.isclose(*rates):
        return Contest(*rates, "fails: a tie")
    if rates[0] < rates[1]:
        return Contest(*rates, "holds" if low > 0 else "holds, within chance")
    return Contest(*rates, "fails" if high < 0 else "fails, within chance")


def eer_contest(first: ScoreSet, second: ScoreSet) -> Contest:
    return contest(first, first.equal_error_rate, second.equal_error_rate)


def rate_with_own_thresholds(trials: ScoreSet) -> Rate:
    """The mean of the accounts' own equal error rates."""
    rates, shares = np.zeros(len(trials.scores)), np.zeros(len(trials.scores))
    for _, places in groups(trials.accounts):
        own = trials.where(places)
        rates[places], shares[places] = own.equal_error_rate(), own.genuine / own.genuine.sum()
    return lambda weights: float(np.average(rates, weights=weights * shares))
