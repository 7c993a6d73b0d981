"""From a system's raw score to a log likelihood ratio, and from a false-accept rate to a threshold."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import PositiveFloat

from verifier.decision import FEWEST_DIGITS, MOST_DIGITS, OperatingPoint

LOOKS = range(FEWEST_DIGITS, MOST_DIGITS + 1)


def terms(raw: ArrayLike, digits: ArrayLike) -> NDArray[np.float64]:
    """What the ratio is linear in: (..., 4). The spread of a mean falls with the root of the number of digits."""
    spread = np.minimum(np.maximum(digits, 1), MOST_DIGITS) ** -0.5
    each = np.ones((*np.broadcast(raw, spread).shape, 4))
    each[..., 0], each[..., 1], each[..., 2] = raw, np.multiply(raw, spread), spread
    return each


@dataclass(frozen=True)
class Floor:
    """The lowest threshold at each rate. It is set on other callers, since a few in training may hold no two alike."""

    zero_at_rate: PositiveFloat
    per_decade: float  # its rise for each tenfold fall in the rate

    def at(self, rate: float) -> float:
        return self.per_decade * math.log10(self.zero_at_rate / rate)


@dataclass(frozen=True)
class WatchlistCalibration:
    """The calibration of one attempt's score against another."""

    weights: tuple[float, float, float, float]  # one for each of `DopLineup.terms`; other systems use none
    below_bound: float  # how far the score that other speakers reach at a rate lies below its bound, ln(1 / rate)
    usual_quartile: float  # the upper quartile of other speakers' scores

    def threshold(self, rate: float) -> float:
        return -math.log(rate) - self.below_bound


@dataclass(frozen=True)
class LeastLikeness:
    """The lowest `one_voice.likeness` at which an enrolment is taken for one voice."""

    digits: float
    free_speech: float = 0  # used only by the systems that take it


@dataclass(frozen=True, eq=False)
class Calibration:
    weights: NDArray[np.float64]  # one for each of `terms`
    # (first look, last look, 2): the mean and deviation of a normal curve fitted to the upper tail of the best ratio
    # that an impostor reaches in one call.
    tails: NDArray[np.float64]
    floor: Floor

    def ratio(self, raw: ArrayLike, digits: ArrayLike) -> NDArray[Any]:
        """Below the fewest digits that were calibrated, the ratio is shrunk in proportion."""
        known = np.maximum(digits, FEWEST_DIGITS)
        return np.asarray(terms(raw, known) @ self.weights * np.divide(digits, known))

    def threshold(self, point: OperatingPoint) -> float:
        mean, deviation = self.tails[LOOKS.index(point.min_digits), LOOKS.index(point.max_digits)]
        fitted = float(mean - deviation * NormalDist().inv_cdf(point.false_accept_rate))
        return max(fitted, self.floor.at(point.false_accept_rate))
