"""Finds an attempt's voice among other attempts: a few digits on each side, and perhaps none in common."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from verifier.engine import Verifier
from verifier.local_cohort import has_cohort, unlocalised
from verifier.systems.base import System
from verifier.systems.dop.cohort import TINY, Cohort, quantised
from verifier.systems.dop.features import Array32
from verifier.systems.dop.system import AttemptStatistics, Parameters
from verifier.systems.embedding import unit
from verifier.types import Evidence

_HALF_HEARD = 3  # frames, at which a Gaussian has half its weight
_EIGENVOICES = 64


class Lineup(Protocol):
    def scores(self, attempt: Evidence) -> NDArray[np.float64]:
        """For each in the line-up, the log of how much likelier it is from this speaker than another of their sex."""


def line_up(verifier: Verifier, attempts: Sequence[Evidence]) -> Lineup:
    if has_cohort(verifier):
        return DopLineup(unlocalised(verifier).model.system, verifier.model.watchlist.weights, attempts)
    return StandInLineup(verifier, attempts)


class StandInLineup:
    """For any system: each attempt in turn stands in for an enrolment. A long line-up is slow."""

    def __init__(self, verifier: Verifier, attempts: Sequence[Evidence]) -> None:
        self._verifier, self._attempts = verifier, attempts
        self._voiceprints = [verifier.voiceprint_from(each) for each in attempts]

    def scores(self, attempt: Evidence) -> NDArray[np.float64]:
        to_theirs = self._verifier.scores(self._voiceprints, [attempt])[:, 0]
        to_own = self._verifier.scores([self._verifier.voiceprint_from(attempt)], self._attempts)[0]
        return np.asarray((to_theirs + to_own) / 2)


@dataclass(frozen=True, eq=False)
class _Voice:
    """An attempt as a line-up compares it, from its statistics N and F, in the letters of `verifier.systems.dop`."""

    coverage: Array32  # (G,): n_g = N_g / (N_g + 3)
    offsets: NDArray[np.int8] | Array32  # (G, D): u_g = F_g (n_g / (|F_g|² / D + N_g))^½
    direction: Array32  # (eigenvoices,): u projected on them, at unit length
    normaliser: float


_LISTED: WeakKeyDictionary[Evidence, _Voice] = WeakKeyDictionary()  # so that adding one to a long line-up is quick


class DopLineup:
    """Compares the digits that both attempts hold, and through the training voices those that only one does."""

    def __init__(self, system: System, weights: Sequence[float], attempts: Sequence[Evidence]) -> None:
        self._eigenvoices = _eigenvoices(system)
        self._weights = np.array(weights)
        voices = list(map(self._listed, attempts))
        self._cohort = Cohort(np.array([each.offsets for each in voices]))
        self._coverages = np.array([each.coverage for each in voices])
        self._directions = np.array([each.direction for each in voices])
        self._normalisers = np.array([each.normaliser for each in voices])

    def scores(self, attempt: Evidence) -> NDArray[np.float64]:
        return np.asarray(self.terms(attempt) @ self._weights)

    def terms(self, attempt: Evidence) -> NDArray[np.float64]:
        """What the score is linear in: (line-up, 4). With ' for the attempt in the line-up, they are

        the `similarity` of n and u to u';  (normaliser + normaliser') (n · n')^½;  the directions' cosine;  and 1.
        """
        voice = self._voice(attempt)
        similarities = self._cohort.similarities(voice.coverage, np.asarray(voice.offsets, np.float32))
        normalisers = (self._normalisers + voice.normaliser) * np.sqrt(self._coverages @ voice.coverage)
        return np.column_stack(
            [similarities, normalisers, self._directions @ voice.direction, np.ones(len(normalisers))]
        )

    def _listed(self, attempt: Evidence) -> _Voice:
        if attempt not in _LISTED:
            voice = self._voice(attempt)
            _LISTED[attempt] = replace(voice, offsets=quantised(np.asarray(voice.offsets, np.float32)))
        return _LISTED[attempt]

    def _voice(self, attempt: Evidence) -> _Voice:
        measured = AttemptStatistics.read(attempt.arrays)
        counts, sums = measured.heard.counts, measured.heard.sums
        coverage = counts / (counts + _HALF_HEARD)
        offsets = sums * np.sqrt(coverage / (np.square(sums).mean(axis=1) + counts + TINY))[:, None]
        return _Voice(coverage, offsets, unit(self._eigenvoices @ offsets.ravel()), measured.normaliser)


@lru_cache(maxsize=2)
def _eigenvoices(system: System) -> Array32:
    """The main directions of the training voices' offsets, the weaker ones shrunk: (eigenvoices, G D)."""
    cohort = Parameters.read(system.arrays).cohort
    voices = cohort.reshape(len(cohort), -1).astype(np.float32)
    voices /= np.linalg.norm(voices, axis=1, keepdims=True)
    spreads, mixes = np.linalg.eigh(voices @ voices.T)
    return np.asarray((mixes / np.sqrt(spreads + 1))[:, -_EIGENVOICES:].T @ voices)
