"""Rates and means with 95% intervals, from trials that share people and so are not independent."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from verifier.metrics import Floats

Flags = NDArray[np.bool_]
Codes = NDArray[np.int64]
_TAIL = 0.025


@dataclass(frozen=True)
class Figure:
    value: float
    low: float
    high: float
    count: int  # of the trials behind it


@dataclass(frozen=True, eq=False)
class Sample:
    weights: Floats
    people: tuple[Codes, ...]  # each trial's account, and for an impostor their own number too

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def independent(self) -> float:
        """The most trials that these can be worth: one for each person, or for each pair of people."""
        if not len(self):
            return 0
        pairs = np.ravel_multi_index(self.people, [codes.max() + 1 for codes in self.people])
        totals = np.bincount(np.unique(pairs, return_inverse=True)[1], self.weights)
        return float(totals.sum() ** 2 / np.square(totals).sum())

    def share(self, hits: Flags) -> Figure | None:
        """Clopper and Pearson's interval, for as many independent trials as would vary this much."""
        if not len(self):
            return None
        rate, variance = self._mean_and_variance(hits)
        size = min(self.independent, rate * (1 - rate) / variance if hits.any() and not hits.all() else np.inf)
        count = rate * size
        low = special.betaincinv(count, size - count + 1, _TAIL) if hits.any() else 0
        high = special.betaincinv(count + 1, size - count, 1 - _TAIL) if not hits.all() else 1
        return Figure(rate, float(low), float(high), len(self))

    def mean(self, values: Codes, least: float, most: float) -> Figure | None:
        if not len(self):
            return None
        mean, variance = self._mean_and_variance(values)
        # Values that have not been seen at all may still make up a share of about 3/n.
        unseen = min(1, 3 / self.independent) if not variance else 0
        margin = float(special.stdtrit(max(self.independent - 1, 1), 1 - _TAIL)) * variance**0.5
        low, high = mean - margin - unseen * (mean - least), mean + margin + unseen * (most - mean)
        return Figure(mean, max(low, least), min(high, most), len(self))

    def _mean_and_variance(self, values: Flags | Codes) -> tuple[float, float]:
        """One person's errors are summed before they are squared, since they come together."""
        total = self.weights.sum()
        mean = float(np.clip(self.weights @ values / total, float(values.min()), float(values.max())))
        errors = self.weights * (values - mean) / total
        alone = errors @ errors
        shared = sum(np.square(np.bincount(codes, errors)).sum() - alone for codes in self.people)
        return mean, float(alone + max(shared, 0))
