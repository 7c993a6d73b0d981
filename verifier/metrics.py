"""Error rates from scores. Higher scores are more like the account's holder, and a score at a threshold passes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Interval = tuple[float, float]
RESAMPLES = 400
TARGET_PRIOR = 0.01


@dataclass(frozen=True, eq=False)
class Errors:
    """At every threshold from "pass all" to "pass none"."""

    thresholds: Floats
    false_rejects: Floats
    false_accepts: Floats

    @property
    def equal_error_rate(self) -> float:
        """Where the two rates cross, by a straight line between the thresholds on either side."""
        gap = self.false_rejects - self.false_accepts
        return float(np.interp(0, gap[self._crossing], self.false_rejects[self._crossing]))

    @property
    def equal_error_threshold(self) -> float:
        """The score at which the rates cross, or the middle of the stretch in which they are equal."""
        below, above = self.thresholds[self._crossing]
        if below == -np.inf:
            return float(above)
        are_equal = np.isclose(self.false_rejects, self.false_accepts, rtol=0, atol=1e-12)[self._crossing][1]
        return float(below / 2 + above / 2 if are_equal else below)

    @property
    def zero_false_reject_rate(self) -> float:
        """The false accepts when no holder is rejected."""
        return float(self.false_accepts[self.false_rejects == 0].min())

    @property
    def zero_false_accept_rate(self) -> float:
        """The false rejects when no impostor is accepted."""
        return float(self.false_rejects[self.false_accepts == 0].min())

    def min_dcf(self, prior: float = TARGET_PRIOR) -> float:
        """The least expected error at any threshold, over that of always giving the likelier answer."""
        return float((prior * self.false_rejects + (1 - prior) * self.false_accepts).min() / min(prior, 1 - prior))

    @property
    def _crossing(self) -> slice:
        after = int(np.argmax(self.false_rejects - self.false_accepts >= -1e-12))
        return slice(after - 1, after + 1)


@dataclass(frozen=True, eq=False)
class ScoreSet:
    """Trials, one to an index. A trial with no score has minus infinity."""

    scores: Floats
    genuine: NDArray[np.bool_]
    accounts: NDArray[np.str_]
    speakers: NDArray[np.str_]  # "" where an impostor is not named

    def where(self, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> "ScoreSet":
        return ScoreSet(self.scores[chosen], self.genuine[chosen], self.accounts[chosen], self.speakers[chosen])

    @property
    def has_both_kinds(self) -> bool:
        return bool(self.genuine.any() and not self.genuine.all())

    def errors(self, weights: Floats | None = None) -> Errors:
        values, ranks = self._ranks
        weights = np.ones(len(ranks)) if weights is None else weights
        genuine, impostor = (
            np.append(0, np.bincount(ranks, weights * side, len(values)).cumsum())
            for side in (self.genuine, ~self.genuine)
        )
        return Errors(np.append(values, np.inf), genuine / genuine[-1], 1 - impostor / impostor[-1])

    def equal_error_rate(self, weights: Floats | None = None) -> float:
        return self.errors(weights).equal_error_rate

    def cllr(self) -> float:
        """The cost in bits of reading the scores as natural log likelihood ratios: 0 is perfect, 1 says nothing."""
        ratios = np.where(np.isfinite(self.scores), self.scores, 0)
        costs = np.logaddexp(0, np.where(self.genuine, -ratios, ratios)) / np.log(2)
        return float(costs[self.genuine].mean() + costs[~self.genuine].mean()) / 2

    def min_cllr(self) -> float:
        """Cllr after the best mapping of scores to ratios that keeps their order."""
        from scipy import optimize, special

        errors = self.errors()
        genuine, impostor = np.diff(errors.false_rejects), -np.diff(errors.false_accepts)
        chance = optimize.isotonic_regression(genuine / (genuine + impostor), weights=genuine + impostor).x
        return float((special.xlogy(-genuine, chance) + special.xlogy(-impostor, 1 - chance)).sum() / np.log(4))

    def interval(self, measure: Callable[[Floats], float]) -> Interval:
        """95% bounds on `measure(weights)`, by drawing speakers afresh: trials that share one are not independent."""
        names, codes = np.unique(np.append(self.accounts, self.speakers), return_inverse=True)
        accounts, speakers = codes.reshape(2, -1)
        has_second_speaker = ~self.genuine & (self.speakers != "")
        people = np.flatnonzero(names != "")
        rng = np.random.default_rng(0)
        values = []
        for _ in range(RESAMPLES):
            draws = np.bincount(rng.choice(people, len(people)), minlength=len(names)).astype(float)
            weights = draws[accounts] * np.where(has_second_speaker, draws[speakers], 1)
            if weights @ self.genuine and weights @ ~self.genuine:
                values.append(measure(weights))
        low, high = np.percentile(values, [2.5, 97.5])
        return float(low), float(high)

    @cached_property
    def _ranks(self) -> tuple[Floats, NDArray[np.intp]]:
        return np.unique(self.scores, return_inverse=True)
