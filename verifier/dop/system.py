"""Scores a voice by how much better the caller's states explain each frame than the impostors' do."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from verifier.audio import Samples
from verifier.copies import line_copies
from verifier.derived import Arrays
from verifier.dop.cohort import Cohort
from verifier.dop.eigenchannels import Lines
from verifier.dop.features import IN_STREAM, STREAMS, WIDTH, is_scored, speech_features
from verifier.dop.ubm import RELEVANCE, Floats, Mixtures, Statistics
from verifier.features import Frames
from verifier.hmm import Indices
from verifier.quality import measure_quality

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

    def observe(self, samples: Samples, states: Indices, power: Frames | None = None) -> Arrays:
        frames, scored_states = speech_features(samples, states, power)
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
        return self.voiceprint_from(vars(Statistics.mean([self._lines.remove(each) for each in heard])))

    def voiceprint_from(self, statistics: Arrays) -> Arrays:
        heard = Statistics.read(statistics)
        return _voiceprint(heard, heard.scaled(0))

    def adapt(self, voiceprint: Arrays, statistics: Arrays) -> Arrays:
        enrolled = Statistics.read(voiceprint)
        adapted = Statistics.read(voiceprint, "adapted_") + Statistics.read(statistics)
        kept = np.minimum(1, _MOST_ADAPTED * (enrolled.counts + RELEVANCE) / (adapted.counts + _TINY))
        return _voiceprint(enrolled, adapted.scaled(kept))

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

    def scores(self, voiceprints: Sequence[Arrays], attempts: Sequence[Arrays]) -> NDArray[np.floating]:
        """The DOP score, less that of the training voices that suit the attempt best."""
        voices = list(map(_voice, voiceprints))
        counts, offsets = np.array([voice.counts for voice in voices]), np.array([voice.offsets() for voice in voices])
        sums = np.array([weighted_sums(each) for each in attempts])
        gains = np.stack([_flat(offsets[..., stream]) @ _flat(sums[..., stream]).T for stream in STREAMS], axis=2)
        sizes = np.square(offsets) @ IN_STREAM
        distances = (counts[:, None] @ sizes).sum(axis=2) / (WIDTH * counts.sum(axis=1, keepdims=True) + _TINY)
        scores = fused(gains, np.array([each["damped_counts"] for each in attempts]) @ sizes)
        return np.asarray(scores - [each["handicap"] for each in attempts] - _cost(distances / _NEAR_VOICEPRINT))

    def frame_scores(self, voiceprint: Arrays, observations: Sequence[Arrays]) -> list[Floats]:
        frames, states = _joined(observations)
        mixtures, offsets = self.mixtures, _voice(voiceprint).offsets()
        shift = self._lines.shift(mixtures.statistics(frames, states))
        # log N(z; offset, I) − log N(z; 0, I) is linear in the whitened frame z, and so in the frame itself.
        slopes = (offsets[:, None] @ mixtures.whitening).reshape(mixtures.means.shape)
        levels = (offsets * (shift + offsets / 2)).sum(axis=1).reshape(mixtures.log_weights.shape)
        ratios = (slopes[states] * (frames[:, None] - mixtures.means[states])).sum(axis=2) - levels[states]
        scored = np.concatenate([each["is_scored"] for each in observations])
        scores = np.zeros(len(scored), np.float32)
        scores[scored] = (mixtures.shares(frames, states) * ratios).sum(axis=1)
        return np.split(scores, np.cumsum([len(each["is_scored"]) for each in observations[:-1]], dtype=int))


def weighted_sums(statistics: Arrays) -> Floats:
    """What an attempt's gain is linear in: (Gaussians, features)."""
    return np.asarray(statistics["sums"].astype(np.float32) * (statistics["weights"] @ IN_STREAM.T))


def fused(gains: Floats, sizes: Floats) -> Floats:
    """Summed over frames, DOP is gain − size / 2. A line scales the gain, so each stream's is taken as a cosine."""
    return np.asarray(gains / (np.sqrt(sizes) + _TINY) @ _STREAM_WEIGHTS)


def _joined(observations: Sequence[Arrays]) -> tuple[Floats, Indices]:
    frames, states = (np.concatenate([each[name] for each in observations]) for name in ("frames", "states"))
    return frames, states


def _flat(each: Floats) -> Floats:
    return each.reshape(len(each), -1)


def _cost(distance: Floats) -> Floats:
    return np.asarray(_COST_OF_DISTANCE * np.log(np.maximum(distance, 1)))


def _voice(voiceprint: Arrays) -> Statistics:
    return Statistics.read(voiceprint) + Statistics.read(voiceprint, "adapted_")


def _voiceprint(enrolled: Statistics, adapted: Statistics) -> Arrays:
    parts = {"": enrolled, "adapted_": adapted}
    return {key + name: array.astype(np.float16) for key, part in parts.items() for name, array in vars(part).items()}
