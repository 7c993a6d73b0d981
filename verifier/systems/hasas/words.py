"""Semi-continuous word models: their segmentations, and Baum-Welch re-estimation (3.4.4 to 3.4.9)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numba
import numpy as np
from numpy.typing import NDArray

from verifier.audio.features import Frames, Indices
from verifier.metrics import Floats
from verifier.systems.hasas.semi_markov import forward_backward, gaussian_durations, viterbi
from verifier.systems.hasas.streams import CODEWORDS, LONGEST_STAY, STATES, Speech, from_bytes, to_bytes
from verifier.types import DIGITS

SILENCE = len(DIGITS) * STATES  # the row of the silence state, after the digits' states
_LEAST_DEVIATION = 1.0  # frames
_FLAT = 1e4


@dataclass(frozen=True, eq=False)
class Segmentation:
    rows: Indices  # (frames,): each frame's state
    stays: Indices  # (words, STATES): the frames spent in each of a word's states


@dataclass(frozen=True, eq=False)
class Counts:
    likelihood: float  # of the cepstra and the durations
    codewords: Frames  # (states, streams, codewords)
    stays: Floats  # (states, LONGEST_STAY + 1)


@dataclass(frozen=True, eq=False)
class WordModels:
    weights: Frames  # (SILENCE + 1, streams, codewords)
    moments: Frames  # (SILENCE, 2): the mean and deviation of each state's duration

    @classmethod
    def flat(cls, silence: Frames) -> Self:
        weights = np.full((SILENCE, len(silence), CODEWORDS), 1 / CODEWORDS, np.float32)
        return cls(np.concatenate([weights, silence[None]]), np.full((SILENCE, 2), (1, _FLAT), np.float32))

    def packed(self) -> tuple[NDArray[np.uint8], NDArray[np.float16]]:
        """One byte for each weight, and none of them zero. Silence is everyone's, and is left out."""
        return np.maximum(to_bytes(self.weights[:SILENCE]), 1), self.moments.astype(np.float16)

    def unpack(self, levels: NDArray[np.uint8], moments: NDArray[np.float16]) -> "WordModels":
        """Another's packed models, with this one's silence."""
        weights = from_bytes(levels)
        return WordModels(np.concatenate([weights, self.weights[SILENCE:]]), moments.astype(np.float32))

    @cached_property
    def durations(self) -> Floats:
        """Silence may last any time, and also none, since callers run digits together."""
        silence = np.full((1, LONGEST_STAY + 1), -np.log(LONGEST_STAY + 1))
        return np.concatenate([gaussian_durations(self.moments, LONGEST_STAY), silence])

    def segment(self, speech: Speech) -> Segmentation:
        """Silence, digit, silence for each word, by the cepstra alone."""
        scores = np.log(self.weights[:, 0] @ speech.likelihoods[:, 0].T)
        return Segmentation(*_segment(scores, speech.digits, speech.lengths, self.durations))

    def along(self, speech: Speech, path: Segmentation) -> Frames:
        """The log observation probabilities: (frames, streams)."""
        return np.asarray(np.log(np.vecdot(speech.likelihoods, self.weights[path.rows])))

    def duration_scores(self, speech: Speech, path: Segmentation) -> Floats:
        """Each word's mean log duration probability (equation 3.24)."""
        return np.asarray(self.durations[speech.digits[:, None] * STATES + np.arange(STATES), path.stays].mean(axis=1))

    def counts(self, speech: Speech) -> Counts:
        """The cepstra's state posteriors share out the frames of every stream."""
        likelihoods = speech.likelihoods.swapaxes(0, 1)  # (streams, frames, codewords)
        probabilities = self.weights.swapaxes(0, 1) @ likelihoods.mT  # (streams, states, frames)
        total, occupancy, stays = _posteriors(np.log(probabilities[0]), speech.digits, speech.lengths, self.durations)
        return Counts(total, self.weights * (occupancy / probabilities @ likelihoods).swapaxes(0, 1), stays)

    def reestimated(self, counts: Counts, seed: "WordModels", prior_frames: float, prior_takes: float) -> "WordModels":
        """Equations 3.11 and 3.12, with `seed` counted as so much further speech.

        Neither that nor a Gaussian fitted by its moments is sure to raise the likelihood, so each state keeps its old
        values unless the new ones explain its counts better.
        """
        codewords, stays = counts.codewords[:SILENCE], counts.stays[:SILENCE, 1:]
        weights = codewords + prior_frames * seed.weights[:SILENCE]
        weights = (weights / weights.sum(axis=2, keepdims=True)).astype(np.float32)
        is_worse = (codewords * np.log(weights / self.weights[:SILENCE])).sum(axis=2, keepdims=True) <= 0
        weights = np.where(is_worse, self.weights[:SILENCE], weights)

        frames = np.arange(1, LONGEST_STAY + 1)
        mean, deviation = seed.moments.T
        takes = stays.sum(axis=1) + prior_takes
        first = (stays @ frames + prior_takes * mean) / takes
        second = (stays @ frames**2 + prior_takes * (mean**2 + deviation**2)) / takes
        moments = np.stack([first, np.sqrt(np.maximum(second - first**2, _LEAST_DEVIATION**2))], 1, dtype=np.float32)
        gains = gaussian_durations(moments, LONGEST_STAY)[:, 1:] - self.durations[:SILENCE, 1:]
        moments = np.where((stays * gains).sum(axis=1, keepdims=True) <= 0, self.moments, moments)
        return WordModels(np.concatenate([weights, self.weights[SILENCE:]]), moments)

    def trained(self, speech: Speech, rounds: int, prior_frames: float, prior_takes: float) -> "WordModels":
        """Models seeded from these."""
        models = self
        for _ in range(rounds):
            models = models.reestimated(models.counts(speech), self, prior_frames, prior_takes)
        return models


@numba.njit(cache=True, nogil=True)
def _chain(digit: int) -> Indices:
    chain = np.full(STATES + 2, SILENCE, np.int32)
    chain[1:-1] = digit * STATES + np.arange(STATES)
    return chain


@numba.njit(cache=True, nogil=True)
def _segment(scores: Frames, digits: Indices, lengths: Indices, durations: Floats) -> tuple[Indices, Indices]:
    """`scores` is (states, frames), for all the words end to end."""
    rows = np.empty(scores.shape[1], np.int32)
    stays = np.empty((len(digits), STATES), np.int32)
    for word, end in enumerate(np.cumsum(lengths)):
        chain = _chain(digits[word])
        _, spent = viterbi(scores[chain, end - lengths[word] : end], durations[chain])
        rows[end - lengths[word] : end] = np.repeat(chain, spent)
        stays[word] = spent[1:-1]
    return rows, stays


@numba.njit(cache=True, nogil=True)
def _posteriors(scores: Frames, digits: Indices, lengths: Indices, durations: Floats) -> tuple[float, Frames, Floats]:
    """The log likelihood, and posteriors of the same shapes as `scores` and `durations`, which are 0 for silence."""
    total = 0.0
    occupancy, stays = np.zeros_like(scores), np.zeros_like(durations)
    for word, end in enumerate(np.cumsum(lengths)):
        chain = _chain(digits[word])
        likelihood, occupied, spent = forward_backward(scores[chain, end - lengths[word] : end], durations[chain])
        total += likelihood
        occupancy[chain[1] : chain[-2] + 1, end - lengths[word] : end] = occupied[1:-1]
        stays[chain[1] : chain[-2] + 1] += spent[1:-1]
    return total, occupancy, stays
