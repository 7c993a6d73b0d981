"""Scores a voice by how much better the caller's states explain each frame than the impostors' do.

    observe   one answer's frames                       -> Observation
    measure   all the answers, channel-compensated      -> AttemptStatistics
    enrol     the enrolment and its simulated copies    -> SpeakerModel
    scores    similarity − the attempt's normaliser − the speaker model's distance cost

Each of those types crosses the `System` protocol, and is stored, as named arrays. The names in their `read` and
`arrays` methods are therefore a file format, and never change.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

from verifier.audio import Quality, Samples
from verifier.audio.channel import line_copies
from verifier.audio.features import Frames, Indices
from verifier.audio.quality import measure_quality
from verifier.systems.dop.cohort import TINY, Cohort, similarity
from verifier.systems.dop.eigenchannels import Eigenchannels
from verifier.systems.dop.features import (
    FIRST_DELTA,
    STREAMS,
    WIDTH,
    Array32,
    is_scored,
    speech_features,
    stream_energies,
)
from verifier.systems.dop.ubm import RELEVANCE, Statistics, Ubm
from verifier.types import Arrays

_SATURATION = 8  # neighbouring frames are alike, so one Gaussian's never count for more than this many
_NEAREST_IN_COHORT = slice(-22, -2)  # not the very nearest: the caller, or a relative, may be among them
# Voices far from the UBM are alike for that reason alone, so distance beyond these costs a little.
_NEAR_ATTEMPT, _NEAR_SPEAKER = 1.0, 0.03
_COST_OF_DISTANCE = 0.05
# A holder scores higher on a quiet line, so the same score says less there.
_QUIET_LINES = (33, 45)  # signal to noise in dB, between which the cost rises from nothing
_COST_OF_QUIET = 0.021
_MOST_ADAPTED = 0.5  # of the enrolment's weight, in each Gaussian
_ENROLMENT_LINES, _GSM_LINES = 7, 2


@dataclass(frozen=True, eq=False)
class Parameters:
    """What training learns."""

    ubm: Ubm
    eigenchannels: Array32  # (C, G, D)
    cohort: NDArray[np.int8]  # (V, G, D): the training voices' offsets, quantised

    @classmethod
    def read(cls, arrays: Arrays) -> Self:
        ubm = Ubm(*(arrays[each.name].astype(np.float32) for each in fields(Ubm)))
        return cls(ubm, arrays["eigenchannels"].astype(np.float32), arrays["cohort"])

    def arrays(self) -> Arrays:
        return {
            **vars(self.ubm),
            "whitening": self.ubm.whitening.astype(np.float16),
            "eigenchannels": self.eigenchannels.astype(np.float16),
            "cohort": self.cohort,
        }


@dataclass(frozen=True, eq=False)
class Observation:
    """What scoring takes from one answer."""

    frames: Frames  # (T, D)
    states: Indices  # (T,)
    is_scored: NDArray[np.bool_]  # for each frame of the words, whether it is among those T
    quiet_cost: float

    @classmethod
    def read(cls, arrays: Arrays) -> Self:
        return cls(arrays["frames"], arrays["states"], arrays["is_scored"], float(arrays["quiet_cost"]))

    def arrays(self) -> Arrays:
        return {**vars(self), "quiet_cost": np.array(self.quiet_cost)}


@dataclass(frozen=True, eq=False)
class AttemptStatistics:
    """All that is needed to score an attempt against any voice. `_weigh` has the formulas."""

    heard: Statistics  # N and F, channel-compensated
    damped_counts: Array32  # (G,): Ñ
    weights: Array32  # (G, S): w
    normaliser: float  # taken from the attempt's similarity to any voice

    @classmethod
    def read(cls, arrays: Arrays) -> Self:
        heard = Statistics(arrays["counts"], _cast(arrays["sums"], arrays["counts"], np.float32))
        return cls(heard, arrays["damped_counts"], arrays["weights"], float(arrays["handicap"]))

    def arrays(self) -> Arrays:
        return {
            "counts": self.heard.counts,
            "sums": _cast(self.heard.sums, self.heard.counts, np.float16),
            "damped_counts": self.damped_counts,
            "weights": self.weights,
            "handicap": np.array(self.normaliser, np.float32),
        }

    def weighted_sums(self) -> Array32:
        """w_gs F_g[s]: (G, D)."""
        return _weighted(self.heard.sums, self.weights)


@dataclass(frozen=True, eq=False)
class SpeakerModel:
    """A voiceprint. Its two parts are kept apart, so that adaptation never changes what was enrolled."""

    enrolled: Statistics
    adapted: Statistics

    @classmethod
    def unadapted(cls, enrolled: Statistics) -> Self:
        return cls(enrolled, enrolled.scaled(0))

    @classmethod
    def read(cls, arrays: Arrays) -> Self:
        def part(counts: str, sums: str) -> Statistics:
            return Statistics(arrays[counts].astype(np.float32), arrays[sums].astype(np.float32))

        return cls(part("counts", "sums"), part("adapted_counts", "adapted_sums"))

    def arrays(self) -> Arrays:
        return {
            "counts": self.enrolled.counts.astype(np.float16),
            "sums": self.enrolled.sums.astype(np.float16),
            "adapted_counts": self.adapted.counts.astype(np.float16),
            "adapted_sums": self.adapted.sums.astype(np.float16),
        }

    @property
    def whole(self) -> Statistics:
        return self.enrolled + self.adapted


class Dop:
    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        parameters = Parameters.read(arrays)
        self._ubm = parameters.ubm
        self._eigenchannels = Eigenchannels(parameters.eigenchannels, parameters.ubm)
        self._cohort = Cohort(parameters.cohort)

    def observe(
        self, samples: Samples, states: Indices, power: Frames | None = None, quality: Quality | None = None
    ) -> Arrays:
        """The features, and quiet cost = 0.021 clip((SNR − 33 dB) / (45 dB − 33 dB), 0, 1)."""
        in_words = states >= 0
        signal_to_noise = (quality or measure_quality(samples, in_words)).signal_to_noise
        low, high = _QUIET_LINES
        quiet_cost = _COST_OF_QUIET * min(max((signal_to_noise - low) / (high - low), 0), 1)
        return Observation(*speech_features(samples, states, power), is_scored(states[in_words]), quiet_cost).arrays()

    def enrol(self, takes: Sequence[tuple[Samples, Indices]]) -> Arrays:
        """The mean of the compensated statistics of the speech as recorded and down nine simulated lines."""
        copies, states = line_copies(takes, _ENROLMENT_LINES, _GSM_LINES)
        heard = [self._compensated(*speech_features(copy, states)) for copy in copies]
        return SpeakerModel.unadapted(Statistics.mean(heard)).arrays()

    def voiceprint_from(self, statistics: Arrays) -> Arrays:
        return SpeakerModel.unadapted(AttemptStatistics.read(statistics).heard).arrays()

    def adapt(self, voiceprint: Arrays, statistics: Arrays) -> Arrays:
        """Adds the attempt's N and F to the adapted part, and scales that down where its N_g > ½ (enrolled N_g + r)."""
        speaker = SpeakerModel.read(voiceprint)
        adapted = speaker.adapted + AttemptStatistics.read(statistics).heard
        kept = np.minimum(1, _MOST_ADAPTED * (speaker.enrolled.counts + RELEVANCE) / (adapted.counts + TINY))
        return SpeakerModel(speaker.enrolled, adapted.scaled(kept)).arrays()

    def measure(self, observations: Sequence[Arrays]) -> Arrays:
        """The compensated statistics of all the answers together, their weights from `_weigh`, and

            normaliser = cohort score + 0.05 ln max(distance, 1) + the answers' mean quiet cost

        The cohort score is the mean `similarity` of Ñ and w F to the 3rd to 22nd nearest training voices.
        """
        answers = list(map(Observation.read, observations))
        heard = self._compensated(*_joined(answers))
        damped_counts, weights, distance = _weigh(heard.counts, stream_energies(heard.sums))
        similarities = self._cohort.similarities(damped_counts, _weighted(heard.sums, weights))
        nearest = np.sort(similarities)[_NEAREST_IN_COHORT].tolist()
        quiet_cost = sum(each.quiet_cost for each in answers) / len(answers)
        normaliser = sum(nearest) / len(nearest) + _distance_cost(distance / _NEAR_ATTEMPT) + quiet_cost
        return AttemptStatistics(heard, damped_counts, weights, normaliser).arrays()

    def scores(self, voiceprints: Sequence[Arrays], attempts: Sequence[Arrays]) -> NDArray[np.floating]:
        """For each speaker's counts N and offsets m, and each attempt: (voiceprints, attempts).

        distance = Σ_g N_g |m_g|² / (D Σ_g N_g)
        score    = `similarity` of Ñ and w F to m − normaliser − 0.05 ln max(distance / 0.03, 1)
        """
        speakers = [SpeakerModel.read(each).whole for each in voiceprints]
        measured = list(map(AttemptStatistics.read, attempts))
        counts = np.array([each.counts for each in speakers])  # (voiceprints, G)
        offsets = np.array([each.offsets() for each in speakers])  # (voiceprints, G, D)
        energies = stream_energies(offsets.reshape(-1, WIDTH)).reshape(*counts.shape, -1)  # (voiceprints, G, S)
        sums = np.array([each.weighted_sums() for each in measured])  # (attempts, G, D)
        products = np.stack([_flat(offsets[..., stream]) @ _flat(sums[..., stream]).T for stream in STREAMS], axis=2)
        similarities = similarity(products, np.array([each.damped_counts for each in measured]) @ energies)
        distances = (counts[:, None] @ energies).sum(axis=(1, 2)) / (WIDTH * counts.sum(axis=1) + TINY)
        costs = [[_distance_cost(distance / _NEAR_SPEAKER)] for distance in distances.tolist()]
        return np.asarray(similarities - [each.normaliser for each in measured] - costs)

    def frame_scores(self, voiceprint: Arrays, observations: Sequence[Arrays]) -> list[Array32]:
        """DOP itself, at each frame of each answer's words, and 0 where they are not scored:

        Σ_g p_tg [ln normal(z_tg; m_g, I) − ln normal(z_tg; 0, I)],  with z_tg = W_g (x_t − μ_g) − shift_g
        """
        answers = list(map(Observation.read, observations))
        frames, states = _joined(answers)
        ubm = self._ubm
        offsets = SpeakerModel.read(voiceprint).whole.offsets()
        shift = self._eigenchannels.shift(ubm.statistics(frames, states))
        # The bracket is m · z − |m|² / 2, which is linear in the frame, so no frame need be whitened.
        slopes = (offsets[:, None] @ ubm.whitening).reshape(ubm.means.shape)
        levels = np.vecdot(offsets, shift + offsets / 2).reshape(ubm.log_weights.shape)
        ratios = np.vecdot(slopes[states], frames[:, None] - ubm.means[states]) - levels[states]
        scored = np.concatenate([each.is_scored for each in answers])
        scores = np.zeros(len(scored), np.float32)
        scores[scored] = np.vecdot(ubm.posteriors(frames, states), ratios)
        return np.split(scores, np.cumsum([len(each.is_scored) for each in answers[:-1]], dtype=int))

    def _compensated(self, frames: Frames, states: Indices) -> Statistics:
        return self._eigenchannels.compensate(self._ubm.statistics(frames, states))


def _joined(answers: Sequence[Observation]) -> tuple[Frames, Indices]:
    return np.concatenate([each.frames for each in answers]), np.concatenate([each.states for each in answers])


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _weigh(counts: Array32, energies: Array32) -> tuple[Array32, Array32, float]:
    """An attempt's Ñ, (G,), w, (G, S), and distance from the UBM, given N and each |F_g[s]|², (G, S).

        damping    a_g  = 1 / (1 + N_g / 8),  and Ñ_g = a_g N_g
        trust      b_g  = (|a_g F_g|² / (D (Ñ_g + 0.3)) + 0.2)^−½
        length     L_s  = (Σ_g |a_g b_g F_g[s]|² / (Ñ_g + 1))^½
        weights    w_gs = a_g b_g / L_s
        distance        = Σ_g |F_g|² / (D (N_g + 1))  /  Σ_g N_g / (N_g + 1)

    Trust falls where a Gaussian's frames lie far out, since they have more likely met a noise than an unusual voice.
    """
    damped_counts, weights = np.empty(len(counts), np.float32), np.empty(energies.shape, np.float32)
    squared_lengths = np.zeros(2)
    spread = coverage = 0.0
    for g, count in enumerate(counts):
        per_feature = (energies[g, 0] + energies[g, 1]) / WIDTH
        damping = 1 / (1 + count / _SATURATION)
        damped_counts[g] = damping * count
        trust = 1 / math.sqrt(damping**2 * per_feature / (damped_counts[g] + 0.3) + 0.2)
        for s in range(2):
            weights[g, s] = damping * trust
            squared_lengths[s] += (damping * trust) ** 2 * energies[g, s] / (damped_counts[g] + 1)
        spread += per_feature / (count + 1)
        coverage += count / (count + 1)
    for g in range(len(counts)):
        for s in range(2):
            weights[g, s] /= math.sqrt(squared_lengths[s]) + TINY
    return damped_counts, weights, float(spread / (coverage + TINY))


@numba.njit(cache=True, nogil=True, fastmath=True)
def _weighted(sums: Array32, weights: Array32) -> Array32:
    weighted = np.empty(sums.shape, np.float32)
    for g in range(len(sums)):
        static, dynamic = weights[g]
        for d in range(WIDTH):
            weighted[g, d] = sums[g, d] * (static if d < FIRST_DELTA else dynamic)
    return weighted


def _flat(each: Array32) -> Array32:
    return each.reshape(len(each), -1)


def _distance_cost(ratio: float) -> float:
    return _COST_OF_DISTANCE * math.log(max(ratio, 1))


def _cast(sums: NDArray[Any], counts: Array32, dtype: DTypeLike) -> NDArray[Any]:
    """NumPy is slow with float16, so this skips the digits that were not said."""
    cast = np.zeros(sums.shape, dtype)
    said = counts.nonzero()[0]
    cast[said] = sums.take(said, axis=0)
    return cast
