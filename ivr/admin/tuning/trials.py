"""Scored attempts as arrays, to be decided again at any operating point, and the rates that follow."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from verifier.calibration import LOOKS, Calibration
from verifier.decision import FEWEST_DIGITS, HOPELESS, MOST_DIGITS, OperatingPoint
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


def numbered(names: Sequence[str]) -> Codes:
    return np.unique(np.array(names, str), return_inverse=True)[1].astype(np.int64)


def path_of(looks: Sequence[tuple[int, float]]) -> Floats:
    """A score for every number of digits: that of the latest look by then, or else of the first."""
    digits, scores = np.array(looks).T
    return np.asarray(scores[np.maximum(np.searchsorted(digits, LOOKS, "right") - 1, 0)])


@dataclass(frozen=True, eq=False)
class Replay:
    accepted: Flags
    unsure: Flags  # would have been asked for digits that were never said
    digits: Codes


@dataclass(frozen=True, eq=False)
class Attempts:
    """Calls on the accounts that they claimed."""

    paths: Floats  # (attempts, LOOKS)
    known_digits: Codes  # past these, a path is only a guess
    accounts: Codes
    weights: Floats

    def where(self, chosen: Flags) -> Self:
        return type(self)(**{each.name: getattr(self, each.name)[chosen] for each in fields(self)})

    @property
    def scores(self) -> Floats:
        return self.paths[:, -1]

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.weights, (self.accounts,))

    def replay(self, point: OperatingPoint, threshold: float) -> Replay:
        """`Verifier.decide` at each look in turn."""
        scores = self.paths[:, LOOKS.index(point.min_digits) : LOOKS.index(point.max_digits) + 1]
        settled = (scores >= threshold) | (scores < HOPELESS)
        last = np.where(settled.any(axis=1), settled.argmax(axis=1), scores.shape[1] - 1)
        accepted = scores[np.arange(len(scores)), last] >= threshold
        unsure = ~settled.any(axis=1) & (self.known_digits < point.max_digits)
        return Replay(accepted, unsure, point.min_digits + last)


@dataclass(frozen=True, eq=False)
class Impostors:
    """One person's attempt against another's account, with a single look."""

    scores: Floats
    digits: Codes
    accounts: Codes
    speakers: Codes

    @cached_property
    def sample(self) -> Sample:
        return Sample(np.ones(len(self.scores)), (self.accounts, self.speakers))

    def accepted(self, calibration: Calibration, point: OperatingPoint) -> Flags:
        """A real impostor gets several looks, so one look is held to the lower score that it reaches as often."""
        threshold = calibration.threshold(point)
        mean, deviation = calibration.tails[LOOKS.index(point.min_digits), LOOKS.index(point.max_digits)]
        means, deviations = calibration.tails.diagonal()
        for_one_look = np.minimum(means + deviations * (threshold - mean) / deviation, threshold)
        return np.asarray(self.scores >= for_one_look[np.clip(self.digits, FEWEST_DIGITS, MOST_DIGITS) - FEWEST_DIGITS])
