"""Scores a voice by how much better the caller's states explain each frame than the impostors' do."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from verifier.audio import Samples
from verifier.channel import Line, LineKind
from verifier.derived import Arrays
from verifier.dop.background import Eigenchannels, Floats, Mixtures, Statistics
from verifier.dop.streams import STREAMS, WIDTH, speech_features
from verifier.features import FRAMING
from verifier.hmm import Indices

RELEVANCE = 6  # frames of a caller's speech that weigh as much as the impostors' mean
_STREAM_WEIGHTS = np.array([0.6, 0.4], np.float32)
_NEAREST_IN_COHORT = 20
_MOST_ADAPTED = 0.5  # of the enrolment's weight, in each Gaussian
_ENROLMENT_LINES = 6
_ENROLMENT_LINE = LineKind((0.1, 0.5), (12, 30), 4, ("ulaw", "gsm"), (0, 0.03))
_IN_STREAM = np.stack([np.isin(np.arange(WIDTH), np.arange(WIDTH)[stream]) for stream in STREAMS], 1).astype(np.float32)
_TINY = np.float32(1e-6)


def load(arrays: Arrays) -> "Dop":
    return Dop(arrays)


class Dop:
    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self.mixtures = Mixtures(*(arrays[name].astype(np.float32) for name in Mixtures.__annotations__))
        self.channels = Eigenchannels(arrays["eigenchannels"].astype(np.float32))
        cohort = arrays["cohort"].astype(np.float32)  # (voices, Gaussians, features), each on a scale of its own
        self._cohort = [np.ascontiguousarray(cohort[..., stream]).reshape(len(cohort), -1) for stream in STREAMS]
        self._cohort_sizes = np.ascontiguousarray((np.square(cohort) @ _IN_STREAM).transpose(0, 2, 1))

    def observe(self, samples: Samples, states: Indices) -> Arrays:
        return dict(zip(("frames", "states"), speech_features(samples, states), strict=True))

    def enrol(self, takes: Sequence[tuple[Samples, Indices]]) -> Arrays:
        """The speech is also sent down simulated lines, so that the voiceprint holds what survives them."""
        samples = np.concatenate([samples[: len(states) * FRAMING.hop] for samples, states in takes])
        states = np.concatenate([states for _, states in takes])
        rng = np.random.default_rng(0)
        copies = [samples, *(line.carry(samples, rng) for line in self._lines)]
        heard = [self.mixtures.statistics(*speech_features(copy, states)) for copy in copies]
        return self.voiceprint_from(vars(average([self.channels.remove(each) for each in heard])))

    def voiceprint_from(self, statistics: Arrays) -> Arrays:
        heard = _read(statistics)
        return _voiceprint(heard, Statistics(heard.counts * 0, heard.sums * 0))

    def adapt(self, voiceprint: Arrays, statistics: Arrays) -> Arrays:
        enrolled, adapted, call = _read(voiceprint), _read(voiceprint, "adapted_"), _read(statistics)
        counts, sums = adapted.counts + call.counts, adapted.sums + call.sums
        kept = np.minimum(1, _MOST_ADAPTED * (enrolled.counts + RELEVANCE) / (counts + _TINY))
        return _voiceprint(enrolled, Statistics(counts * kept, sums * kept[:, None]))

    def measure(self, observations: Sequence[Arrays]) -> Arrays:
        heard = self.channels.remove(self.mixtures.statistics(*_joined(observations)))
        lengths = np.sqrt((1 / (heard.counts + 1)) @ np.square(heard.sums) @ _IN_STREAM) + _TINY
        gains = np.stack([c @ heard.sums[:, s].ravel() for c, s in zip(self._cohort, STREAMS, strict=True)], axis=1)
        cohort = np.sort(_fused(gains, self._cohort_sizes @ heard.counts, lengths))[-_NEAREST_IN_COHORT:]
        return {"counts": heard.counts, "sums": heard.sums, "lengths": lengths, "cohort": cohort.mean(keepdims=True)}

    def score(self, voiceprint: Arrays, statistics: Arrays) -> float:
        """The DOP score, less that of the training voices that suit the attempt best."""
        offsets = _offsets(voiceprint)
        gains = (offsets * statistics["sums"]).sum(axis=0) @ _IN_STREAM
        sizes = statistics["counts"] @ np.square(offsets) @ _IN_STREAM
        return float(_fused(gains, sizes, statistics["lengths"]) - statistics["cohort"][0])

    def frame_scores(self, voiceprint: Arrays, observations: Sequence[Arrays]) -> list[Floats]:
        frames, states = _joined(observations)
        mixtures, offsets = self.mixtures, _offsets(voiceprint)
        shift = self.channels.shift(mixtures.statistics(frames, states))
        # log N(z; offset, I) − log N(z; 0, I) is linear in the whitened frame z, and so in the frame itself.
        slopes = (offsets[:, None] @ mixtures.whitening).reshape(mixtures.means.shape)
        levels = (offsets * (shift + offsets / 2)).sum(axis=1).reshape(mixtures.log_weights.shape)
        ratios = (slopes[states] * (frames[:, None] - mixtures.means[states])).sum(axis=2) - levels[states]
        scores = (mixtures.shares(frames, states) * ratios).sum(axis=1)
        return np.split(scores, np.cumsum([len(each["states"]) for each in observations[:-1]], dtype=int))

    @cached_property
    def _lines(self) -> list[Line]:
        rng = np.random.default_rng(0)
        return [_ENROLMENT_LINE.draw(rng) for _ in range(_ENROLMENT_LINES)]


def average(copies: Sequence[Statistics]) -> Statistics:
    return Statistics(np.mean([c.counts for c in copies], axis=0), np.mean([c.sums for c in copies], axis=0))


def _fused(gains: Floats, sizes: Floats, lengths: Floats) -> Floats:
    """Summed over frames, DOP is gain − size / 2. A line scales the gain, so each stream's is taken as a cosine."""
    return np.asarray(gains / ((np.sqrt(sizes) + _TINY) * lengths) @ _STREAM_WEIGHTS)


def _joined(observations: Sequence[Arrays]) -> tuple[Floats, Indices]:
    frames, states = (np.concatenate([each[name] for each in observations]) for name in ("frames", "states"))
    return frames, states


def _offsets(voiceprint: Arrays) -> Floats:
    """From the impostors' means to the caller's: (Gaussians, features)."""
    enrolled, adapted = _read(voiceprint), _read(voiceprint, "adapted_")
    return (enrolled.sums + adapted.sums) / (enrolled.counts + adapted.counts + RELEVANCE)[:, None]


def _read(arrays: Arrays, prefix: str = "") -> Statistics:
    return Statistics(*(np.asarray(arrays[prefix + name], np.float32) for name in ("counts", "sums")))


def _voiceprint(enrolled: Statistics, adapted: Statistics) -> Arrays:
    parts = {"": enrolled, "adapted_": adapted}
    return {key + name: array.astype(np.float16) for key, part in parts.items() for name, array in vars(part).items()}
