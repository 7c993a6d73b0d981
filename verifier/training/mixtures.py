"""Grows world models by splitting components, with expectation-maximisation after each split."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict

import numpy as np

from verifier.audio import Samples
from verifier.audio.features import Frames
from verifier.systems.mixtures.model import Mixture
from verifier.systems.mixtures.system import CEPSTRA, SIZES, MixtureSystem, cut, one_call, speech_frames
from verifier.training.corpus import Utterance, background_speech, further_speech

_LINES = 2
_ROUNDS, _SEGMENTS_PER_COMPONENT = 4, 200
_VARIANCE_FLOOR = 0.01  # of the variance of all speech


class GaussianTrainer:
    length = 1

    def __init__(self, utterances: Sequence[Utterance], noises: Sequence[Samples], seed: int) -> None:
        speech = background_speech(utterances, noises, seed, _LINES) | further_speech(utterances, noises, seed)
        self._calls = {name: [speech_frames(*copy.take) for copy in copies] for name, copies in speech.items()}
        self._seed = seed

    def fit(self, without: frozenset[str]) -> MixtureSystem:
        return self.fit_shape(without, self.length, SIZES)

    def fit_shape(self, without: frozenset[str], length: int, sizes: Collection[int]) -> MixtureSystem:
        """`sizes` are powers of two."""
        rng = np.random.default_rng(self._seed)
        calls = [call for name, own in self._calls.items() if name not in without for call in own]
        usual = np.concatenate([call["features"][:, :CEPSTRA] for call in calls]).mean(axis=0)
        segments = rng.permutation(np.concatenate([cut(one_call([call], usual), length, 2) for call in calls]))
        arrays = {"usual": usual, "sizes": np.array(sorted(sizes))}
        for world in grow(segments, max(sizes), rng):
            if (size := len(world.weights)) in sizes:
                stored = asdict(world) | {"means": world.means.astype(np.float16)}
                arrays |= {f"{name}_{size}": array for name, array in stored.items()}
        return MixtureSystem(arrays)


class SegmentalTrainer(GaussianTrainer):
    length = 3


def grow(segments: Frames, largest: int, rng: np.random.Generator) -> Iterator[Mixture]:
    """Mixtures of 2, 4, 8... components. `segments` are in random order, and small mixtures need only the first."""
    world = Mixture(np.ones(1, np.float32), segments.mean(axis=0)[None], segments.var(axis=(0, 1))[None])
    floor = _VARIANCE_FLOOR * world.variances[0]
    while len(world.weights) < largest:
        world = world.split(rng)
        for _ in range(_ROUNDS):
            world = world.reestimated(world.statistics(segments[: _SEGMENTS_PER_COMPONENT * len(world.weights)]), floor)
        yield world
