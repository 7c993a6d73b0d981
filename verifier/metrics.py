"""Error rates from scores. Higher scores are more like the account's holder, and a score at a threshold passes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Interval = tuple[float, float]
RESAMPLES = 400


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
        after = int(np.argmax(gap >= 0))
        return float(np.interp(0, gap[after - 1 : after + 1], self.false_rejects[after - 1 : after + 1]))


@dataclass(frozen=True, eq=False)
class ScoreSet:
    """Trials, one to an index. A trial with no score has minus infinity."""

    scores: Floats
    genuine: NDArray[np.bool_]
    accounts: NDArray[np.str_]
    speakers: NDArray[np.str_]  # "" where an impostor is not named

    def where(self, chosen: NDArray[np.bool_]) -> "ScoreSet":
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
