"""An installation's own voices as a further cohort, for callers and lines unlike those of training."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from verifier.derived import Arrays, Voiceprint
from verifier.dop.cohort import Cohort, quantised
from verifier.dop.system import fused, weighted_sums
from verifier.dop.ubm import Floats, Statistics
from verifier.embedding import unit
from verifier.engine import Verifier
from verifier.system import System

FEWEST_VOICES, MOST_VOICES = 6, 64
_LOCAL_SHARE = 0.5  # of an attempt's handicap; the training voices keep the rest
_FEWEST_RIVALS, _VOICES_PER_RIVAL = 2, 10

Mask = NDArray[np.bool_]


class LocalCohort:
    def __init__(self, voiceprints: Sequence[Voiceprint]) -> None:
        offsets = [_enrolled_offsets(each.arrays) for each in voiceprints]
        self._cohort = Cohort(np.array([quantised(each) for each in offsets]))
        self._directions = np.array([unit(each.ravel()) for each in offsets])
        self.size = len(offsets)
        self._rivals = max(_FEWEST_RIVALS, len(offsets) // _VOICES_PER_RIVAL)
        # Two enrolments of one person lie more than half way from the usual likeness to identity.
        usual = np.median((self._directions @ self._directions.T)[np.triu_indices(len(offsets), 1)])
        self._same_person = (1 + usual) / 2

    def others(self, voiceprint: Arrays) -> Mask:
        """The voices that are not this one, under whichever account."""
        return np.asarray(self._directions @ unit(_enrolled_offsets(voiceprint).ravel()) < self._same_person)

    def leads(self, statistics: Arrays) -> Floats:
        """How much better each voice suits an attempt than the nearest training voices do."""
        gains, sizes = self._cohort.compare(statistics["damped_counts"], weighted_sums(statistics))
        return np.asarray(fused(gains, sizes) - statistics["handicap"])

    def handicap(self, leads: Floats, among: Mask) -> Floats:
        """`leads` is (..., voices)."""
        nearest = np.sort(leads[..., among])[..., -self._rivals :]
        return np.asarray(_LOCAL_SHARE * nearest.sum(axis=-1) / max(1, nearest.shape[-1]))


class WithLocalCohort:
    """Only the score differs, so voiceprints and evidence stay valid."""

    def __init__(self, base: Verifier, cohort: LocalCohort, shift: float) -> None:
        self.base, self.cohort, self.shift = base, cohort, shift
        system = base.model.system
        self.arrays, self.observe, self.measure = system.arrays, system.observe, system.measure
        self.enrol, self.voiceprint_from, self.adapt = system.enrol, system.voiceprint_from, system.adapt
        self.frame_scores = system.frame_scores

    def scores(self, voiceprints: Sequence[Arrays], attempts: Sequence[Arrays]) -> NDArray[np.floating]:
        leads = np.array([self.cohort.leads(each) for each in attempts])
        handicaps = [self.cohort.handicap(leads, self.cohort.others(each)) for each in voiceprints]
        return np.asarray(self.base.model.system.scores(voiceprints, attempts) - handicaps)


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


def _enrolled_offsets(voiceprint: Arrays) -> Floats:
    """Without what adaptation adds, so that every server has the same cohort."""
    return Statistics.read(voiceprint).offsets()
