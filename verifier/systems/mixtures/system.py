"""Scores a voice by the likelihood ratio of a speaker's mixture to the world model that it was adapted from."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special

from verifier.audio import FRAME_STEP, Quality, Samples, Seconds
from verifier.audio.channel import line_copies
from verifier.audio.features import FRAMING, Frames, Indices, deltas, mel_cepstra
from verifier.systems.base import NO_EVIDENCE, at_word_frames
from verifier.systems.mixtures.model import Mixture
from verifier.types import Arrays

CEPSTRA, _MEL_BANDS = 14, 26
_MEAN_REMOVED = 0.5  # the cepstral mean is partly the line's, and partly the voice's

# Numbers of components, and the least enrolment speech for each. The paper's best are 64 for 3 s, 64 to 256 for 10 s,
# 256 for 30 s and 512 for 40 s.
SIZES: dict[int, Seconds] = {64: 0, 128: 6, 256: 12, 512: 35}
_RELEVANCE = 8  # frames of a speaker's speech that weigh as much as the world's mean
_LINES = 8
_RECORDED_WEIGHT = 2
_MOST_ADAPTED = 0.3  # of the enrolment's weight, in each mean
# Four digits of speech spread over the equal of 13 or more of 64 components.
_FRAMES_TO_JUDGE, _FEWEST_SOUNDS = 140, 8
_TINY = 1e-6


def speech_frames(samples: Samples, states: Indices, power: Frames | None = None) -> Arrays:
    """The `features` of each frame whose state is not -1, and its place in `word_frames`."""
    power = FRAMING.power(samples) if power is None else power
    cepstra = mel_cepstra(power, _MEL_BANDS, CEPSTRA)
    chosen = np.flatnonzero(states >= 0)
    features = np.hstack([cepstra, deltas(cepstra) if len(cepstra) else cepstra])
    return {"features": features[chosen], "word_frames": chosen}


def one_call(observations: Sequence[Arrays], usual: Frames) -> Frames:
    """Turns end to end, with their cepstral mean moved towards the `usual` one."""
    frames = np.concatenate([each["features"] for each in observations])
    frames[:, :CEPSTRA] -= _MEAN_REMOVED * (frames[:, :CEPSTRA] - usual).sum(axis=0) / max(len(frames), 1)
    return np.asarray(frames)


def cut(frames: Frames, length: int, step: int) -> Frames:
    """Segments of `length` frames, `step` apart: (segments, length, features)."""
    return frames.take(np.arange(0, len(frames) - length + 1, step)[:, None] + np.arange(length), axis=0)


def size_for(frames: int) -> int:
    return max(size for size, least in SIZES.items() if frames * FRAME_STEP >= least)


class MixtureSystem:
    """`gmm` or `smm`. It has a world model of each size, and a voiceprint takes the size that suits its enrolment."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self.worlds = {
            int(size): Mixture(*(arrays[f"{name}_{size}"].astype(np.float32) for name in Mixture.__annotations__))
            for size in arrays["sizes"]
        }
        self._length = self.worlds[min(self.worlds)].length

    def observe(
        self, samples: Samples, states: Indices, power: Frames | None = None, quality: Quality | None = None
    ) -> Arrays:
        return speech_frames(samples, states, power)

    def enrol(self, takes: Sequence[tuple[Samples, Indices]]) -> Arrays:
        copies = self.enrolment_frames(takes)
        return self.voiceprint(copies, size_for(len(copies[0])))

    def enrolment_frames(self, takes: Sequence[tuple[Samples, Indices]]) -> list[Frames]:
        copies, states = line_copies(takes, _LINES)
        return [one_call([speech_frames(copy, states)], self.arrays["usual"]) for copy in copies]

    def voiceprint(self, copies: Sequence[Frames], size: int) -> Arrays:
        """From the speech as recorded, and then down other lines. Segments overlap here, to make the most of it."""
        heard = [self.worlds[size].statistics(cut(frames, self._length, 1)) for frames in copies]
        shares = np.array([_RECORDED_WEIGHT, *[1] * (len(copies) - 1)], np.float32)
        shares /= shares.sum() * self._length
        counts, sums = (np.tensordot(shares, [getattr(each, name) for each in heard], 1) for name in ("counts", "sums"))
        return _stored(counts, sums)

    def voiceprint_from(self, statistics: Arrays) -> Arrays:
        segments = statistics["segments"].astype(np.float32)
        heard = self.worlds[size_for(len(segments) * self._length)].statistics(segments)
        return _stored(heard.counts, heard.sums)

    def adapt(self, voiceprint: Arrays, statistics: Arrays) -> Arrays:
        heard = self._world(voiceprint).statistics(statistics["segments"].astype(np.float32))
        counts = voiceprint.get("adapted_counts", 0) + heard.counts
        sums = voiceprint.get("adapted_sums", 0) + heard.sums
        most = _MOST_ADAPTED * (voiceprint["counts"] + _RELEVANCE)
        kept = most / np.maximum(counts, most)
        return {**voiceprint, **_stored(counts * kept, sums * kept[..., None], "adapted_")}

    def measure(self, observations: Sequence[Arrays]) -> Arrays:
        """The segments are put in an order that says nothing of when they were spoken."""
        segments = cut(one_call(observations, self.arrays["usual"]), self._length, self._length).astype(np.float16)
        segments = segments[np.argsort(segments[:, 0, -1])]
        statistics: dict[str, np.ndarray] = {"segments": segments}
        exact = segments.astype(np.float32)
        for size, world in self.worlds.items():
            shortlist = world.shortlist(exact)
            statistics[f"shortlist_{size}"] = shortlist
            statistics[f"world_{size}"] = world.log_densities(exact, shortlist).sum(keepdims=True)
        return statistics

    def scores(self, voiceprints: Sequence[Arrays], attempts: Sequence[Arrays]) -> NDArray[np.floating]:
        return np.array([[self.score(voiceprint, attempt) for attempt in attempts] for voiceprint in voiceprints])

    def score(self, voiceprint: Arrays, statistics: Arrays) -> float:
        """Dividing by the voiceprint's distance from the world lets one threshold serve every size and enrolment."""
        if not self._could_be_speech(statistics[f"shortlist_{min(self.worlds)}"][:, 0]):
            return NO_EVIDENCE
        world = self._world(voiceprint)
        offsets = _offsets(voiceprint)
        distance = np.sqrt(world.weights @ np.vecdot(np.square(offsets).mean(axis=1), 1 / world.variances))
        return self.ratio(world.means + offsets, statistics) / float(distance + _TINY)

    def means(self, voiceprint: Arrays) -> Frames:
        return self._world(voiceprint).means + _offsets(voiceprint)

    def ratio(self, means: Frames, statistics: Arrays) -> float:
        """The paper's score: the mean log likelihood ratio of a frame, under a speaker's `means`."""
        size = len(means)
        segments = statistics["segments"].astype(np.float32)
        own = self.worlds[size].log_densities(segments, statistics[f"shortlist_{size}"], means).sum()
        return float(own - statistics[f"world_{size}"][0]) / (len(segments) * self._length)

    def frame_scores(self, voiceprint: Arrays, observations: Sequence[Arrays]) -> list[Frames]:
        if not observations:
            return []
        world = self._world(voiceprint)
        scores = []
        ends = np.cumsum([len(each["features"]) for each in observations[:-1]], dtype=int)
        for turn, each in zip(np.split(one_call(observations, self.arrays["usual"]), ends), observations, strict=True):
            segments = cut(turn, self._length, 1)
            shortlist = world.shortlist(segments)
            own, other = (world.log_densities(segments, shortlist, means) for means in (self.means(voiceprint), None))
            times = each["word_frames"][self._length // 2 :][: len(segments)]
            scores.append(at_word_frames((own - other) / self._length, {**each, "times": times}))
        return scores

    def _could_be_speech(self, components: Indices) -> bool:
        """A tone stays in one or two components, where it can suit some voiceprint far better than any voice does."""
        if len(components) * self._length < _FRAMES_TO_JUDGE:
            return len(components) > 0
        return bool(special.entr(np.bincount(components) / len(components)).sum() >= np.log(_FEWEST_SOUNDS))

    def _world(self, voiceprint: Arrays) -> Mixture:
        return self.worlds[len(voiceprint["counts"])]


def _stored(counts: Frames, sums: Frames, prefix: str = "") -> Arrays:
    return {prefix + "counts": counts.astype(np.float32), prefix + "sums": sums.astype(np.float32)}


def _offsets(voiceprint: Arrays) -> Frames:
    """From the world's means to the speaker's, by maximum a posteriori adaptation."""
    counts, sums = (voiceprint[name] + voiceprint.get("adapted_" + name, 0) for name in ("counts", "sums"))
    return np.asarray(sums / (counts[..., None] + _RELEVANCE))
