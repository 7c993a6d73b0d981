"""Scored attempts as arrays, so that they can be decided again at any operating point in a moment."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from ivr.tuning.figures import Codes, Flags, Sample
from verifier.calibration import LOOKS, Calibration
from verifier.decision import FEWEST_DIGITS, HOPELESS, MOST_DIGITS, OperatingPoint
from verifier.metrics import Floats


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
