"""Finds an attempt's voice among other attempts: a few digits on each side, and perhaps none in common."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from verifier.derived import Evidence
from verifier.dop.cohort import Cohort, quantised
from verifier.dop.local_cohort import has_cohort, unlocalised
from verifier.dop.system import fused
from verifier.dop.ubm import Floats
from verifier.embedding import unit
from verifier.engine import Verifier
from verifier.model import Model

_HALF_HEARD = 3  # frames, at which a Gaussian has half its weight
_EIGENVOICES = 64
# Of the shared digits' agreement, both attempts' handicaps, the eigenvoices' cosine, and 1. They are from a logistic
# regression on pairs of calls by `train`'s telephone callers of one sex, under models that had not heard them.
_WEIGHTS = np.array([1.87, -8.81, 14.63, -3.96])

_Member = tuple[Floats, NDArray[np.int8], Floats]
_MEMBERS: WeakKeyDictionary[Evidence, _Member] = WeakKeyDictionary()  # so that adding one to a long line-up is quick


class Lineup(Protocol):
    def scores(self, attempt: Evidence) -> NDArray[np.float64]:
        """For each in the line-up, the log of how much likelier it is from this speaker than another of their sex."""


def line_up(verifier: Verifier, attempts: Sequence[Evidence]) -> Lineup:
    if has_cohort(verifier):
        return DopLineup(unlocalised(verifier).model, attempts)
    return StandInLineup(verifier, attempts)


class StandInLineup:
    """For any system: each attempt in turn stands in for an enrolment. A long line-up is slow."""

    def __init__(self, verifier: Verifier, attempts: Sequence[Evidence]) -> None:
        self._verifier, self._attempts = verifier, attempts
        self._voiceprints = [verifier.voiceprint_from(each) for each in attempts]

    def scores(self, attempt: Evidence) -> NDArray[np.float64]:
        scores, own = self._verifier.scores, self._verifier.voiceprint_from(attempt)
        return np.asarray((scores(self._voiceprints, [attempt])[:, 0] + scores([own], self._attempts)[0]) / 2)


class DopLineup:
    """Compares the digits that both attempts hold, and through the training voices those that only one does."""

    def __init__(self, model: Model, attempts: Sequence[Evidence]) -> None:
        self._eigenvoices = _eigenvoices(model)
        shares, steps, places = zip(*map(self._remembered, attempts), strict=True)
        self._shares, self._steps, self._places = np.array(shares), Cohort(np.array(steps)), np.array(places)
        self._handicaps = np.array([each.arrays["handicap"] for each in attempts])

    def scores(self, attempt: Evidence) -> NDArray[np.float64]:
        shares, steps, place = self._describe(attempt)
        handicaps = (self._handicaps + attempt.arrays["handicap"]) * np.sqrt(self._shares @ shares)
        agreement = fused(*self._steps.compare(shares, steps))
        return np.asarray(_WEIGHTS @ np.broadcast_arrays(agreement, handicaps, self._places @ place, 1))

    def _remembered(self, attempt: Evidence) -> _Member:
        if attempt not in _MEMBERS:
            shares, steps, place = self._describe(attempt)
            _MEMBERS[attempt] = shares, quantised(steps) if steps.any() else steps.astype(np.int8), place
        return _MEMBERS[attempt]

    def _describe(self, attempt: Evidence) -> tuple[Floats, Floats, Floats]:
        """Each Gaussian's weight and its step from the impostors' mean, and the voice's direction among eigenvoices."""
        counts, sums = attempt.arrays["counts"], attempt.arrays["sums"].astype(np.float32)
        shares = counts / (counts + _HALF_HEARD)
        steps = sums * np.sqrt(shares / (np.square(sums).mean(axis=1) + counts + np.float32(1e-6)))[:, None]
        return shares, steps, unit(np.tensordot(self._eigenvoices, steps))


@lru_cache(maxsize=2)
def _eigenvoices(model: Model) -> Floats:
    """The main ways in which the training voices differ: (eigenvoices, Gaussians, features)."""
    cohort = model.system.arrays["cohort"]
    voices = cohort.reshape(len(cohort), -1).astype(np.float32)
    voices /= np.linalg.norm(voices, axis=1, keepdims=True)
    spreads, mixes = np.linalg.eigh(voices @ voices.T)
    directions = (mixes / np.sqrt(spreads + 1))[:, -_EIGENVOICES:].T @ voices
    return np.asarray(directions.reshape(-1, *cohort.shape[1:]))
