"""An installation's own voices as a further cohort, for callers and lines unlike those of training.

    score = `Dop.scores` − ½ mean(the highest of the attempt's `LocalCohort.scores`, among other people's voices)

So the attempt's normaliser is half its own and half the local cohort's. The highest are a tenth, and at least two.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verifier.engine import Verifier
from verifier.systems.base import System
from verifier.systems.dop.cohort import Cohort, quantised
from verifier.systems.dop.features import Array32
from verifier.systems.dop.system import AttemptStatistics, SpeakerModel
from verifier.systems.embedding import unit
from verifier.types import Arrays, Voiceprint

FEWEST_VOICES, MOST_VOICES = 6, 64
_LOCAL_SHARE = 0.5  # of an attempt's normaliser
_FEWEST_NEAREST, _VOICES_PER_NEAREST = 2, 10

Mask = NDArray[np.bool_]


class LocalCohort:
    def __init__(self, voiceprints: Sequence[Voiceprint]) -> None:
        offsets = [_enrolled_offsets(each.arrays) for each in voiceprints]
        self._cohort = Cohort(np.array([quantised(each) for each in offsets]))
        self._directions = np.array([unit(each.ravel()) for each in offsets])
        self.size = len(offsets)
        self._nearest = max(_FEWEST_NEAREST, len(offsets) // _VOICES_PER_NEAREST)
        # Two enrolments of one person lie more than half way from the usual cosine to 1.
        usual = np.median((self._directions @ self._directions.T)[np.triu_indices(len(offsets), 1)])
        self._same_person = (1 + usual) / 2

    def others(self, voiceprint: Arrays) -> Mask:
        """The voices that are not this one, under whichever account: (V,)."""
        return np.asarray(self._directions @ unit(_enrolled_offsets(voiceprint).ravel()) < self._same_person)

    def scores(self, attempts: Sequence[Arrays]) -> Array32:
        """Each voice's `similarity` to each attempt, less that attempt's normaliser: (attempts, V)."""
        measured = map(AttemptStatistics.read, attempts)
        scores = [self._cohort.similarities(a.damped_counts, a.weighted_sums()) - a.normaliser for a in measured]
        return np.array(scores)

    def normalisers(self, scores: Array32, among: Mask) -> Array32:
        """What is further taken from each attempt's score, given its `scores` and the voices to use: (attempts,)."""
        nearest = np.sort(scores[..., among])[..., -self._nearest :]
        return np.asarray(_LOCAL_SHARE * nearest.sum(axis=-1) / max(1, nearest.shape[-1]))


@dataclass(frozen=True, eq=False)
class WithLocalCohort:
    """A `System` that is its base's in all but the score, so voiceprints and evidence stay valid."""

    base: Verifier
    cohort: LocalCohort
    shift: float

    def __getattr__(self, name: str) -> Any:
        return getattr(self.base.model.system, name)

    def scores(self, voiceprints: Sequence[Arrays], attempts: Sequence[Arrays]) -> NDArray[np.floating]:
        local = self.cohort.scores(attempts)
        normalisers = [self.cohort.normalisers(local, self.cohort.others(each)) for each in voiceprints]
        return np.asarray(self.base.model.system.scores(voiceprints, attempts) - normalisers)


def localised(base: Verifier, cohort: LocalCohort, shift: float) -> Verifier:
    """`shift` is taken from every calibrated score, so that thresholds keep their meaning."""
    system: System = WithLocalCohort(base, cohort, shift)
    weights = base.model.calibration.weights - np.array([0, 0, 0, shift])
    return Verifier(replace(base.model, system=system, calibration=replace(base.model.calibration, weights=weights)))


def has_cohort(verifier: Verifier) -> bool:
    """Whether its system is `dop`, alone or wrapped in another."""
    return "cohort" in verifier.model.system.arrays


def unlocalised(verifier: Verifier) -> Verifier:
    system = verifier.model.system
    return system.base if isinstance(system, WithLocalCohort) else verifier


def _enrolled_offsets(voiceprint: Arrays) -> Array32:
    """Without what adaptation adds, so that every server has the same cohort."""
    return SpeakerModel.read(voiceprint).enrolled.offsets()
