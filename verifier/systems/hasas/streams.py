"""From audio to each frame's likelihood under the codebooks (3.4.2, 3.4.3)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from verifier.asr.vocabulary import STATES_PER_WORD
from verifier.audio import Samples
from verifier.audio.features import FRAMING, Frames, Framing, Indices, deltas, lpc_cepstra, mel_cepstra
from verifier.types import DIGITS, Arrays

HASAS_FRAMING = Framing(window=160, hop=120, pre_emphasis=0.97)
CODEWORDS = 32
STATES = 6
LONGEST_STAY = 150
_ORDER, _CEPSTRA, _LIFTER, _MEL_BANDS = 15, 12, 15, 24
_LIFT = (1 + _LIFTER / 2 * np.sin(np.pi * np.arange(1, _CEPSTRA + 1) / _LIFTER)).astype(np.float32)
_MARGIN = 4  # frames on each side of a word, for the silence model


def word_features(samples: Samples, states: Indices) -> Arrays:
    """The words that the front end found, end to end with their margins. `features` is (frames, streams, 12)."""
    power = HASAS_FRAMING.power(samples)
    centres = ((np.arange(len(power)) + 0.5) * HASAS_FRAMING.hop / FRAMING.hop).astype(int)
    begins = (np.diff(states, prepend=-1) < 0) | (np.diff(states // STATES_PER_WORD, prepend=-1) != 0)
    runs, said = (each.take(centres, mode="clip") for each in (np.cumsum(begins), states // STATES_PER_WORD))
    firsts = np.flatnonzero(np.diff(runs, prepend=-1)).tolist()
    words = []
    for first, end in zip(firsts, [*firsts[1:], len(runs)], strict=False):
        if 0 <= said[first] < len(DIGITS) and STATES <= end - first <= STATES * LONGEST_STAY:
            near = np.arange(max(first - _MARGIN, 0), min(end + _MARGIN, len(runs)))
            words.append((said[first], near[(said[near] < 0) | (runs[near] == runs[first])]))
    frames = np.concatenate([np.zeros(0, int), *(own for _, own in words)])
    cepstra, mfcc = lpc_cepstra(power, _ORDER, _CEPSTRA) * _LIFT, mel_cepstra(power, _MEL_BANDS, _CEPSTRA) * _LIFT
    streams = [cepstra, deltas(cepstra), mfcc, deltas(mfcc)] if len(power) else [cepstra] * 4
    return {
        "features": np.stack(streams, axis=1)[frames],
        "said": said[frames],  # the digit at each frame, or -1 in a margin
        "times": centres[frames],  # in the front end's frames
        "digits": np.array([digit for digit, _ in words], np.int32),
        "lengths": np.array([len(own) for _, own in words], np.int32),
    }


def to_bytes(values: Frames) -> NDArray[np.uint8]:
    """Eight bits for each value of the last axis: the root of its ratio to the greatest, which keeps the small ones."""
    return np.asarray(np.rint(255 * np.sqrt(values / values.max(axis=-1, keepdims=True))), np.uint8)


def from_bytes(levels: NDArray[np.uint8]) -> Frames:
    """Values that sum to 1."""
    values = np.square(levels, dtype=np.float32)
    return np.asarray(values / values.sum(axis=-1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Speech:
    """Words end to end, as the HMMs see them."""

    levels: NDArray[np.uint8]  # (frames, streams, codewords): each codeword's likelihood beside the frame's best
    digits: Indices  # (words,)
    lengths: Indices  # (words,)

    @classmethod
    def read(cls, arrays: Arrays, prefix: str) -> Self:
        return cls(*(arrays[prefix + name] for name in cls.__annotations__))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__annotations__))

    def arrays(self, prefix: str) -> Arrays:
        return {prefix + name: getattr(self, name) for name in Speech.__annotations__}

    @cached_property
    def likelihoods(self) -> Frames:
        """Scaled to sum to 1 in each frame, which is the P(v|x) of equation 3.11."""
        return from_bytes(self.levels)

    @property
    def takes(self) -> NDArray[np.intp]:
        """For each word, how often its digit has been said before."""
        is_said = np.eye(len(DIGITS), dtype=bool)[self.digits]
        return np.asarray(is_said.cumsum(axis=0)[is_said] - 1)

    def words(self, chosen: NDArray[np.bool_]) -> "Speech":
        frames = np.repeat(chosen, self.lengths)
        return Speech(self.levels[frames], self.digits[chosen], self.lengths[chosen])

    def streams(self, kept: Sequence[int]) -> "Speech":
        return Speech(self.levels.take(kept, axis=1), self.digits, self.lengths)


def without_line(features: Frames, said: Indices, digit_means: Frames, removed: float) -> Frames:
    """Takes off the share `removed` of the amount by which the cepstral mean differs from that usual for the digits."""
    offset = (features - digit_means[said])[said >= 0].sum(axis=0) / max(1, np.count_nonzero(said >= 0))
    offset[1::2] = 0
    return np.asarray(features - np.float32(removed) * offset, np.float32)


@dataclass(frozen=True, eq=False)
class Codebooks:
    means: Frames  # (streams, codewords, 12)
    variances: Frames
    digit_means: Frames  # (digits, streams, 12)
    mean_removed: Frames  # one number

    def hear(self, observations: Sequence[Arrays], kept: Sequence[int]) -> Speech:
        """The words of one call, from `word_features`, in the `kept` streams."""
        features, said, digits, lengths = (
            np.concatenate([each[name] for each in observations]) for name in ("features", "said", "digits", "lengths")
        )
        frames = without_line(features, said, self.digit_means, float(self.mean_removed)).transpose(1, 0, 2)[kept]
        means, precisions = self.means[kept], 1 / self.variances[kept]
        logs = frames @ (means * precisions).mT - np.square(frames) @ precisions.mT / 2
        logs += (np.log(precisions / (2 * np.pi)) - means**2 * precisions).sum(axis=2)[:, None] / 2
        levels = to_bytes(np.exp(np.maximum(logs - logs.max(axis=2, keepdims=True), -30)))
        return Speech(levels.transpose(1, 0, 2).copy(), digits, lengths)
