"""Scores a voice by how much better the caller's states explain each frame than the impostors' do."""

import math
from collections.abc import Sequence

import numpy as np

from verifier.audio import Samples
from verifier.copies import line_copies
from verifier.derived import Arrays
from verifier.dop.background import Floats, Mixtures, Statistics
from verifier.dop.cohort import Cohort
from verifier.dop.lines import Lines
from verifier.dop.streams import IN_STREAM, WIDTH, is_scored, speech_features
from verifier.hmm import Indices
from verifier.quality import measure_quality

RELEVANCE = 6  # frames of a caller's speech that weigh as much as the impostors' mean
_STREAM_WEIGHTS = np.array([0.55, 0.45], np.float32)
_SATURATION = 8  # neighbouring frames are alike, so one Gaussian's never count for more than this many
_NEAREST_IN_COHORT = slice(-22, -2)  # not the very nearest: the caller, or a relative, may be among them
# Voices far from the impostors' mean are alike for that reason alone, so distance beyond these costs a little.
_NEAR_ATTEMPT, _NEAR_VOICEPRINT, _COST_OF_DISTANCE = 1.0, 0.03, 0.05
# A holder scores higher on a quiet line, so the same score says less there.
_QUIET_LINES, _COST_OF_QUIET = (33, 45), (0, 0.021)  # signal to noise in dB, and what it costs
_MOST_ADAPTED = 0.5  # of the enrolment's weight, in each Gaussian
_ENROLMENT_LINES, _MOBILE_LINES = 7, 2
_TINY = np.float32(1e-6)


def load(arrays: Arrays) -> "Dop":
    return Dop(arrays)


class Dop:
    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self.mixtures = Mixtures(*(arrays[name].astype(np.float32) for name in Mixtures.__annotations__))
        self._lines = Lines(arrays["eigenchannels"].astype(np.float32), self.mixtures)
        self._cohort = Cohort(arrays["cohort"])

    def observe(self, samples: Samples, states: Indices) -> Arrays:
        frames, scored_states = speech_features(samples, states)
        quiet = np.interp(measure_quality(samples, states >= 0).signal_to_noise, _QUIET_LINES, _COST_OF_QUIET)
        return {
            "frames": frames,
            "states": scored_states,
            "is_scored": is_scored(states[states >= 0]),
            "quiet": np.array(quiet),
        }

    def enrol(self, takes: Sequence[tuple[Samples, Indices]]) -> Arrays:
        copies, states = line_copies(takes, _ENROLMENT_LINES, _MOBILE_LINES)
        heard = [self.mixtures.statistics(*speech_features(copy, states)) for copy in copies]
        return self.voiceprint_from(vars(average([self._lines.remove(each) for each in heard])))

    def voiceprint_from(self, statistics: Arrays) -> Arrays:
        heard = _read(statistics)
        return _voiceprint(heard, Statistics(heard.counts * 0, heard.sums * 0))

    def adapt(self, voiceprint: Arrays, statistics: Arrays) -> Arrays:
        enrolled, adapted, call = _read(voiceprint), _read(voiceprint, "adapted_"), _read(statistics)
        counts, sums = adapted.counts + call.counts, adapted.sums + call.sums
        kept = np.minimum(1, _MOST_ADAPTED * (enrolled.counts + RELEVANCE) / (counts + _TINY))
        return _voiceprint(enrolled, Statistics(counts * kept, sums * kept[:, None]))

    def measure(self, observations: Sequence[Arrays]) -> Arrays:
        heard = self._lines.remove(self.mixtures.statistics(*_joined(observations)))
        damping = 1 / (1 + heard.counts / _SATURATION)
        counts, squares = heard.counts * damping, np.square(heard.sums * damping[:, None]) @ IN_STREAM
        # A Gaussian whose frames lie far out has more likely met a noise than an unusual voice.
        trust = 1 / np.sqrt(squares.sum(axis=1) / (WIDTH * (counts + 0.3)) + 0.2)
        lengths = np.sqrt(np.square(trust) / (counts + 1) @ squares) + _TINY
        weights = (damping * trust)[:, None] / lengths
        rivals = fused(*self._cohort.compare(np.asarray(counts, np.float32), heard.sums * (weights @ IN_STREAM.T)))
        shares = heard.counts / (heard.counts + 1)
        distance = np.square(heard.sums).mean(axis=1) @ (1 - shares) / (shares.sum() + _TINY)
        quiet = np.mean([each["quiet"] for each in observations], dtype=np.float32)
        return {
            "counts": heard.counts,
            "sums": heard.sums.astype(np.float16),
            "damped_counts": counts,
            "weights": weights,
            "handicap": np.sort(rivals)[_NEAREST_IN_COHORT].mean() + _cost(distance / _NEAR_ATTEMPT) + quiet,
        }

    def score(self, voiceprint: Arrays, statistics: Arrays) -> float:
        """The DOP score, less that of the training voices that suit the attempt best."""
        counts, offsets = _offsets(voiceprint)
        gains = ((offsets * statistics["sums"].astype(np.float32)) @ IN_STREAM * statistics["weights"]).sum(axis=0)
        sizes = np.square(offsets) @ IN_STREAM
        distance = (counts @ sizes).sum() / (WIDTH * counts.sum() + _TINY)
        score = fused(gains, statistics["damped_counts"] @ sizes)
        return float(score - statistics["handicap"] - _cost(distance / _NEAR_VOICEPRINT))

    def frame_scores(self, voiceprint: Arrays, observations: Sequence[Arrays]) -> list[Floats]:
        frames, states = _joined(observations)
        mixtures, (_, offsets) = self.mixtures, _offsets(voiceprint)
        shift = self._lines.shift(mixtures.statistics(frames, states))
        # log N(z; offset, I) − log N(z; 0, I) is linear in the whitened frame z, and so in the frame itself.
        slopes = (offsets[:, None] @ mixtures.whitening).reshape(mixtures.means.shape)
        levels = (offsets * (shift + offsets / 2)).sum(axis=1).reshape(mixtures.log_weights.shape)
        ratios = (slopes[states] * (frames[:, None] - mixtures.means[states])).sum(axis=2) - levels[states]
        scored = np.concatenate([each["is_scored"] for each in observations])
        scores = np.zeros(len(scored), np.float32)
        scores[scored] = (mixtures.shares(frames, states) * ratios).sum(axis=1)
        return np.split(scores, np.cumsum([len(each["is_scored"]) for each in observations[:-1]], dtype=int))


def average(copies: Sequence[Statistics]) -> Statistics:
    return Statistics(np.mean([c.counts for c in copies], axis=0), np.mean([c.sums for c in copies], axis=0))


def fused(gains: Floats, sizes: Floats) -> Floats:
    """Summed over frames, DOP is gain − size / 2. A line scales the gain, so each stream's is taken as a cosine."""
    return np.asarray(gains / (np.sqrt(sizes) + _TINY) @ _STREAM_WEIGHTS)


def _joined(observations: Sequence[Arrays]) -> tuple[Floats, Indices]:
    frames, states = (np.concatenate([each[name] for each in observations]) for name in ("frames", "states"))
    return frames, states


def _cost(distance: float) -> float:
    return _COST_OF_DISTANCE * math.log(max(distance, 1))


def _offsets(voiceprint: Arrays) -> tuple[Floats, Floats]:
    """The caller's frames in each Gaussian, and the steps from the impostors' means to the caller's."""
    enrolled, adapted = _read(voiceprint), _read(voiceprint, "adapted_")
    counts = enrolled.counts + adapted.counts
    return counts, (enrolled.sums + adapted.sums) / (counts + RELEVANCE)[:, None]


def _read(arrays: Arrays, prefix: str = "") -> Statistics:
    return Statistics(*(np.asarray(arrays[prefix + name], np.float32) for name in ("counts", "sums")))


def _voiceprint(enrolled: Statistics, adapted: Statistics) -> Arrays:
    parts = {"": enrolled, "adapted_": adapted}
    return {key + name: array.astype(np.float16) for key, part in parts.items() for name, array in vars(part).items()}
